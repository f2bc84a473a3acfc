"""Read one GPU. Any of these calls may block for as long as the GPU hangs."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import pynvml as nvml

from decaf_schedulers.nvml.conditions import Condition

RECOVERY_ACTION, NO_PEER, THERMAL_SLOWDOWNS, POWER_BRAKE = 230, 0xFF, 0x60, 0x80
FABRIC_NOT_SUPPORTED, FABRIC_COMPLETED, FABRIC_UNHEALTHY = 0, 3, 2


class Device(NamedTuple):
    """A GPU, or a MIG slice of one. Sizes are in MiB, and None is a reading that it lacks."""

    uuid: str
    name: str
    memory: int | None
    memory_used: int | None
    bar1: int | None
    bar1_used: int | None


class Reading(NamedTuple):
    """`slices` is None unless MIG is on. `values` has the rest, by name."""

    device: Device
    slices: tuple[Device, ...] | None
    bus_id: str
    values: dict[str, int | None]
    conditions: frozenset[Condition]


def ask(getter: str, *args: Any) -> Any:
    """None if the GPU has no such reading just now. That it is lost is raised."""
    try:
        return getattr(nvml, f"nvmlDeviceGet{getter}")(*args)
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None


def _fails_with(error: int, call: str, handle: Any) -> bool:
    try:
        getattr(nvml, f"nvmlDevice{call}")(handle)
    except nvml.NVMLError as found:
        return bool(found.value == error)
    return False


def _device(handle: Any) -> Device:
    memory, bar1 = ask("MemoryInfo", handle), ask("BAR1MemoryInfo", handle)
    sizes = (memory, "total"), (memory, "used"), (bar1, "bar1Total"), (bar1, "bar1Used")
    mib = [getattr(block, key) >> 20 if block else None for block, key in sizes]
    return Device(nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle), *mib)


def _slices(handle: Any) -> tuple[Device, ...] | None:
    if not (ask("MigMode", handle) or [0])[0]:
        return None
    places = range(ask("MaxMigDeviceCount", handle) or 0)
    return tuple(
        map(_device, filter(None, (ask("MigDeviceHandleByIndex", handle, n) for n in places)))
    )


def _values(handle: Any) -> dict[str, int | None]:
    busy = ask("UtilizationRates", handle)
    ecc = ask(
        "DetailedEccErrors", handle, nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_VOLATILE_ECC
    )
    return {
        "power_mw": ask("PowerUsage", handle),
        "power_limit_mw": ask("PowerManagementLimit", handle),
        "temperature": ask("Temperature", handle, nvml.NVML_TEMPERATURE_GPU),
        "cores_clock": ask("ClockInfo", handle, nvml.NVML_CLOCK_GRAPHICS),
        "memory_clock": ask("ClockInfo", handle, nvml.NVML_CLOCK_MEM),
        "link_generation": ask("MaxPcieLinkGeneration", handle),
        "link_width": ask("MaxPcieLinkWidth", handle),
        "current_width": ask("CurrPcieLinkWidth", handle),
        "display": ask("DisplayMode", handle),
        "persistence": ask("PersistenceMode", handle),
        "gpu_busy": busy and busy.gpu,
        "memory_busy": busy and busy.memory,
        "encoder_busy": (ask("EncoderUtilization", handle) or [None])[0],
        "decoder_busy": (ask("DecoderUtilization", handle) or [None])[0],
        "ecc_l1": ecc and ecc.l1Cache,
        "ecc_l2": ecc and ecc.l2Cache,
        "ecc_memory": ecc and ecc.deviceMemory,
    }


def _filled(getter: str, handle: Any, record: Any) -> Any:
    """These getters fill a record that starts as zeros, which is what one that fails leaves."""
    ask(getter, handle, ctypes.byref(record))
    return record


def _has_a_link_down(handle: Any) -> bool:
    """A link that leads nowhere is just unused."""
    for link in range(nvml.NVML_NVLINK_MAX_LINKS):
        if (state := ask("NvLinkState", handle, link)) is None:
            break
        if not state and ask("NvLinkRemoteDeviceType", handle, link) not in (None, NO_PEER):
            return True
    return False


def _conditions(handle: Any) -> Iterator[Condition]:
    (action,) = ask("FieldValues", handle, [RECOVERY_ACTION]) or [None]
    _, _, pending, failed = ask("RemappedRows", handle) or (0, 0, 0, 0)
    sram = _filled("SramEccErrorStatus", handle, nvml.c_nvmlEccSramErrorStatus_v1_t())
    fabric = _filled("GpuFabricInfoV", handle, nvml.c_nvmlGpuFabricInfo_v3_t())
    uncorrected = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
    slowdowns = ask("CurrentClocksEventReasons", handle) or 0
    sensors = ("GetFanSpeed", "GetPowerUsage")
    found = {
        Condition.NEEDS_RECOVERY: action and not action.nvmlReturn and action.value.uiVal,
        Condition.UNCORRECTED_ECC: ask("TotalEccErrors", handle, *uncorrected),
        Condition.BEYOND_REPAIR: failed or sram.bThresholdExceeded,
        Condition.REMAP_PENDING: pending,
        Condition.OVERHEATED: slowdowns & THERMAL_SLOWDOWNS,
        Condition.NVLINK_DOWN: _has_a_link_down(handle),
        Condition.OFF_THE_FABRIC: fabric.state not in (FABRIC_NOT_SUPPORTED, FABRIC_COMPLETED)
        or fabric.status
        or fabric.healthSummary == FABRIC_UNHEALTHY,
        Condition.POWER_BRAKE: slowdowns & POWER_BRAKE,
        Condition.CORRUPTED_INFOROM: _fails_with(
            nvml.NVML_ERROR_CORRUPTED_INFOROM, "ValidateInforom", handle
        ),
        Condition.UNREADABLE_SENSOR: any(
            _fails_with(nvml.NVML_ERROR_UNKNOWN, x, handle) for x in sensors
        ),
    }
    return (condition for condition, holds in found.items() if holds)


def read(handle: Any) -> Reading:
    bus_id = nvml.nvmlDeviceGetPciInfo(handle).busId
    conditions = frozenset(_conditions(handle))
    return Reading(_device(handle), _slices(handle), bus_id, _values(handle), conditions)
