"""The GPU's own processor, the GSP, and GPUs that stop answering."""

from __future__ import annotations

from decaf_model.faults import events
from decaf_model.faults.needs import unless
from decaf_model.node.fault import ACTION_CHANGED, EVERYONE, RESET, RESTART, Fault, Onset, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


def runs_gsp(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.is_enabled("gsp_firmware.mode"), "it runs no GSP firmware")


_TIMEOUT = 6
FAULTS = (
    Fault(
        "gsp-timeout",
        f"Each reading takes {_TIMEOUT} s. From the third timeout on, it gives RESET_REQUIRED.",
        cure=RESET,
        xid=119,
        text=f"{{caller}}Timeout after {_TIMEOUT}s of waiting for RPC response from"
        " GPU{index} GSP! Expected function 76 (GSP_RM_CONTROL) sequence {sequence}"
        " (0x20800a4c 0x4).",
        event=events.GPU_UNAVAILABLE,
        action="gpu_reset",
        kills=EVERYONE,
        needs=(runs_gsp,),
        symptoms=Symptoms(reset_required=True),
        onset=Onset(Symptoms(stall_ms=1000 * _TIMEOUT), 3, _TIMEOUT),
    ),
    Fault(
        "gsp-exception",
        "Readings give RESET_REQUIRED.",
        cure=RESET,
        xid=120,
        text="GSP task exception: load access page fault (cause:0xd)"
        " @ pc:0x1a2b3c, partition:4#0, task:3",
        names_process=True,
        action="gpu_reset",
        kills=EVERYONE,
        needs=(runs_gsp,),
        symptoms=Symptoms(reset_required=True),
    ),
    Fault(
        "reset-required",
        "Only the recovery action changes.",
        cure=RESET,
        xid=ACTION_CHANGED,
        text="GPU recovery action changed from {before} to {after}",
        action="gpu_reset",
    ),
    Fault(
        "hang",
        "Calls on the GPU block until it is healed.",
        cure=RESTART,
        symptoms=Symptoms(hung=True),
    ),
)
