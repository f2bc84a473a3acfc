"""Kernel log lines, in the shapes that NVIDIA's driver prints and that log watchers match."""

from __future__ import annotations

from decaf_model.base.tree import Tree, get
from decaf_model.faults import needs, symptoms

TEXTS = {
    13: "Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): Out Of Range Address",
    31: "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted"
    " @ 0x7f00_00000000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
    43: "Ch 00000008",
    48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer"
    " at physAddr 0x1a2b3c000 partition 0, subpartition 0.",
    63: "Row Remapper: New row marked for remapping, reset gpu to activate.",
    64: "Row Remapper Error: (0x00000001a2b3c000) - All reserved rows for bank are remapped",
    74: "NVLink: fatal error detected on link {link}(0x10000, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
    79: "GPU has fallen off the bus.",
    92: "Disabling ECC single-bit error interrupts in framebuffer at logical partition 0,"
    " due to high error rate",
    94: "Contained: SM (0x1). RST: No, D-RST: No",
    95: "Uncontained: LTC TAG (0x2, 0x0). RST: Yes, D-RST: No",
    119: "Timeout after 6s of waiting for RPC response from GPU{index} GSP!"
    " Expected function 76 (GSP_RM_CONTROL) (0x20800a4c 0x4).",
    120: "GSP task exception: load access page fault (cause:0xd)"
    " @ pc:0x1a2b3c, partition:4#0, task:3",
    154: "GPU recovery action changed from {before} to {after}",
}
OTHER_TEXT = "Ch 00000008"
FALLEN_OFF_BUS = 79
# The driver names the process for these, by the 15 characters that the kernel keeps.
OF_A_PROCESS = (13, 31, 43, 94, 95, 119, 120)
ACTIONS = ("None", "GPU Reset Required", "Node Reboot Required", "Drain P2P", "Drain and Reset")
WITHOUT_XID = {
    "missing-gpu": (
        "NVRM: The NVIDIA GPU {address}",
        "NVRM: (PCI ID: {vendor:04x}:{device:04x}) installed in this system has",
        "NVRM: fallen off the bus and is not responding to commands.",
    ),
    "version-mismatch": (
        "NVRM: API mismatch: the client has the version {client}, but",
        "NVRM: this kernel module has the version {version}.  Please",
        "NVRM: make sure that this kernel module and all NVIDIA driver",
        "NVRM: components have the same version.",
    ),
    "nvswitch-sxid": (
        "nvidia-nvswitch{switch}: SXid (PCI:{switch_address}): 20034, Fatal,"
        " Link {link} LTSSM Fault Up",
    ),
}


def _slot(gpu: Tree) -> str:
    return f"PCI:{gpu['pci']['bus_id'].lower().partition('.')[0]}"


def introduction(gpu: Tree, what: int | str, introduced: list[str]) -> list[str]:
    """What comes before a GPU's first Xid, from which watchers map addresses to UUIDs."""
    if isinstance(what, str) or gpu["uuid"] in introduced:
        return []
    introduced.append(gpu["uuid"])
    return [
        f"NVRM: GPU at {_slot(gpu)}: {gpu['uuid']}",
        f"NVRM: GPU Board Serial Number: {gpu.get('serial', 0)}",
    ]


def _facts(profile: Tree, gpu: Tree, detail: Tree) -> Tree:
    link, version = symptoms.link_of(profile, gpu, detail), profile["system"]["driver_version"]
    peer = needs.active_links(profile, gpu).get(link, {}).get("remote_pci_bus_id", "")
    switches = [switch["bdf"] for switch in get(profile, "nvlink.switches", [])]
    device_id, (branch, _, patch) = get(gpu, "pci.device_id"), version.rpartition(".")
    device, vendor = divmod(device_id if isinstance(device_id, int) else 0, 0x10000)
    before, after = (f"0x{code:x} ({ACTIONS[code]})" for code in detail.get("actions", (0, 1)))
    return {
        "index": gpu["index"],
        "address": gpu["pci"]["bus_id"].lower(),
        "vendor": vendor,
        "device": device,
        "link": link,
        "switch": switches.index(peer) if peer in switches else 0,
        "switch_address": peer.lower(),
        "version": version,
        "client": f"{branch}.{int(patch) + 1:02}",
        "before": before,
        "after": after,
    }


def lines(profile: Tree, gpu: Tree, what: int | str, detail: Tree) -> list[str]:
    """`what` is an Xid, or the name of a fault that has none."""
    facts = _facts(profile, gpu, detail)
    if isinstance(what, str):
        return [line.format_map(facts) for line in WITHOUT_XID.get(what, ())]
    text, culprit = TEXTS.get(what, OTHER_TEXT).format_map(facts), ""
    if what in OF_A_PROCESS and gpu.get("processes"):
        process = gpu["processes"][0]
        program = (process.get("name") or "<unknown>").split()[0].rpartition("/")[2]
        culprit = f"pid={process['pid']}, name={program[:15]}, "
    said = [f"NVRM: Xid ({_slot(gpu)}): {what}, {culprit}{text}"]
    return [*said, f"NVRM: GPU {facts['address']}: {text}"] if what == FALLEN_OFF_BUS else said
