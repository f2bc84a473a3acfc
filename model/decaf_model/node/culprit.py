"""Which process, and which MIG instance, an error on a GPU is put down to."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.node import load
from decaf_model.node.gpu import Process
from decaf_model.node.node import Node


class Scene(NamedTuple):
    """The processes where an error struck, with the culprit first.

    `instance` has the ids of a GPU instance and perhaps of a compute instance, or is empty.
    """

    processes: list[Process]
    instance: tuple[int, ...]


def scene_of(
    node: Node, index: int, gpu_instance: int | None, compute_instance: int | None
) -> Scene:
    """With no instance named, it is the whole GPU, and the instance is the culprit's."""
    gpu = node.overridden(index)
    launchers = {job.running.pid for job in node.driver_state.jobs if job.is_launcher}
    processes = [process for process in gpu.processes if process.pid not in launchers]
    processes.sort(key=lambda process: not process.is_compute)
    devices = node.mig_devices(gpu) if processes else []

    def place_of(process: Process) -> tuple[int, ...]:
        device = load.device_of(process, devices)
        return (device.gpu_instance_id, device.compute_instance_id) if device else ()

    if named := tuple(x for x in (gpu_instance, compute_instance) if x is not None):
        return Scene([x for x in processes if place_of(x)[: len(named)] == named], named)
    return Scene(processes, place_of(processes[0]) if processes else ())
