"""The processes that a fault kills on real hardware."""

from __future__ import annotations

from decaf_model.faults import codes
from decaf_model.node.culprit import affected_processes
from decaf_model.node.definition import CULPRIT, EVERYONE, NOBODY
from decaf_model.node.fault import ALL
from decaf_model.node.health import FailureMode
from decaf_model.node.node import Node
from decaf_model.node.records import INJECTED, SENT, SPREAD, STAGE, Injection, JournalRecord


def killed_by(node: Node, record: JournalRecord) -> set[int]:
    """Return the pids that die of a fault, a stage, a failure or an Xid that has just begun."""
    what = record.what
    if not what or record.event not in (INJECTED, SENT, STAGE, SPREAD):
        return set()
    pids: set[int] = set()
    for index in node.profile.indexes:
        if record.event == SPREAD and index in record.peers:
            processes = affected_processes(node, index, None, None).processes
        elif record.event != SPREAD and what.gpu in (index, ALL):
            instance = what.gpu_instance_id, what.compute_instance_id
            processes = affected_processes(node, index, *instance).processes
        else:
            continue
        kills = _whom_it_kills(node, index, record, what) if processes else NOBODY
        if kills == CULPRIT:
            pids.add(processes[0].pid)
        elif kills == EVERYONE:
            pids.update(process.pid for process in processes)
    return pids


def _whom_it_kills(node: Node, index: int, record: JournalRecord, what: Injection) -> str:
    stage = record.effects(node.profile)
    if stage:
        return stage.kills
    by_its_xid = codes.meaning_of(what.xid).kills if what.xid else NOBODY
    if not what.fault.startswith("failure:"):
        return by_its_xid
    failure = FailureMode.of(node.overridden(index))
    if not failure or not failure.is_at_once:
        return NOBODY  # Each client trips it for itself.
    return CULPRIT if failure.is_of_memory and by_its_xid != EVERYONE else EVERYONE
