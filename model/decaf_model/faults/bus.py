"""The board and its PCIe link."""

from __future__ import annotations

from decaf_model.base.tree import Tree
from decaf_model.faults.needs import unless
from decaf_model.node.fault import RESTART, Fault, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile

_LINK = ("pcie.current_link_gen", "pcie.current_link_width")
_SLOWDOWN = "thermal.slowdown_threshold_c"


def _halved(gpu: Gpu, *paths: str) -> Tree:
    return {path: max(1, x // 2) for path in paths if (x := gpu.number(path)) is not None}


def _can_be_slower(_: Profile, gpu: Gpu) -> str | None:
    return unless(any((gpu.number(path) or 0) > 1 for path in _LINK), "its link cannot be slower")


def _has_slowdown(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.number(_SLOWDOWN) is not None, f"it has no {_SLOWDOWN}")


def _overheated(gpu: Gpu) -> Tree:
    reasons = ("hw_slowdown", "hw_thermal_slowdown", "sw_thermal_slowdown")
    return {
        "thermal.temperature_gpu_c": (gpu.number(_SLOWDOWN) or 0) + 2,
        "dynamic_metrics.temperature": None,
        "clocks_throttle_reasons.gpu_idle": False,
        **{f"clocks_throttle_reasons.{reason}": True for reason in reasons},
        **_halved(gpu, "clocks.sm_current", "clocks.graphics_current"),
    }


FAULTS = (
    Fault(
        "fallen-off-bus",
        "Calls give GPU_IS_LOST, and lspci shows (rev ff).",
        cure=RESTART,
        xid=79,
        text="GPU has fallen off the bus.",
        log=("NVRM: GPU {address}: GPU has fallen off the bus.",),
        action="node_reboot",
        symptoms=Symptoms(lost=True),
        modes=("fallen_off_bus", "lost"),
    ),
    Fault(
        "missing-gpu",
        "NVML lists one GPU fewer. On the bus it has no driver.",
        cure=RESTART,
        log=(
            "NVRM: The NVIDIA GPU {address}",
            "NVRM: (PCI ID: {vendor:04x}:{device:04x}) installed in this system has",
            "NVRM: fallen off the bus and is not responding to commands.",
        ),
        symptoms=Symptoms(lost=True, missing=True),
        modes=("fallen_off_bus",),
    ),
    Fault(
        "pcie-degraded",
        "Half the generation and width, and 50 replays a second.",
        cure=RESTART,
        needs=(_can_be_slower,),
        symptoms=Symptoms(replays_a_second=50),
        shows=lambda gpu: _halved(gpu, *_LINK),
    ),
    Fault(
        "overheat",
        "Two degrees past slowdown, thermal throttling, and half the clocks.",
        cure=RESTART,
        needs=(_has_slowdown,),
        shows=_overheated,
    ),
)
