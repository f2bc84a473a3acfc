"""Unbind a GPU or remove it, put it back, and reset it. A call's code is an errno."""

from __future__ import annotations

import errno

from decaf_agent.core.desk import Call
from decaf_agent.simulators.lifecycle import holders
from decaf_model.changes import lifecycle, recovery
from decaf_model.node.lifecycle import REMOVED, UNBOUND
from decaf_model.node.node import Node
from decaf_model.store import read_clock

STEP_OF = {REMOVED: "pci-remove", UNBOUND: "pci-unbind"}


def _failed(call: Call, node: Node, code: int) -> Node:
    call.code = code
    return node


def detach(call: Call, node: Node, opened: holders.Opened, index: int, how: str) -> Node:
    is_bound = node.is_bound(index)
    if node.driver_state.detached.get(index) == REMOVED or (how == UNBOUND and not is_bound):
        return _failed(call, node, errno.ENODEV)
    if is_bound and holders.of_gpu(node, opened, index, call.actor.pid):
        return _failed(call, node, errno.EBUSY)
    return lifecycle.detach(call.note(node, STEP_OF[how], index), index, how)


def bind(call: Call, node: Node, index: int) -> Node:
    health = node.health(index)
    if node.is_bound(index):
        return _failed(call, node, errno.EBUSY)
    if (
        node.driver_state.detached.get(index) != UNBOUND
        or not node.modules
        or health.symptoms.missing
    ):
        return _failed(call, node, errno.ENODEV)
    return lifecycle.attach(call.note(node, "pci-bind", index), index)


def rescan(call: Call, node: Node, indexes: list[int]) -> Node:
    """A GPU that has fallen off the bus is not found again."""
    node = call.note(node, "pci-rescan")
    for index in indexes:
        if node.driver_state.detached.get(index) == REMOVED and not node.health(index).is_lost:
            node = lifecycle.attach(node, index)
    return node


def reset(call: Call, node: Node, opened: holders.Opened, index: int) -> Node:
    health = node.health(index)
    held = holders.of_gpu(node, opened, index) if node.is_bound(index) else None
    if held or not health.answers:
        reason = f"held by {held}" if health.answers else "it does not answer"
        noted = call.note(node, "pci-reset", index, refused=reason)
        return _failed(call, noted, errno.EBUSY if health.answers else errno.ENOTTY)
    return recovery.reset(call.note(node, "pci-reset", index), index, read_clock())
