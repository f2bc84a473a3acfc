"""Containers and schedulers' jobs, shown as processes on the GPUs that they were given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from decaf_model.base.errors import DecafError
from decaf_model.base.running import Running
from decaf_model.base.tree import Tree
from decaf_model.changes import jobs, processes
from decaf_model.node import load
from decaf_model.node.gpu import Process
from decaf_model.node.lifecycle import UVM, Job
from decaf_model.node.node import Node

MEMORY_SHARE = 0.8  # Of what is free when it starts, unless it says how much it takes.
INSTANCE_IDS = ("gpu_instance_id", "compute_instance_id")


class Allocation(NamedTuple):
    """One process on one GPU, or on the MIG device there that has the ids in `instance`."""

    running: Running
    name: str
    gpu: int
    instance: tuple[int, ...]
    utilization: int
    memory_mib: int | None
    is_launcher: bool = False

    def is_shown_by(self, job: Job) -> bool:
        instance = tuple(job.fields[key] for key in INSTANCE_IDS if key in job.fields)
        return (job.running, job.gpus, instance) == (self.running, (self.gpu,), self.instance)


def follow(node: Node, found: Sequence[Allocation]) -> tuple[Node, list[str]]:
    """With exactly these allocations, and why any of them is left out."""

    def stays(job: Job) -> bool:
        """One that a fault has struck stays until it has been killed."""
        is_found = any(allocation.is_shown_by(job) for allocation in found)
        return is_found or job.pending_kill or not job.allocated

    kept = filter(stays, node.driver_state.jobs)
    node, problems = node._replace(driver_state=node.driver_state._replace(jobs=tuple(kept))), []
    for each in found:
        own = (job for job in node.driver_state.jobs if job.running.pid == each.running.pid)
        if any(each.is_shown_by(job) or not job.allocated for job in own):
            continue
        if each.gpu not in node.profile.indexes or not each.running.is_alive:
            continue
        try:
            fields = _fields(node, each)
        except DecafError as error:
            problems.append(f"pid {each.running.pid} is not shown: GPU {each.gpu} {error.cause}")
            continue
        job = Job(each.running, (each.gpu,), fields, allocated=True, is_launcher=each.is_launcher)
        modules = tuple(dict.fromkeys((*node.modules, UVM)))
        node = node._replace(
            driver_state=node.driver_state._replace(
                jobs=(*node.driver_state.jobs, job), modules=modules
            )
        )
    return node, problems


def _fields(node: Node, allocation: Allocation) -> Tree:
    gpu, memory = node.as_set(allocation.gpu), allocation.memory_mib
    fields: Tree = {"pid": allocation.running.pid, "name": allocation.name, "type": "C"}
    fields.update(zip(INSTANCE_IDS, allocation.instance))
    free = processes.free_bytes(node, gpu, gpu.processes, Process.of(fields))
    if memory is None:
        memory = int(max(0, free or 0) * MEMORY_SHARE) >> 20
    elif free is not None:  # Left out, it would outlive its GPU's faults.
        memory = min(memory, max(0, free) >> 20)
    # A MIG device can keep only its own part of the GPU busy.
    busy, total = allocation.utilization, gpu.number("memory.total_bytes")
    if total and (part := load.named_device(Process.of(fields), node.mig_devices(gpu))):
        busy = -(-busy * (part.memory_mib << 20) // total)
    fields.update(used_memory_mib=memory, sm_util=busy, mem_util=busy // 2)
    process = Process.of(fields)
    if reason := jobs.unusable(node, gpu.index) or processes.refusal(
        node, gpu, gpu.processes, process
    ):
        raise DecafError(reason)
    return fields
