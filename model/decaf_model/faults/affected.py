"""The processes that a fault ends on real hardware, and the CUDA error that they get."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from decaf_model.faults import codes
from decaf_model.node.culprit import affected_processes
from decaf_model.node.definition import CULPRIT, EVERYONE, NOBODY
from decaf_model.node.fault import ALL
from decaf_model.node.health import FailureMode
from decaf_model.node.node import Node
from decaf_model.node.records import INJECTED, SENT, SPREAD, STAGE, Injection, JournalRecord
from decaf_model.node.work import WorkEffects
from decaf_model.spec import cuda_errors


class Strike(NamedTuple):
    """A fault reaches a process on a GPU. `work` is for a workload, and `kills` for others."""

    gpu: int
    pid: int
    kills: bool
    work: WorkEffects


def killed_by(node: Node, record: JournalRecord) -> set[int]:
    """Return the pids that die of a fault, a stage, a failure or an Xid that has just begun."""
    return {strike.pid for strike in strikes_of(node, record) if strike.kills}


def strikes_of(node: Node, record: JournalRecord) -> Iterator[Strike]:
    """Yield each process that a fault, a stage, a failure or an Xid reaches as it begins."""
    what = record.what
    if not what or record.event not in (INJECTED, SENT, STAGE, SPREAD):
        return
    for index in node.profile.indexes:
        if record.event == SPREAD and index in record.peers:
            processes = affected_processes(node, index, None, None).processes
        elif record.event != SPREAD and what.gpu in (index, ALL):
            instance = what.gpu_instance_id, what.compute_instance_id
            processes = affected_processes(node, index, *instance).processes
        else:
            continue
        if not processes:
            continue
        kills, work = _effect_on_processes(node, index, record, what)
        if kills != NOBODY and not work.in_run and not work.hangs:
            work = work._replace(in_run=cuda_errors.LAUNCH_FAILED)
        for process in processes[:1] if kills == CULPRIT else processes:
            yield Strike(index, process.pid, kills != NOBODY, work)


def _effect_on_processes(
    node: Node, index: int, record: JournalRecord, what: Injection
) -> tuple[str, WorkEffects]:
    """Return whom it kills, and what work meets."""
    stage = record.effects(node.profile)
    if stage:
        return stage.kills, stage.work
    kills, work = NOBODY, WorkEffects()
    if what.xid:
        meaning = codes.meaning_of(what.xid)
        kills, work = meaning.kills, meaning.work._replace(hangs=False)  # An Xid does not last.
    if not what.fault.startswith("failure:"):
        return kills, work
    failure = FailureMode.of(node.overridden(index))
    if not failure or not failure.is_at_once:
        return NOBODY, WorkEffects()  # Each client trips it for itself.
    if not failure.is_of_memory:
        return EVERYONE, work
    work = work._replace(in_run=cuda_errors.ECC_UNCORRECTABLE)
    return EVERYONE if kills == EVERYONE else CULPRIT, work
