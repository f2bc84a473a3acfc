"""Which process, and which MIG instance, an error on a GPU is put down to."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.node import load
from decaf_model.node.gpu import Process
from decaf_model.node.node import Node


class AffectedProcesses(NamedTuple):
    """The processes where an error struck, with the faulting one first.

    `instance` has the ids of a GPU instance and perhaps of a compute instance, or is empty.
    """

    processes: list[Process]
    instance: tuple[int, ...]


def affected_processes(
    node: Node, index: int, gpu_instance: int | None, compute_instance: int | None
) -> AffectedProcesses:
    """Return those of a MIG instance. With none named, return all, and the first one's instance."""
    gpu = node.overridden(index)
    launchers = {job.running.pid for job in node.driver_state.jobs if job.is_launcher}
    processes = [process for process in gpu.processes if process.pid not in launchers]
    processes.sort(key=lambda process: not process.is_compute)
    devices = node.mig_devices(gpu) if processes else []

    def instance_of(process: Process) -> tuple[int, ...]:
        device = load.device_of(process, devices)
        return (device.gpu_instance_id, device.compute_instance_id) if device else ()

    named = tuple(number for number in (gpu_instance, compute_instance) if number is not None)
    if not named:
        return AffectedProcesses(processes, instance_of(processes[0]) if processes else ())
    inside = [process for process in processes if instance_of(process)[: len(named)] == named]
    return AffectedProcesses(inside, named)
