"""The command that puts a process on a GPU, and takes it off."""

from __future__ import annotations

from operator import attrgetter

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.changes.edit import ChangeRequest, Edit
from decaf_model.node import load
from decaf_model.node.gpu import Gpu, Process
from decaf_model.node.node import Node
from decaf_model.spec.fields import MAX_PROCESSES, PROCESS


class DeclareProcess(ChangeRequest):
    command = "process"
    params = PROCESS.fields

    def __init__(self, arguments: Tree) -> None:
        fields = {key: arguments[key] for key in PROCESS.keys if arguments.get(key) is not None}
        self.process = Process.of(fields) if "pid" in fields else None

    def apply(self, edit: Edit) -> None:
        """Add the process, in place of the one with its pid."""
        process = self.process
        assert process, "the pid is required"
        for index in edit.indexes:
            gpu = edit.draft.as_set(index)
            if process in gpu.processes:
                continue
            others = [other for other in gpu.processes if other.pid != process.pid]
            reason = refusal(edit.draft.node, gpu, others, process)
            if reason:
                raise DecafError(f"process: GPU {index} {reason}")
            _store(Edit(edit.draft, index), sorted([*others, process], key=attrgetter("pid")))

    def undo(self, edit: Edit) -> None:
        """Remove the process or, with no pid, every one."""
        for index in edit.indexes:
            others = []
            if self.process:
                running = edit.draft.gpu(index).processes
                others = [other for other in running if other.pid != self.process.pid]
            _store(Edit(edit.draft, index), others)


def _store(edit: Edit, processes: list[Process]) -> None:
    """Give one GPU these processes, with an override only if it does not inherit them."""
    edit.drop("processes")
    listed = [process.fields for process in processes]
    (inherited,) = edit.inherited("processes")
    if listed != (inherited or []):
        edit.put("processes", listed)


def refusal(node: Node, gpu: Gpu, others: list[Process], process: Process) -> str | None:
    """Return why the driver would refuse a process beside these others, if it would."""
    if len(others) >= MAX_PROCESSES:
        return f"has its limit of {MAX_PROCESSES} processes; remove one"
    mode = gpu.text("compute_mode") or "default"
    if process.is_compute and mode == "prohibited":
        return f"is in compute mode {mode}, and takes no process"
    is_taken = mode.startswith("exclusive") and any(other.is_compute for other in others)
    if process.is_compute and is_taken:
        return f"is in compute mode {mode}, and takes no second process"
    is_placed = (process.gpu_instance_id, process.compute_instance_id) != (None, None)
    needs_a_device = is_placed or gpu.is_enabled("mig.mode_current")
    if needs_a_device and not load.named_device(process, node.mig_devices(gpu)):
        return "has no such MIG device; `status` lists those that it has"
    free = free_bytes(node, gpu, others, process)
    if free is not None and process.memory_mib << 20 > free:
        return f"has {max(0, free) >> 20} MiB free there; ask for no more"
    return None


def free_bytes(node: Node, gpu: Gpu, others: list[Process], process: Process) -> int | None:
    """Return what the others leave of the GPU, or of the GPU instance in which it would run."""
    devices = node.mig_devices(gpu)
    device = load.named_device(process, devices)
    if not device:
        memory = load.memory(node.profile, gpu, others)
        return memory.get("memory.free_bytes", gpu.number("memory.free_bytes"))
    neighbours = []
    for other in others:
        other_device = load.device_of(other, devices) or device
        if other_device.gpu_instance_id == device.gpu_instance_id:
            neighbours.append(other)
    return (device.memory_mib << 20) - load.held_bytes(neighbours)


COMMANDS = (DeclareProcess,)
