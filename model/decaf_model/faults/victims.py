"""The processes that a fault kills on real hardware."""

from __future__ import annotations

from decaf_model.faults import codes
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.culprit import scene_of
from decaf_model.node.fault import ALL, CULPRIT, EVERYONE, NOBODY
from decaf_model.node.health import Failure
from decaf_model.node.node import Node
from decaf_model.node.records import Injection


def victims(node: Node, injection: Injection) -> set[int]:
    """Of a named fault, a failure or a bare Xid that has just been injected."""
    pids, instance = set[int](), (injection.gpu_instance_id, injection.compute_instance_id)
    for index in node.profile.indexes:
        if injection.gpu in (index, ALL) and (kills := _kills(node, index, injection)) != NOBODY:
            processes = scene_of(node, index, *instance).processes
            pids.update(x.pid for x in processes[: 1 if kills == CULPRIT else None])
    return pids


def _kills(node: Node, index: int, injection: Injection) -> str:
    if fault := FAULTS.get(injection.fault):
        return fault.kills
    by_its_xid = codes.meaning_of(injection.xid).kills if injection.xid else NOBODY
    if not injection.fault.startswith("failure:"):
        return by_its_xid
    failure = Failure.of(node.overridden(index))
    if not failure or not failure.is_at_once:
        return NOBODY  # Each client trips it for itself.
    return CULPRIT if failure.is_of_memory and by_its_xid != EVERYONE else EVERYONE
