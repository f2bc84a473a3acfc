"""A GPU's PCIe link, and GPUs that the driver cannot reach over it."""

from __future__ import annotations

from decaf_model.base.tree import Tree
from decaf_model.faults import events
from decaf_model.faults.needs import unless
from decaf_model.node.fault import EVERYONE, RESTART, Fault, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile

_LINK = ("pcie.current_link_gen", "pcie.current_link_width")


def halved(gpu: Gpu, *paths: str) -> Tree:
    return {path: max(1, x // 2) for path in paths if (x := gpu.number(path)) is not None}


def _can_be_slower(_: Profile, gpu: Gpu) -> str | None:
    return unless(any((gpu.number(path) or 0) > 1 for path in _LINK), "its link cannot be slower")


FAULTS = (
    Fault(
        "fallen-off-bus",
        "Calls give GPU_IS_LOST, a new lookup UNKNOWN, and lspci shows (rev ff).",
        cure=RESTART,
        xid=79,
        text="GPU has fallen off the bus.",
        event=events.GPU_UNAVAILABLE,
        log=(
            "NVRM: GPU {address}: GPU has fallen off the bus.",
            "NVRM: GPU {address}: GPU serial number is {serial}.",
        ),
        action="gpu_reset",
        kills=EVERYONE,
        symptoms=Symptoms(lost=True),
        modes=("fallen_off_bus", "lost"),
    ),
    Fault(
        "missing-gpu",
        "NVML lists one GPU fewer. On the bus it has no driver.",
        cure=RESTART,
        log=(
            "NVRM: The NVIDIA GPU {address}\n"
            "NVRM: (PCI ID: {vendor:04x}:{device:04x}) installed in this system has\n"
            "NVRM: fallen off the bus and is not responding to commands.",
            "NVRM: The NVIDIA probe routine failed for 1 device(s).",
        ),
        kills=EVERYONE,
        symptoms=Symptoms(lost=True, missing=True),
        modes=("fallen_off_bus",),
    ),
    Fault(
        "adapter-init-failed",
        "NVML lists one GPU fewer, and each new client logs RmInitAdapter. It keeps its driver.",
        cure=RESTART,
        on_open=(
            "NVRM: GPU {address}: RmInitAdapter failed! (0x25:0x40:1470)",
            "NVRM: GPU {address}: rm_init_adapter failed, device minor number {minor}",
        ),
        kills=EVERYONE,
        symptoms=Symptoms(no_adapter=True),
        shows={"vbios_version": None},
    ),
    Fault(
        "pcie-degraded",
        "Half the generation and width, and 50 replays a second.",
        cure=RESTART,
        needs=(_can_be_slower,),
        symptoms=Symptoms(replays_a_second=50),
        shows=lambda gpu: halved(gpu, *_LINK),
    ),
)
