"""The command that puts a process on a GPU, and takes it off."""

from __future__ import annotations

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get
from decaf_model.changes import settings
from decaf_model.changes.edit import Command, Edit
from decaf_model.spec.fields import MAX_PROCESSES, PROCESS
from decaf_model.statefile import load

KEYS = [field.path for field in PROCESS.fields]


def _store(edit: Edit, processes: list[Tree]) -> None:
    edit.drop("processes")
    if processes != (edit.beneath("processes")[0] or []):
        edit.put("processes", processes)


def _add(edit: Edit, args: Tree) -> None:
    process = {key: args[key] for key in KEYS if args.get(key) is not None}
    for one in edit.each_gpu() or [edit]:
        (device,) = one.gpus()
        running = device.get("processes") or []
        if process in running:
            continue
        others = [other for other in running if other["pid"] != process["pid"]]
        try:
            _admit(one, {**device, "processes": others}, process)
        except DecafError as error:
            raise DecafError(f"process: GPU {device['index']} {error.cause}") from None
        _store(one, sorted([*others, process], key=lambda each: each["pid"]))


def _admit(edit: Edit, device: Tree, process: Tree) -> None:
    """Refuse what the driver would. `device` has the other processes."""
    node, others = edit.node, device["processes"]
    if len(others) >= MAX_PROCESSES:
        raise DecafError(f"has its limit of {MAX_PROCESSES} processes; remove one")
    mode = settings.shown(node, device["index"]).get("compute_mode", device.get("compute_mode"))
    busy = any(other.get("type") != "G" for other in others) and str(mode).startswith("exclusive")
    if process.get("type") != "G" and (busy or mode == "prohibited"):
        raise DecafError(f"is in compute mode {mode}, and takes no {'second ' * busy}process")
    free = load.memory(device, edit.profile).get(
        "memory.free_bytes", get(device, "memory.free_bytes")
    )
    ids = {key: process[key] for key in KEYS if key.endswith("_id") and key in process}
    if ids or settings.mig_enabled(node, device):
        parts = settings.mig_devices(node, device)
        part = next((x for x in parts if ids.items() <= x.items()), None)
        if not part:
            raise DecafError("has no such MIG device; `status` lists those that it has")
        number = part["gpu_instance_id"]
        beside = [x for x in load.placed(others, parts) if x["gpu_instance_id"] == number]
        free = (part["memory_mib"] << 20) - load.held_bytes({"processes": beside})
    if isinstance(free, int) and process.get("used_memory_mib", 0) << 20 > free:
        raise DecafError(f"has {max(0, free) >> 20} MiB free there; ask for no more")


def _remove(edit: Edit, args: Tree) -> None:
    """With no pid, every process goes."""
    for one in edit.each_gpu() or [edit]:
        running = one.gpus()[0].get("processes") or []
        _store(one, [x for x in running if args.get("pid") not in (None, x["pid"])])


COMMANDS = (Command("process", PROCESS.fields, _add, _remove),)
