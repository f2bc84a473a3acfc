"""Containers and schedulers' jobs, shown as processes on the GPUs that they were given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from decaf_model.base.running import Running
from decaf_model.base.tree import Tree
from decaf_model.changes import jobs, processes
from decaf_model.node import load
from decaf_model.node.gpu import Process
from decaf_model.node.lifecycle import Job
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


def follow(node: Node, allocations: Sequence[Allocation]) -> tuple[Node, list[str]]:
    """Return the node with exactly these living allocations, and why any of them is left out."""

    def stays(job: Job) -> bool:
        if not job.allocated or job.pending_kill:  # A struck job stays until it has been killed.
            return True
        return any(allocation.is_shown_by(job) for allocation in allocations)

    node = node.with_jobs(filter(stays, node.driver_state.jobs))
    problems = []
    for allocation in allocations:
        running, index = allocation.running, allocation.gpu
        if index not in node.profile.indexes or _is_listed(node, allocation):
            continue
        fields = _process_fields(node, allocation)
        reason = jobs.refusal(node, index, Process.of(fields))
        if reason:
            problems.append(f"pid {running.pid} is not shown: GPU {index} {reason}")
            continue
        job = Job(running, (index,), fields, allocated=True, is_launcher=allocation.is_launcher)
        node = jobs.with_job(node, job)
    return node, problems


def _is_listed(node: Node, allocation: Allocation) -> bool:
    """Return whether a job stands for it already. One from `process run` does on every GPU."""
    for job in node.driver_state.jobs:
        is_same_process = job.running.pid == allocation.running.pid
        if is_same_process and (allocation.is_shown_by(job) or not job.allocated):
            return True
    return False


def _process_fields(node: Node, allocation: Allocation) -> Tree:
    gpu = node.as_set(allocation.gpu)
    fields: Tree = {"pid": allocation.running.pid, "name": allocation.name, "type": "C"}
    fields.update(zip(INSTANCE_IDS, allocation.instance))
    process = Process.of(fields)

    free_bytes = processes.free_bytes(node, gpu, gpu.processes, process)
    memory_mib = allocation.memory_mib
    if memory_mib is None:
        memory_mib = int(max(0, free_bytes or 0) * MEMORY_SHARE) >> 20
    elif free_bytes is not None:  # Left out, it would outlive its GPU's faults.
        memory_mib = min(memory_mib, max(0, free_bytes) >> 20)

    utilization = allocation.utilization
    total_bytes = gpu.number("memory.total_bytes")
    mig_device = load.named_device(process, node.mig_devices(gpu))
    if total_bytes and mig_device:  # It can keep only its own part of the GPU busy.
        utilization = math.ceil(utilization * (mig_device.memory_mib << 20) / total_bytes)
    fields.update(used_memory_mib=memory_mib, sm_util=utilization, mem_util=utilization // 2)
    return fields
