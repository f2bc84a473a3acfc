"""Errors of a program, which leave the GPU as it was."""

from __future__ import annotations

from decaf_model.node.fault import RESET, Fault

FAULTS = (
    Fault(
        "sm-exception",
        "A kernel read out of range. Only the Xid shows.",
        cure=RESET,
        xid=13,
        text="Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): Out Of Range Address",
        names_process=True,
    ),
    Fault(
        "mmu-fault",
        "A kernel used an unmapped page. Only the Xid shows.",
        cure=RESET,
        xid=31,
        text="Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted"
        " @ 0x7f00_00000000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
        names_process=True,
    ),
    Fault(
        "channel-stopped",
        "The driver stopped a program's channel. Only the Xid shows.",
        cure=RESET,
        xid=43,
        text="Ch 00000008",
        names_process=True,
    ),
)
