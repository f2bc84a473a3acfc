"""Kernel log lines, in the shapes that NVIDIA's driver prints and that log watchers match."""

from __future__ import annotations

from decaf_model.base.tree import Tree
from decaf_model.faults import catalogue, codes
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.fault import BARE_XID, FaultEntry
from decaf_model.node.gpu import Gpu
from decaf_model.node.history import Message
from decaf_model.node.profile import Profile
from decaf_model.node.records import Actor

# A storm is written a part at a time, so that other lines and the agent's other work go on.
XIDS_A_PASS = 1000
ACTIONS = ("None", "GPU Reset Required", "Node Reboot Required", "Drain P2P", "Drain and Reset")
FIRST_SEQUENCE = 1000  # Of the calls to the firmware.
# Where no process runs, the driver's own thread makes them. Pid 2 is the kernel's on every host.
DRIVER_S_THREAD = {"pid": 2, "name": "nv_queue"}
NARROWEST_HBM = 1024  # Bits.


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


def _named(process: Tree) -> str:
    program = "".join(process["name"].split()[:1]).rpartition("/")[2] or "<unknown>"
    return f"pid={process['pid']}, name={program[:15]}, "  # The kernel keeps 15 characters.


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
        "serial": gpu.value("serial") or 0,
        "minor": gpu.minor_number,
        "memory": "HBM"
        if (gpu.number("memory.memory_bus_width") or 0) >= NARROWEST_HBM
        else "GDDR",
        "caller": _named(detail if "pid" in detail else DRIVER_S_THREAD),
        "sequence": FIRST_SEQUENCE + detail.get("repeated", 0),
    }


def on_open(profile: Profile, gpu: Gpu, entry: FaultEntry, client: Tree) -> list[str]:
    """What a fault logs for a new client. `client` has its pid, its name and the two versions."""
    return [x.format_map({**_facts(profile, gpu, {}), **client}) for x in entry.fault.on_open]


def with_caller(message: Message, caller: Actor | None) -> Message:
    """The Xid of a fault that stalls calls names the client whose call has timed out."""
    fault = FAULTS.get(message.detail.get("fault", ""))
    if not (caller and fault and fault.onset):
        return message
    return message._replace(detail={**message.detail, "pid": caller.pid, "name": caller.command})


def lines(profile: Profile, gpu: Gpu, message: Message) -> list[str]:
    """The kernel records of one occurrence. statefile/recorder.py makes its `detail`."""
    detail, facts = message.detail, _facts(profile, gpu, message.detail)
    if isinstance(message.what, str):
        # Its fault may be another release's, and long removed. That release wrote its records.
        return [record.format_map(facts) for record in catalogue.stored(message.what).log]
    xid, _, others = codes.meaning_of(message.what)
    if fault := FAULTS.get(detail.get("fault", "")):
        place = detail.get("place", 0)
        # The GPU may have been replaced since by one of another generation.
        own = fault.report_on(gpu).xids[place : place + 1]
        if own and own[0].code == xid.code:
            xid, others = own[0], () if place else fault.log
    ids = zip(("GPU-I", "GPU-CI"), detail.get("instance", ()))
    slot = " ".join([_slot(gpu), *(f"{kind}:{number:02}" for kind, number in ids)])
    culprit = _named(detail) if xid.names_process and "pid" in detail else ""
    line = f"NVRM: Xid ({slot}): {xid.code}, {culprit}{xid.text.format_map(facts)}"
    return [line, *(record.format_map(facts) for record in others)]
