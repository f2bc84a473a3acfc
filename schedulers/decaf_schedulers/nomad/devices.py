"""The GPUs as Nomad's fingerprint and statistics have them."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import NamedTuple

from decaf_model.base.tree import Tree
from decaf_schedulers.nvml.monitor import NodeState
from decaf_schedulers.nvml.reading import DeviceInfo, GpuMetrics, GpuReading

VENDOR = "nvidia"
KIND = "gpu"
# MB/s a lane, by generation, as HashiCorp's plugin counts it, so that constraints carry over.
LANE_BANDWIDTH = {3: 1024, 4: 2048, 5: 3072, 6: 4096}
MODE_NAMES = {None: "N/A", 0: "Disabled", 1: "Enabled"}


class NomadDevice(NamedTuple):
    """What Nomad can give to a task: a GPU, or one of its MIG slices."""

    info: DeviceInfo
    gpu: GpuReading
    unhealthy_reason: str


def by_product(state: NodeState, ignored: Collection[str]) -> dict[str, list[NomadDevice]]:
    """Group the devices by product name. Under MIG each slice is a device, and its GPU is not."""
    groups: dict[str, list[NomadDevice]] = {}
    for gpu in state.gpus:
        reading = gpu.reading
        if reading is None or reading.device.uuid in ignored:
            continue
        infos = (reading.device,) if reading.slices is None else reading.slices
        for info in infos:
            if info.uuid not in ignored:
                device = NomadDevice(info, reading, gpu.unhealthy_reason)
                groups.setdefault(info.name, []).append(device)
    return groups


def _watts(milliwatts: int | None) -> int | None:
    return None if milliwatts is None else milliwatts // 1000


def _pci_bandwidth(metrics: GpuMetrics) -> int | None:
    if metrics.max_link_generation not in LANE_BANDWIDTH:
        return None
    return LANE_BANDWIDTH[metrics.max_link_generation] * (metrics.max_link_width or 0)


def _attributes(device: NomadDevice, driver_version: str | None) -> Tree:
    """Return what a job's constraints can name. A number that the GPU lacks is left out."""
    metrics = device.gpu.metrics
    numbers = [
        ("memory", device.info.memory, "MiB"),
        ("power", _watts(metrics.power_limit_mw), "W"),
        ("bar1", device.gpu.device.bar1, "MiB"),
        ("cores_clock", metrics.cores_clock, "MHz"),
        ("memory_clock", metrics.memory_clock, "MHz"),
        ("pci_bandwidth", _pci_bandwidth(metrics), "MB/s"),
    ]
    attributes: Tree = {}
    for name, number, unit in numbers:
        if number is not None:
            attributes[name] = {"number": number, "unit": unit}
    attributes["driver_version"] = {"text": driver_version or "N/A"}
    attributes["display_state"] = {"text": MODE_NAMES[metrics.display_mode]}
    attributes["persistence_mode"] = {"text": MODE_NAMES[metrics.persistence_mode]}
    return attributes


def _device_fingerprint(device: NomadDevice) -> Tree:
    return {
        "id": device.info.uuid,
        "healthy": not device.unhealthy_reason,
        "trouble": device.unhealthy_reason,
        "locality": {"value": device.gpu.bus_id},
    }


def fingerprint(state: NodeState, ignored: Collection[str]) -> list[Tree]:
    """Return the groups of a Fingerprint message. Each has its first device's attributes."""
    groups = []
    for name, devices in by_product(state, ignored).items():
        group: Tree = {"vendor": VENDOR, "kind": KIND, "name": name}
        group["attributes"] = _attributes(devices[0], state.driver_version)
        group["devices"] = [_device_fingerprint(device) for device in devices]
        groups.append(group)
    return groups


def _statistic(unit: str, about: str, value: int | None, total: int | None = None) -> Tree:
    statistic: Tree = {"unit": unit, "about": about}
    if value is None:
        statistic["text"] = {"value": "N/A"}
        return statistic
    statistic["number"] = {"value": value}
    if total:
        statistic["of"] = {"value": total}
    return statistic


def _device_statistics(device: NomadDevice) -> Tree:
    """Return a device's statistics, which are all N/A if its GPU is unhealthy.

    A slice has its GPU's error counts, and no load of its own.
    """
    info = device.info
    errors = device.gpu.metrics
    load = device.gpu.metrics if device.gpu.slices is None else GpuMetrics()
    if device.unhealthy_reason:
        info = info._replace(memory_used=None, bar1_used=None)
        errors = load = GpuMetrics()
    memory = _statistic("MiB", "Memory used, of the total", info.memory_used, info.memory)
    busy = "Share of the last sample period in which it was busy"
    values = {
        "Power usage": _statistic(
            "W", "Power drawn, of the limit", _watts(load.power_mw), _watts(load.power_limit_mw)
        ),
        "GPU utilization": _statistic("%", busy, load.gpu_utilization),
        "Memory utilization": _statistic("%", busy, load.memory_utilization),
        "Encoder utilization": _statistic("%", busy, load.encoder_utilization),
        "Decoder utilization": _statistic("%", busy, load.decoder_utilization),
        "Temperature": _statistic("C", "The GPU's temperature", load.temperature),
        "Memory state": memory,
        "BAR1 buffer state": _statistic(
            "MiB", "BAR1 used, of the total", info.bar1_used, info.bar1
        ),
        "ECC L1 errors": _statistic("#", "Corrected errors", errors.ecc_l1),
        "ECC L2 errors": _statistic("#", "Corrected errors", errors.ecc_l2),
        "ECC memory errors": _statistic("#", "Corrected errors", errors.ecc_memory),
    }
    return {"summary": memory, "all": {"values": values}, "time": {"seconds": int(time.time())}}


def statistics(state: NodeState, ignored: Collection[str]) -> list[Tree]:
    """Return the groups of a Statistics message."""
    groups = []
    for name, devices in by_product(state, ignored).items():
        by_uuid = {device.info.uuid: _device_statistics(device) for device in devices}
        groups.append({"vendor": VENDOR, "kind": KIND, "name": name, "devices": by_uuid})
    return groups
