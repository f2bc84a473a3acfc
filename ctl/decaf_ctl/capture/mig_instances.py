"""Work out a GPU's MIG instances from the MIG devices of its capture, which names no profiles."""

from __future__ import annotations

from typing import NamedTuple

from decaf_ctl.capture.element import Element
from decaf_ctl.capture.gpu_values import GpuValues, nested
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.spec import mig
from decaf_model.spec.mig import MigProfile

IDLE_BYTES = 64 << 20  # A slice that uses more has a process.


class _CapturedInstance(NamedTuple):
    id: int | None
    profile: MigProfile
    compute_slices: list[int]  # Of each compute instance.
    first_device: Element  # It shows the memory, which all of the instance's devices share.


def add_instances(gpu: GpuValues) -> None:
    """Add `mig.gpu_instances` and what their memory shows, if the capture has MIG devices."""
    devices_by_id: dict[int | None, list[Element]] = {}
    for device in gpu.element.all("mig_devices/mig_device")[: mig.COMPUTE_SLICES]:
        devices_by_id.setdefault(gpu.integer(device, "gpu_instance_id"), []).append(device)
    if not devices_by_id:
        return
    profiles = mig.profiles_of(nested(gpu.values))
    try:
        if not profiles:
            raise DecafError("no MIG profiles are known for this card")
        instances = [
            _identify(gpu, profiles, instance_id, devices)
            for instance_id, devices in devices_by_id.items()
        ]
        entries = _entries(profiles, instances)
    except DecafError as error:
        problem = f"cannot keep its MIG instances: {error.cause.partition(';')[0]}"
        raise DecafError(f"{problem}; capture the node without them", gpu.source) from None
    gpu.warn("mig.gpu_instances: a capture names no profiles; chose them by memory and SMs")
    gpu.values["mig.gpu_instances"] = entries
    _add_bar1(gpu, instances)
    _add_idle_memory(gpu, instances)


def _identify(
    gpu: GpuValues, profiles: list[MigProfile], instance_id: int | None, devices: list[Element]
) -> _CapturedInstance:
    """Choose the profile that is nearest in memory, then in copy engines, SMs and OFAs."""
    shared = "device_attributes/shared"
    sm_counts = [gpu.integer(device, f"{shared}/multiprocessor_count") or 0 for device in devices]
    memory_mib = gpu.integer(devices[0], "fb_memory_usage/total") or 0
    copy_engines = gpu.integer(devices[0], f"{shared}/copy_engine_count") or 0
    ofas = gpu.integer(devices[0], f"{shared}/ofa_count") or 0

    def engine_distance(profile: MigProfile) -> tuple[int, int, int]:
        return (
            abs(profile.copy_engines - copy_engines),
            abs(profile.multiprocessors - sum(sm_counts)),
            abs(profile.ofas - ofas),
        )

    nearest_in_memory = min(profiles, key=lambda profile: abs(profile.memory_mib - memory_mib))
    same_size = [profile for profile in profiles if profile.size == nearest_in_memory.size]
    best = min(same_size, key=engine_distance)
    compute_slices = [_nearest_compute_size(best, sm_count) for sm_count in sm_counts]
    return _CapturedInstance(instance_id, best, compute_slices, devices[0])


def _nearest_compute_size(profile: MigProfile, sm_count: int) -> int:
    sms_per_slice = profile.multiprocessors / profile.slices
    return min(mig.COMPUTE_STARTS, key=lambda slices: abs(slices * sms_per_slice - sm_count))


def _entries(profiles: list[MigProfile], instances: list[_CapturedInstance]) -> list[Tree]:
    """Return `gpu_instances`, with starts that keep the capture's ids if all of them can.

    Raise if the instances do not fit on the GPU in any way.
    """
    entries = []
    for instance in instances:
        entry: Tree = {"profile": instance.profile.name}
        if instance.compute_slices != [instance.profile.slices]:
            entry["compute_instances"] = [f"{slices}c" for slices in instance.compute_slices]
        entries.append(entry)
    starts = [_start_with_its_id(instance) for instance in instances]
    if None not in starts:
        placed = [{**entry, "start": start} for entry, start in zip(entries, starts)]
        if _fits(profiles, placed):
            return placed
    mig.arrange(profiles, entries)
    return entries


def _start_with_its_id(instance: _CapturedInstance) -> int | None:
    """Return the memory slice at which an instance gets the id that it has in the capture."""
    for start in instance.profile.starts:
        if mig.instance_id(instance.profile, start) == instance.id:
            return start
    return None


def _fits(profiles: list[MigProfile], entries: list[Tree]) -> bool:
    try:
        mig.arrange(profiles, entries)
    except DecafError:
        return False
    return True


def _add_bar1(gpu: GpuValues, instances: list[_CapturedInstance]) -> None:
    """Add the BAR1 that instances share, scaled up from the largest one's part."""
    largest = max(instances, key=lambda instance: instance.profile.size)
    bar1_mib = gpu.integer(largest.first_device, "bar1_memory_usage/total")
    if bar1_mib:
        total_bytes = (bar1_mib << 20) * mig.MEMORY_SLICES // largest.profile.size
        gpu.add("mig.bar1_bytes", str(total_bytes))


def _add_idle_memory(gpu: GpuValues, instances: list[_CapturedInstance]) -> None:
    """Add the bytes that an idle slice uses, if one value fits every idle instance.

    Idle instances use memory in step with their slices, and it is printed rounded up to MiB.
    """
    lower_bounds = []
    upper_bounds = []
    for instance in instances:
        slices = instance.profile.slices
        used_mib = gpu.integer(instance.first_device, "fb_memory_usage/used") or 0
        if used_mib << 20 <= IDLE_BYTES * slices:
            lower_bounds.append(((used_mib - 1) << 20) // slices)
            upper_bounds.append((used_mib << 20) // slices)
    lower = max(lower_bounds, default=0)
    upper = min(upper_bounds, default=0)
    if 0 <= lower < upper:
        gpu.values["mig.idle_bytes_per_slice"] = (lower + upper) // 2
