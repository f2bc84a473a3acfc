"""What processes do to a GPU: their memory, their load, and where they run under MIG."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from decaf_model.base.tree import Tree
from decaf_model.node.gpu import Gpu, Process
from decaf_model.node.profile import Profile
from decaf_model.spec import mig

# At full load a GPU draws this share of its default limit, and is this far below its slowdown.
FULL_DRAW, FULL_MARGIN_C = 0.95, 15


def held_bytes(processes: Iterable[Process]) -> int:
    return sum(process.memory_mib for process in processes) << 20


def memory(profile: Profile, gpu: Gpu, processes: Sequence[Process]) -> dict[str, int]:
    """Used and free memory. A profile's `used_bytes` already counts the profile's own processes."""
    used, free = (gpu.count(f"memory.{key}_bytes") for key in ("used", "free"))
    if used is None or free is None:
        return {}
    counted = min(used, held_bytes(profile.gpus[gpu.index].processes))
    more = min(free, held_bytes(processes) - counted)
    return {"memory.used_bytes": used + more, "memory.free_bytes": free - more} if more else {}


def working(idle: Gpu, jobs: Sequence[Tree]) -> Gpu:
    """The GPU under these processes. Its readings rise in step with their summed utilisation."""
    busy, memory_busy = (min(100, sum(job[key] for job in jobs)) for key in ("sm_util", "mem_util"))
    if not busy:
        return idle
    milliwatts = int((idle.number("power.default_limit_mw") or 0) * FULL_DRAW)
    celsius = (idle.number("thermal.slowdown_threshold_c") or 0) - FULL_MARGIN_C
    at_full_load = {
        "power.current_draw_mw": milliwatts,
        "dynamic_metrics.power.base_mw": milliwatts,
        "thermal.temperature_gpu_c": celsius,
        "thermal.temperature_memory_c": celsius,
        "dynamic_metrics.temperature.base_c": celsius,
    }
    shown: Tree = {
        path: least + max(0, most - least) * busy // 100
        for path, most in at_full_load.items()
        if (least := idle.number(path)) is not None
    }
    module, draw = idle.number("power.module.draw_mw"), idle.number("power.current_draw_mw")
    if module is not None and draw is not None:
        shown["power.module.draw_mw"] = module + shown["power.current_draw_mw"] - draw
    at_any_load = {
        "utilization.gpu": busy,
        "utilization.memory": memory_busy,
        "clocks_throttle_reasons.gpu_idle": False,
        **{f"clocks.{x}_current": idle.number(f"clocks.{x}_max") for x in ("graphics", "sm")},
        "clocks.memory_current": idle.number("clocks.memory_max"),
    }
    shown.update(
        (path, value)
        for path, value in at_any_load.items()
        if value is not None and idle.count(path) is not None
    )
    if idle.text("performance_state"):
        shown["performance_state"] = "P0"
    return idle.showing({**shown, "dynamic_metrics.utilization": None})


def named_device(process: Process, devices: Sequence[mig.MigDevice]) -> mig.MigDevice | None:
    """The first that has the ids which the process names, if it names any."""
    for device in devices:
        is_in_it = process.gpu_instance_id in (None, device.gpu_instance_id)
        if is_in_it and process.compute_instance_id in (None, device.compute_instance_id):
            return device
    return None


def device_of(process: Process, devices: Sequence[mig.MigDevice]) -> mig.MigDevice | None:
    """Under MIG a process runs on the device that it names, or else on the first."""
    return named_device(process, devices) or next(iter(devices), None)
