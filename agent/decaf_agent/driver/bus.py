"""Unbind a GPU or remove it, put it back, and reset it. A request's exit code is an errno."""

from __future__ import annotations

import errno
from collections.abc import Iterable

from decaf_agent.core.requests import Request
from decaf_agent.driver import holders
from decaf_model.changes import lifecycle, recovery
from decaf_model.node.lifecycle import REMOVED, UNBOUND
from decaf_model.node.node import Node
from decaf_model.store import read_clock

DETACH_STEPS = {REMOVED: "pci-remove", UNBOUND: "pci-unbind"}


def refuse(request: Request, node: Node, step: str, index: int, code: int, cause: str) -> Node:
    """Fail the request, and return the node with a refused step in its journal."""
    request.exit_code = code
    return request.journal(node, step, index, refused=cause)


def blockers(request: Request, node: Node, open_files: holders.OpenFiles, index: int) -> str | None:
    """Return in words what keeps the caller from detaching a GPU, if anything does."""
    if not node.is_bound(index):
        return None
    return holders.of_gpu(node, open_files, index, request.actor.pid)


def detach(
    request: Request, node: Node, open_files: holders.OpenFiles, index: int, how: str
) -> Node:
    """Remove a GPU from the bus or unbind it, as `how` says."""
    step = DETACH_STEPS[how]
    if node.driver_state.detached.get(index) == REMOVED:
        return refuse(request, node, step, index, errno.ENODEV, "it is not on the bus")
    if how == UNBOUND and not node.is_bound(index):
        return refuse(request, node, step, index, errno.ENODEV, "it is not bound")
    held_by = blockers(request, node, open_files, index)
    if held_by:
        return refuse(request, node, step, index, errno.EBUSY, f"held by {held_by}")
    return lifecycle.detach(request.journal(node, step, index), index, how)


def bind(request: Request, node: Node, index: int) -> Node:
    """Give a GPU that was unbound back to the driver."""
    step = "pci-bind"
    if node.is_bound(index):
        return refuse(request, node, step, index, errno.EBUSY, "it is bound already")
    if not node.modules:
        return refuse(request, node, step, index, errno.ENODEV, "the driver is not loaded")
    if node.driver_state.detached.get(index) != UNBOUND or node.health(index).symptoms.missing:
        return refuse(request, node, step, index, errno.ENODEV, "the driver does not find it")
    return lifecycle.attach(request.journal(node, step, index), index)


def rescan(request: Request, node: Node, indexes: Iterable[int]) -> Node:
    """Put back those GPUs that were removed. One that has fallen off the bus is not found."""
    node = request.journal(node, "pci-rescan")
    for index in indexes:
        if node.driver_state.detached.get(index) == REMOVED and not node.health(index).is_lost:
            node = lifecycle.attach(node, index)
    return node


def reset(request: Request, node: Node, open_files: holders.OpenFiles, index: int) -> Node:
    """Reset a GPU that answers and that nothing holds."""
    step = "pci-reset"
    if not node.health(index).answers:
        return refuse(request, node, step, index, errno.ENOTTY, "it does not answer")
    held_by = holders.of_gpu(node, open_files, index) if node.is_bound(index) else None
    if held_by:
        return refuse(request, node, step, index, errno.EBUSY, f"held by {held_by}")
    return recovery.reset(request.journal(node, step, index), index, read_clock())
