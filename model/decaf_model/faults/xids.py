"""Kernel log lines, in the shapes that NVIDIA's driver prints and that log watchers match."""

from __future__ import annotations

from decaf_model.base.tree import Tree
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.fault import BARE_XID, FaultEntry
from decaf_model.node.gpu import Gpu
from decaf_model.node.history import Message
from decaf_model.node.profile import Profile

# A storm is written a part at a time, so that other lines and the agent's other work go on.
XIDS_A_PASS = 1000
OTHER_TEXT = "Ch 00000008"
ACTIONS = ("None", "GPU Reset Required", "Node Reboot Required", "Drain P2P", "Drain and Reset")
# An Xid that is sent by its code has the text of the first fault with that code.
_BY_CODE = {fault.xid: fault for fault in reversed(FAULTS.values())}


def _slot(gpu: Gpu) -> str:
    return f"PCI:{gpu.bus_id.lower().partition('.')[0]}"


def introduction(gpu: Gpu, message: Message, introduced: list[str]) -> list[str]:
    """What comes before a GPU's first Xid, from which watchers map addresses to UUIDs."""
    if isinstance(message.what, str) or gpu.uuid in introduced:
        return []
    introduced.append(gpu.uuid)
    return [
        f"NVRM: GPU at {_slot(gpu)}: {gpu.uuid}",
        f"NVRM: GPU Board Serial Number: {gpu.value('serial') or 0}",
    ]


def _facts(profile: Profile, gpu: Gpu, detail: Tree) -> Tree:
    """The names that a fault's `text` and `log` may use."""
    link = FaultEntry(gpu.index, BARE_XID, detail.get("link")).link_on(profile, gpu.index)
    active = profile.active_links(gpu.index)
    peer = active[link].peer_bus_id if link in active else ""
    device, vendor = divmod(gpu.number("pci.device_id") or 0, 0x10000)
    before, after = (f"0x{code:x} ({ACTIONS[code]})" for code in detail.get("actions", (0, 1)))
    return {
        "index": gpu.index,
        "address": gpu.bus_id.lower(),
        "vendor": vendor,
        "device": device,
        "link": link,
        "switch": profile.switches.index(peer) if peer in profile.switches else 0,
        "switch_address": peer.lower(),
        "before": before,
        "after": after,
    }


def on_open(profile: Profile, gpu: Gpu, entry: FaultEntry, client: Tree) -> list[str]:
    """What a fault logs for a new client. `client` has its pid, its name and the two versions."""
    return [x.format_map({**_facts(profile, gpu, {}), **client}) for x in entry.fault.on_open]


def lines(profile: Profile, gpu: Gpu, message: Message) -> list[str]:
    """Those of one occurrence."""
    code = message.what if isinstance(message.what, int) else None
    named = FAULTS.get(message.detail.get("fault", message.what))
    fault, facts = named or _BY_CODE.get(code or -1, BARE_XID), _facts(profile, gpu, message.detail)
    others = [line.format_map(facts) for line in fault.log]
    if code is None:
        return others
    culprit = ""
    if fault.names_process and gpu.processes:
        process = gpu.processes[0]
        program = (process.name or "<unknown>").split()[0].rpartition("/")[2]
        culprit = f"pid={process.pid}, name={program[:15]}, "  # The kernel keeps 15 characters.
    text = (fault.text or OTHER_TEXT).format_map(facts)
    return [f"NVRM: Xid ({_slot(gpu)}): {code}, {culprit}{text}", *others]
