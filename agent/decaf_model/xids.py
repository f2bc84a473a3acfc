"""Xid lines, in the shapes that NVIDIA's kernel module prints and that log watchers match."""

from __future__ import annotations

from decaf_model.tree import Tree

TEXTS = {
    13: "Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): Out Of Range Address",
    31: "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted"
    " @ 0x7f00_00000000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
    43: "Ch 00000008",
    48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer"
    " at physAddr 0x1a2b3c000 partition 0, subpartition 0.",
    63: "Row Remapper: New row marked for remapping, reset gpu to activate.",
    64: "Row Remapper Error: (0x00000001a2b3c000) - All reserved rows for bank are remapped",
    74: "NVLink: fatal error detected on link 0(0x10000, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
    79: "GPU has fallen off the bus.",
    92: "Disabling ECC single-bit error interrupts in framebuffer at logical partition 0,"
    " due to high error rate",
    94: "Contained: SM (0x1). RST: No, D-RST: No",
    95: "Uncontained: LTC TAG (0x2, 0x0). RST: Yes, D-RST: No",
    119: "Timeout after 6s of waiting for RPC response from GPU{index} GSP!"
    " Expected function 76 (GSP_RM_CONTROL) (0x20800a4c 0x4).",
    120: "GSP task exception: load access page fault (cause:0xd)"
    " @ pc:0x1a2b3c, partition:4#0, task:3",
    154: "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)",
}
OTHER_TEXT = "Ch 00000008"
FALLEN_OFF_BUS = 79


def _slot(gpu: Tree) -> str:
    return f"PCI:{gpu['pci']['bus_id'].lower().partition('.')[0]}"


def introduction(gpu: Tree) -> list[str]:
    """What comes before a GPU's first Xid. Watchers map addresses to UUIDs from it."""
    return [
        f"NVRM: GPU at {_slot(gpu)}: {gpu['uuid']}",
        f"NVRM: GPU Board Serial Number: {gpu.get('serial', 0)}",
    ]


def lines(gpu: Tree, code: int) -> list[str]:
    text = TEXTS.get(code, OTHER_TEXT).format(index=gpu["index"])
    said = [f"NVRM: Xid ({_slot(gpu)}): {code}, {text}"]
    if code == FALLEN_OFF_BUS:
        said.append(f"NVRM: GPU {gpu['pci']['bus_id'].lower()}: {text}")
    return said
