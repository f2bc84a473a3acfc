"""What processes do to a GPU: the memory that they take, and their accounting records."""

from __future__ import annotations

import time

from decaf_model.base.tree import Tree, get
from decaf_model.statefile.history import History

MOST_FINISHED = 256


def held_bytes(device: Tree) -> int:
    return sum((x.get("used_memory_mib") or 0) << 20 for x in device.get("processes") or ())


def memory(device: Tree, profile: Tree) -> Tree:
    """Used and free memory. A profile's `used_bytes` already counts the profile's own processes."""
    own = profile["devices"][device["index"]]
    in_profile = own if "processes" in own else profile["device_defaults"]
    used, free = (get(device, f"memory.{key}_bytes", 0) for key in ("used", "free"))
    if not (isinstance(used, int) and isinstance(free, int)):
        return {}
    more = min(free, held_bytes(device) - min(used, held_bytes(in_profile)))
    return {"memory.used_bytes": used + more, "memory.free_bytes": free - more} if more else {}


def placed(processes: list[Tree], mig_devices: list[Tree]) -> list[Tree]:
    """Under MIG a process runs on the device that it names, or else on the first."""
    keys = ("gpu_instance_id", "compute_instance_id")
    rows = []
    for process in processes:
        named = (x for x in mig_devices if all(process.get(k) in (None, x[k]) for k in keys))
        device = next(named, mig_devices[0] if mig_devices else {})
        rows.append({**process, **{key: device.get(key) for key in keys}})
    return rows


def accounted(past: History, index: int, processes: list[Tree], *, enabled: bool) -> list[Tree]:
    """A record for each running process, and for those that ended while accounting was on."""
    now, key = time.time_ns() // 1000, f"{index}/accounted"
    running = {process["pid"]: process for process in processes}
    before: list[Tree] = past.recall(key) or []
    rows = [
        {**row, "end_us": row["end_us"] or now}
        for row in before
        if row["pid"] not in running and enabled
    ][-MOST_FINISHED:]
    earlier = {row["pid"]: row for row in before if not row["end_us"]}
    for pid, process in running.items():
        row = earlier.get(pid, {"pid": pid, "start_us": now, "end_us": 0, "most_mib": 0})
        rows.append(
            {
                **row,
                "most_mib": max(row["most_mib"], process.get("used_memory_mib") or 0),
                **{name: process.get(name) or 0 for name in ("sm_util", "mem_util")},
            }
        )
    past.keep(key, rows)
    return rows
