"""Real processes on GPUs: they are listed while they live, and faults can kill them."""

from __future__ import annotations

from decaf_model.base import document
from decaf_model.base.clock import Now
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader
from decaf_model.base.process_tree import NO_TAG, ProcessTree, tag_for
from decaf_model.base.running import Running
from decaf_model.base.tree import Tree
from decaf_model.changes import processes
from decaf_model.changes.edit import find_indexes
from decaf_model.node.gpu import Process
from decaf_model.node.lifecycle import UVM, Job
from decaf_model.node.node import Node
from decaf_model.node.records import INJECTED, SENT
from decaf_model.spec.fields import PROCESS


def start(node: Node, running: Running, targets: list[str], given: Tree, now: Now) -> Node:
    """`given` has a declared process's keys, less the pid."""
    read = PROCESS.read(document.wrap({**given, "pid": running.pid}), "process", Reader())
    process = Process.of({key: value for key, value in read.items() if value is not None})
    others = (job for job in node.driver_state.jobs if job.running.pid != running.pid)
    node = node._replace(driver_state=node.driver_state._replace(jobs=tuple(others)))
    indexes = find_indexes(node.profile, targets)
    for index in indexes:
        gpu = node.as_set(index)
        reason = unusable(node, index) or processes.refusal(node, gpu, gpu.processes, process)
        if reason:
            raise DecafError(f"process: GPU {index} {reason}")
    job = Job(running, tuple(indexes), process.fields, tag=tag_for(running), boot=now.boot_id)
    # CUDA loads that module for itself.
    modules = tuple(dict.fromkeys((*node.modules, UVM)))
    return node._replace(
        driver_state=node.driver_state._replace(
            jobs=(*node.driver_state.jobs, job), modules=modules
        )
    )


def unusable(node: Node, index: int) -> str | None:
    """Why CUDA would not start there."""
    health = node.health(index)
    if not node.is_bound(index) or not health.is_listed:
        return "has no driver"
    if node.installed_version != node.driver_version:
        return "has a driver of another version than the library's"
    if not health.answers or health.symptoms.reset_required or health.symptoms.no_new_work:
        return "does not answer" if not health.answers else "needs a reset"
    if node.as_set(index).is_enabled("draining"):
        return "is draining"
    is_outside = node.symptoms.no_fabric_manager or not node.driver_state.is_registered(index)
    return "is not in the fabric; start the fabric manager" if is_outside else None


def advance(node: Node, now: Now) -> Node:
    """Drop those that have ended, and doom those that a new fault kills."""
    living = filter(None, (_carried_on(job, now) for job in node.driver_state.jobs))
    node = node._replace(driver_state=node.driver_state._replace(jobs=tuple(living)))
    pids: set[int] = set()
    for record in node.journal_state.pending:
        if record.event in (INJECTED, SENT) and record.what:
            from decaf_model.faults.victims import victims

            pids |= victims(node, record.what)
    jobs = (
        job._replace(pending_kill=job.pending_kill or job.running.pid in pids)
        for job in node.driver_state.jobs
    )
    return node._replace(driver_state=node.driver_state._replace(jobs=tuple(jobs)))


def is_of_this_boot(job: Job, now: Now) -> bool:
    return not job.boot or job.boot == now.boot_id


def _carried_on(job: Job, now: Now) -> Job | None:
    """Return the job under its oldest worker if its process has ended, or None if all have."""
    if not is_of_this_boot(job, now):
        return None
    if job.running.is_alive:
        return job
    workers = [] if job.tag == NO_TAG else ProcessTree().members(job.running, job.tag)
    if not workers:
        return None
    return job._replace(running=workers[0], fields={**job.fields, "pid": workers[0].pid})
