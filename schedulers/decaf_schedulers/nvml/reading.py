"""Read one GPU. Any of these calls may block for as long as the GPU hangs."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import pynvml as nvml

from decaf_schedulers.nvml.conditions import Condition

RECOVERY_ACTION_FIELD = 230
NO_PEER = 0xFF
# Bits of the clocks event reasons.
THERMAL_SLOWDOWNS = 0x60
POWER_BRAKE = 0x80
FABRIC_NOT_SUPPORTED = 0
FABRIC_COMPLETED = 3
FABRIC_UNHEALTHY = 2


class DeviceInfo(NamedTuple):
    """A GPU, or a MIG slice of one. Sizes are in MiB, and None is a reading that it lacks."""

    uuid: str
    name: str
    memory: int | None
    memory_used: int | None
    bar1: int | None
    bar1_used: int | None


class GpuMetrics(NamedTuple):
    """What only a whole GPU has. None is a reading that it lacks."""

    power_mw: int | None = None
    power_limit_mw: int | None = None
    temperature: int | None = None
    cores_clock: int | None = None
    memory_clock: int | None = None
    max_link_generation: int | None = None
    max_link_width: int | None = None
    link_width: int | None = None
    display_mode: int | None = None
    persistence_mode: int | None = None
    gpu_utilization: int | None = None
    memory_utilization: int | None = None
    encoder_utilization: int | None = None
    decoder_utilization: int | None = None
    ecc_l1: int | None = None
    ecc_l2: int | None = None
    ecc_memory: int | None = None

    @property
    def link_is_narrowed(self) -> bool:
        if not self.link_width or not self.max_link_width:
            return False
        return self.link_width < self.max_link_width


class GpuReading(NamedTuple):
    device: DeviceInfo
    slices: tuple[DeviceInfo, ...] | None  # None unless MIG is on.
    bus_id: str
    metrics: GpuMetrics
    conditions: frozenset[Condition]


def _optional(getter: Callable[..., Any], *args: Any, default: Any = None) -> Any:
    """Call a getter, and return `default` if it fails. Raise only if the GPU is lost."""
    try:
        return getter(*args)
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return default


def _fails_with(code: int, function: Callable[..., Any], handle: Any) -> bool:
    try:
        function(handle)
    except nvml.NVMLError as error:
        return bool(error.value == code)
    return False


def _read_device(handle: Any) -> DeviceInfo:
    memory = _optional(nvml.nvmlDeviceGetMemoryInfo, handle)
    bar1 = _optional(nvml.nvmlDeviceGetBAR1MemoryInfo, handle)
    return DeviceInfo(
        uuid=nvml.nvmlDeviceGetUUID(handle),
        name=nvml.nvmlDeviceGetName(handle),
        memory=memory.total >> 20 if memory else None,
        memory_used=memory.used >> 20 if memory else None,
        bar1=bar1.bar1Total >> 20 if bar1 else None,
        bar1_used=bar1.bar1Used >> 20 if bar1 else None,
    )


def _read_slices(handle: Any) -> tuple[DeviceInfo, ...] | None:
    """Return the GPU's MIG devices, or None if MIG is off."""
    mig_is_on, _pending = _optional(nvml.nvmlDeviceGetMigMode, handle, default=(0, 0))
    if not mig_is_on:
        return None
    slices = []
    for index in range(_optional(nvml.nvmlDeviceGetMaxMigDeviceCount, handle, default=0)):
        mig_handle = _optional(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, index)
        if mig_handle:
            slices.append(_read_device(mig_handle))
    return tuple(slices)


def _read_metrics(handle: Any) -> GpuMetrics:
    utilization = _optional(nvml.nvmlDeviceGetUtilizationRates, handle)
    encoder, _period = _optional(nvml.nvmlDeviceGetEncoderUtilization, handle, default=(None, 0))
    decoder, _period = _optional(nvml.nvmlDeviceGetDecoderUtilization, handle, default=(None, 0))
    ecc = _optional(
        nvml.nvmlDeviceGetDetailedEccErrors,
        handle,
        nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
        nvml.NVML_VOLATILE_ECC,
    )
    return GpuMetrics(
        power_mw=_optional(nvml.nvmlDeviceGetPowerUsage, handle),
        power_limit_mw=_optional(nvml.nvmlDeviceGetPowerManagementLimit, handle),
        temperature=_optional(nvml.nvmlDeviceGetTemperature, handle, nvml.NVML_TEMPERATURE_GPU),
        cores_clock=_optional(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_GRAPHICS),
        memory_clock=_optional(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_MEM),
        max_link_generation=_optional(nvml.nvmlDeviceGetMaxPcieLinkGeneration, handle),
        max_link_width=_optional(nvml.nvmlDeviceGetMaxPcieLinkWidth, handle),
        link_width=_optional(nvml.nvmlDeviceGetCurrPcieLinkWidth, handle),
        display_mode=_optional(nvml.nvmlDeviceGetDisplayMode, handle),
        persistence_mode=_optional(nvml.nvmlDeviceGetPersistenceMode, handle),
        gpu_utilization=utilization.gpu if utilization else None,
        memory_utilization=utilization.memory if utilization else None,
        encoder_utilization=encoder,
        decoder_utilization=decoder,
        ecc_l1=ecc.l1Cache if ecc else None,
        ecc_l2=ecc.l2Cache if ecc else None,
        ecc_memory=ecc.deviceMemory if ecc else None,
    )


def _needs_recovery(handle: Any) -> bool:
    fields = _optional(nvml.nvmlDeviceGetFieldValues, handle, [RECOVERY_ACTION_FIELD])
    if not fields:
        return False
    (action,) = fields
    return bool(action.nvmlReturn == nvml.NVML_SUCCESS and action.value.uiVal)


def _has_uncorrected_ecc(handle: Any) -> bool:
    count = _optional(
        nvml.nvmlDeviceGetTotalEccErrors,
        handle,
        nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
        nvml.NVML_VOLATILE_ECC,
    )
    return bool(count)


def _exceeds_sram_threshold(handle: Any) -> bool:
    status = nvml.c_nvmlEccSramErrorStatus_v1_t()  # A getter that fails leaves it as zeros.
    _optional(nvml.nvmlDeviceGetSramEccErrorStatus, handle, ctypes.byref(status))
    return bool(status.bThresholdExceeded)


def _is_off_the_fabric(handle: Any) -> bool:
    fabric = nvml.c_nvmlGpuFabricInfo_v3_t()  # A getter that fails leaves it as zeros.
    _optional(nvml.nvmlDeviceGetGpuFabricInfoV, handle, ctypes.byref(fabric))
    if fabric.state not in (FABRIC_NOT_SUPPORTED, FABRIC_COMPLETED):
        return True
    return bool(fabric.status != nvml.NVML_SUCCESS or fabric.healthSummary == FABRIC_UNHEALTHY)


def _has_a_link_down(handle: Any) -> bool:
    """Return whether an NVLink that has a peer is inactive. One with none is just unused."""
    for link in range(nvml.NVML_NVLINK_MAX_LINKS):
        is_active = _optional(nvml.nvmlDeviceGetNvLinkState, handle, link)
        if is_active is None:
            break
        if not is_active:
            peer = _optional(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, handle, link)
            if peer not in (None, NO_PEER):
                return True
    return False


def _has_corrupted_inforom(handle: Any) -> bool:
    return _fails_with(nvml.NVML_ERROR_CORRUPTED_INFOROM, nvml.nvmlDeviceValidateInforom, handle)


def _has_unreadable_sensor(handle: Any) -> bool:
    getters = [nvml.nvmlDeviceGetFanSpeed, nvml.nvmlDeviceGetPowerUsage]
    return any(_fails_with(nvml.NVML_ERROR_UNKNOWN, getter, handle) for getter in getters)


def _read_conditions(handle: Any) -> frozenset[Condition]:
    rows = _optional(nvml.nvmlDeviceGetRemappedRows, handle, default=(0, 0, 0, 0))
    _corrected, _uncorrected, remap_pending, remap_failed = rows
    slowdowns = _optional(nvml.nvmlDeviceGetCurrentClocksEventReasons, handle, default=0)
    checks = {
        Condition.NEEDS_RECOVERY: _needs_recovery(handle),
        Condition.UNCORRECTED_ECC: _has_uncorrected_ecc(handle),
        Condition.BEYOND_REPAIR: remap_failed or _exceeds_sram_threshold(handle),
        Condition.REMAP_PENDING: remap_pending,
        Condition.OVERHEATED: slowdowns & THERMAL_SLOWDOWNS,
        Condition.NVLINK_DOWN: _has_a_link_down(handle),
        Condition.OFF_THE_FABRIC: _is_off_the_fabric(handle),
        Condition.POWER_BRAKE: slowdowns & POWER_BRAKE,
        Condition.CORRUPTED_INFOROM: _has_corrupted_inforom(handle),
        Condition.UNREADABLE_SENSOR: _has_unreadable_sensor(handle),
    }
    return frozenset(condition for condition, holds in checks.items() if holds)


def read(handle: Any) -> GpuReading:
    """Read all that the schedulers need of a GPU. Raise NVMLError if it is lost."""
    bus_id = nvml.nvmlDeviceGetPciInfo(handle).busId
    conditions = _read_conditions(handle)
    device = _read_device(handle)
    slices = _read_slices(handle)
    metrics = _read_metrics(handle)
    if metrics.link_is_narrowed:
        conditions |= {Condition.PCIE_DEGRADED}
    return GpuReading(device, slices, bus_id, metrics, conditions)
