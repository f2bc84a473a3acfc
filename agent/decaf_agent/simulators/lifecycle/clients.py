"""What the library and `process run` ask of the agent. The library gets NVML's codes."""

from __future__ import annotations

import errno
import json

from decaf_agent.core.desk import Call, Desk
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.lifecycle import bus, holders, kmod
from decaf_model.base.errors import DecafError
from decaf_model.changes import jobs
from decaf_model.faults import xids
from decaf_model.node.fault import ALL, RESET
from decaf_model.node.lifecycle import REMOVED, UNBOUND, UVM
from decaf_model.node.node import Node
from decaf_model.store import read_clock

INVALID_ARGUMENT, NO_PERMISSION, NOT_FOUND, DRIVER_NOT_LOADED, IN_USE = 2, 4, 6, 9, 19


def may_go_on(call: Call, node: Node, root: HostRoot) -> bool:
    """Whether a client can be told 0 at once. It waits for a pass only to hear a refusal."""
    if call.words[:2] in (["nvml", "open"], ["nvml", "stall"]):
        return True
    resets = {f"nvml reset {index}": index for index in node.profile.indexes}
    if (index := resets.get(" ".join(call.words))) is None:
        return False
    return not holders.of_gpu(node, holders.scan(root, node), index, call.actor.pid)


def of_nvml(call: Call, node: Node, desk: Desk) -> Node:
    _, request, digits = call.words
    number, opened = int(digits), desk.opened
    if request == "stall" and number in node.profile.indexes:
        desk.stalled[number] = call.actor
        return node
    if request in ("init", "open"):
        return _init(call, node)
    if request == "reset" and number in node.profile.indexes:
        held = call.may_change and holders.of_gpu(node, opened, number, call.actor.pid)
        call.code = IN_USE if held else 0
        return call.note(node, RESET, number, refused=f"held by {held}") if held else node
    if not call.may_change:
        call.code = NO_PERMISSION
    elif request == "discover":
        slot = f"{number >> 16:04X}:{number >> 8 & 0xFF:02X}:{number & 0xFF:02X}"
        found = [x.index for x in node.profile.gpus if not number or x.bus_id.startswith(slot)]
        node = bus.rescan(call, node, found)
        for index in found:
            node = (
                bus.bind(call, node, index)
                if node.driver_state.detached.get(index) == UNBOUND
                else node
            )
        call.code = 0
    elif request not in ("remove", "unbind") or number not in node.profile.indexes:
        call.code = INVALID_ARGUMENT
    elif not node.as_set(number).is_enabled("draining"):
        call.code = IN_USE
    else:
        node = bus.detach(call, node, opened, number, REMOVED if request == "remove" else UNBOUND)
        call.code = {0: 0, errno.EBUSY: IN_USE}.get(call.code, NOT_FOUND)
    return node


def _init(call: Call, node: Node) -> Node:
    node = kmod.load_on_demand(call, node)
    if not node.modules:
        call.code = DRIVER_NOT_LOADED
        return node
    if node.installed_version != node.driver_version:
        installed, loaded = node.installed_version, node.driver_version
        call.records.append(xids.version_mismatch(call.actor, installed, loaded))
        return node
    for entry in node.overrides.in_force():
        index = 0 if entry.gpu == ALL else entry.gpu
        if index in node.profile.indexes and node.is_bound(index):
            call.records += xids.on_init(node.profile, node.overridden(index), entry, call.actor)
    return node


def run_process(call: Call, node: Node) -> Node:
    """Any user may put a process of their own on a GPU."""
    _, targets, given = call.words
    try:
        if not call.running:
            raise DecafError("process: node-agent cannot see this process; run it on the host")
        loaded = kmod.load_on_demand(call, node)
        if UVM not in loaded.modules:  # Starting the job loads it.
            loaded = call.note(loaded, "module-load", target=UVM)
        return jobs.start(
            loaded, call.running, targets.split(","), dict(json.loads(given)), read_clock()
        )
    except DecafError as error:
        call.records.clear()
        call.complain(error.cause)
        return node
