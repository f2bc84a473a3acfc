"""The GPUs as Nomad's fingerprint and statistics have them."""

from __future__ import annotations

import time
from collections.abc import Collection

from decaf_model.base.tree import Tree
from decaf_schedulers.nvml.monitor import Gpu, State
from decaf_schedulers.nvml.reading import Device, Reading

VENDOR, KIND = "nvidia", "gpu"
# MB/s a lane, by generation, as HashiCorp's plugin counts it, so that constraints carry over.
LANE_BANDWIDTH = {3: 1024, 4: 2048, 5: 3072, 6: 4096}
MODES = {0: "Disabled", 1: "Enabled"}
Member = tuple[Gpu, Reading, Device]


def groups_of(state: State, ignored: Collection[str]) -> dict[str, list[Member]]:
    """By product. Under MIG each slice is a device, and its GPU is not."""
    groups: dict[str, list[Member]] = {}
    for gpu in state.gpus:
        if (reading := gpu.reading) and reading.device.uuid not in ignored:
            for device in (reading.device,) if reading.slices is None else reading.slices:
                if device.uuid not in ignored:
                    groups.setdefault(device.name, []).append((gpu, reading, device))
    return groups


def _watts(milliwatts: int | None) -> int | None:
    return None if milliwatts is None else milliwatts // 1000


def _attributes(state: State, reading: Reading, device: Device) -> Tree:
    values = reading.values
    lane = LANE_BANDWIDTH.get(values["link_generation"] or 0)
    numbers = {
        "memory": (device.memory, "MiB"),
        "power": (_watts(values["power_limit_mw"]), "W"),
        "bar1": (reading.device.bar1, "MiB"),
        "cores_clock": (values["cores_clock"], "MHz"),
        "memory_clock": (values["memory_clock"], "MHz"),
        "pci_bandwidth": (lane and lane * (values["link_width"] or 0), "MB/s"),
    }
    texts = {
        "driver_version": state.driver_version or "N/A",
        "display_state": "N/A" if values["display"] is None else MODES[values["display"]],
        "persistence_mode": "N/A"
        if values["persistence"] is None
        else MODES[values["persistence"]],
    }
    return {
        **{key: {"number": x, "unit": unit} for key, (x, unit) in numbers.items() if x is not None},
        **{key: {"text": text} for key, text in texts.items()},
    }


def fingerprint(state: State, ignored: Collection[str]) -> list[Tree]:
    return [
        {
            "vendor": VENDOR,
            "kind": KIND,
            "name": name,
            "attributes": _attributes(state, *members[0][1:]),
            "devices": [
                {
                    "id": device.uuid,
                    "healthy": not gpu.trouble,
                    "trouble": gpu.trouble,
                    "locality": {"value": reading.bus_id},
                }
                for gpu, reading, device in members
            ],
        }
        for name, members in groups_of(state, ignored).items()
    ]


def _statistic(unit: str, about: str, value: int | None, of: int | None = None) -> Tree:
    shown = {"text": {"value": "N/A"}} if value is None else {"number": {"value": value}}
    return {
        **shown,
        **({"of": {"value": of}} if value is not None and of else {}),
        "unit": unit,
        "about": about,
    }


def _device_statistics(gpu: Gpu, reading: Reading, device: Device) -> Tree:
    """A slice has its GPU's error counts, and no load of its own. A GPU in trouble has nothing."""
    own = {} if gpu.trouble or reading.slices is not None else reading.values
    whole, used = (
        ({}, (None, None))
        if gpu.trouble
        else (reading.values, (device.memory_used, device.bar1_used))
    )
    memory = _statistic("MiB", "Memory used, of the total", used[0], device.memory)
    power = _watts(own.get("power_mw")), _watts(own.get("power_limit_mw"))
    busy = "Share of the last sample period in which it was busy"
    statistics = {
        "Power usage": _statistic("W", "Power drawn, of the limit", *power),
        "GPU utilization": _statistic("%", busy, own.get("gpu_busy")),
        "Memory utilization": _statistic("%", busy, own.get("memory_busy")),
        "Encoder utilization": _statistic("%", busy, own.get("encoder_busy")),
        "Decoder utilization": _statistic("%", busy, own.get("decoder_busy")),
        "Temperature": _statistic("C", "The GPU's temperature", own.get("temperature")),
        "Memory state": memory,
        "BAR1 buffer state": _statistic("MiB", "BAR1 used, of the total", used[1], device.bar1),
        "ECC L1 errors": _statistic("#", "Corrected errors", whole.get("ecc_l1")),
        "ECC L2 errors": _statistic("#", "Corrected errors", whole.get("ecc_l2")),
        "ECC memory errors": _statistic("#", "Corrected errors", whole.get("ecc_memory")),
    }
    return {"summary": memory, "all": {"values": statistics}, "time": {"seconds": int(time.time())}}


def statistics(state: State, ignored: Collection[str]) -> list[Tree]:
    return [
        {
            "vendor": VENDOR,
            "kind": KIND,
            "name": name,
            "devices": {member[2].uuid: _device_statistics(*member) for member in members},
        }
        for name, members in groups_of(state, ignored).items()
    ]
