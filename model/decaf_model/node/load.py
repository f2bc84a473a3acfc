"""What processes do to a GPU: the memory that they take, and where they run under MIG."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from decaf_model.node.gpu import Gpu, Process
from decaf_model.node.profile import Profile
from decaf_model.spec import mig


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


def named_device(process: Process, devices: Sequence[mig.Device]) -> mig.Device | None:
    """The first that has the ids which the process names, if it names any."""
    for device in devices:
        is_in_it = process.gpu_instance_id in (None, device.gpu_instance_id)
        if is_in_it and process.compute_instance_id in (None, device.compute_instance_id):
            return device
    return None


def device_of(process: Process, devices: Sequence[mig.Device]) -> mig.Device | None:
    """Under MIG a process runs on the device that it names, or else on the first."""
    return named_device(process, devices) or next(iter(devices), None)
