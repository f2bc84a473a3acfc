"""Errors of a program, which leave the GPU as it was."""

from __future__ import annotations

from decaf_model.node.fault import CULPRIT, INSTANCE_KEYS, NO_STEP, Fault

CHANNEL = "channel 0x00000008"


def _of_a_program(name: str, about: str, xid: int, text: str) -> Fault:
    return Fault(
        name,
        f"{about} Only the Xid shows.",
        cure=NO_STEP,
        xid=xid,
        text=text,
        names_process=True,
        kills=CULPRIT,
        takes=INSTANCE_KEYS,
    )


FAULTS = (
    _of_a_program(
        "sm-exception",
        "A kernel read out of range.",
        13,
        "Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): Out Of Range Address",
    ),
    _of_a_program(
        "mmu-fault",
        "A kernel used an unmapped page.",
        31,
        f"{CHANNEL}, intr 00000000. MMU Fault: ENGINE GRAPHICS GPC0 GPCCLIENT_T1_13 faulted"
        " @ 0x7f81_d0ab1000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
    ),
    _of_a_program("channel-stopped", "The driver stopped a program's channel.", 43, CHANNEL),
)
