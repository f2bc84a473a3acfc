"""The command that puts a process on a GPU, and takes it off."""

from __future__ import annotations

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.changes.edit import Command, Edit
from decaf_model.node import load
from decaf_model.node.gpu import Gpu, Process
from decaf_model.node.node import Node
from decaf_model.spec.fields import MAX_PROCESSES, PROCESS


def _store(edit: Edit, processes: list[Process]) -> None:
    edit.drop("processes")
    if (given := [process.fields for process in processes]) != (
        edit.inherited("processes")[0] or []
    ):
        edit.put("processes", given)


def _add(edit: Edit, args: Tree) -> None:
    process = Process.of({key: args[key] for key in PROCESS.keys if args.get(key) is not None})
    for index, one in zip(edit.indexes, edit.each_gpu()):
        gpu = edit.draft.as_set(index)
        if process in (running := gpu.processes):
            continue
        others = [other for other in running if other.pid != process.pid]
        if reason := refusal(edit.draft.node, gpu, others, process):
            raise DecafError(f"process: GPU {index} {reason}")
        _store(one, sorted([*others, process], key=lambda each: each.pid))


def refusal(node: Node, gpu: Gpu, others: list[Process], process: Process) -> str | None:
    """Refuse what the driver would."""
    if len(others) >= MAX_PROCESSES:
        return f"has its limit of {MAX_PROCESSES} processes; remove one"
    mode = gpu.text("compute_mode") or "default"
    busy = any(other.is_compute for other in others) and mode.startswith("exclusive")
    if process.is_compute and (busy or mode == "prohibited"):
        return f"is in compute mode {mode}, and takes no {'second ' * busy}process"
    is_placed = (process.gpu_instance_id, process.compute_instance_id) != (None, None)
    needs_a_device = is_placed or gpu.is_enabled("mig.mode_current")
    if needs_a_device and not load.named_device(process, node.mig_devices(gpu)):
        return "has no such MIG device; `status` lists those that it has"
    free = free_bytes(node, gpu, others, process)
    if free is not None and process.memory_mib << 20 > free:
        return f"has {max(0, free) >> 20} MiB free there; ask for no more"
    return None


def free_bytes(node: Node, gpu: Gpu, others: list[Process], process: Process) -> int | None:
    """What the others leave of the GPU, or of the GPU instance in which it would run."""
    devices, path = node.mig_devices(gpu), "memory.free_bytes"
    if not (own := load.named_device(process, devices)):
        return load.memory(node.profile, gpu, others).get(path, gpu.number(path))
    beside = (
        other
        for other in others
        if (load.device_of(other, devices) or own).gpu_instance_id == own.gpu_instance_id
    )
    return (own.memory_mib << 20) - load.held_bytes(beside)


def _remove(edit: Edit, args: Tree) -> None:
    """With no pid, every process goes."""
    for one in edit.each_gpu():
        _store(one, [x for x in one.gpus()[0].processes if args.get("pid") not in (None, x.pid)])


COMMANDS = (Command("process", PROCESS.fields, _add, _remove),)
