"""Compile a resolved profile and its overrides into the records that the library reads."""

from __future__ import annotations

import zlib
from typing import Any

from decaf_model import enums, fields, mig, nvlink, overrides, pcie, settings
from decaf_model.kinds import NOT_AVAILABLE
from decaf_model.schema import Block, List
from decaf_model.state import derived, history, layout, load, partitions
from decaf_model.state.history import History
from decaf_model.tree import Tree, get

ECC_ERRORS_A_SECOND = 10
NVSWITCH_DEVICE_IDS = {3: 0x1AF110DE, 4: 0x22A310DE}
# NVML numbers the generations 1.0, 2.0, 2.2, 3.0, 3.1, 4.0, 5.0, 6.0 from 1.
NVLINK_VERSIONS = {1: 1, 2: 2, 3: 4, 4: 6, 5: 7, 6: 8}
_RECORD_OF = {fields.PROCESS: layout.PROCESS, fields.MEMORY_CLOCK: layout.MEMORY_CLOCK}
_BEFORE_AMPERE = list(enums.ARCHITECTURE.codes)[:5]


def compile_node(node: Tree, past: History) -> bytes:
    """`node` is what store.py keeps: its name, profile, overrides and flags."""
    return _Compiler(node, past).run()


class _Compiler:
    def __init__(self, node: Tree, past: History) -> None:
        self.node, self.profile, self.past = node, node["profile"], past
        self.heap = layout.Heap()
        indexes = range(len(self.profile["devices"]))
        self.devices = [overrides.effective(self.profile, node["overrides"], n) for n in indexes]
        self.device_ids = {d["pci"]["bus_id"]: d["pci"].get("device_id") for d in self.devices}

    def run(self) -> bytes:
        system, links = self.profile["system"], self.profile.get("nvlink", {})
        gpus = [self._gpu(index, device) for index, device in enumerate(self.devices)]
        node = {
            "gpus": self.heap.records(layout.GPU, gpus),
            "events": self.heap.records(layout.EVENT, self.past.events),
            "driver_version": self.heap.text(system["driver_version"].encode()),
            "nvml_version": self.heap.text(system["nvml_version"].encode()),
            "cuda_version": system["cuda_version_major"] * 1000 + system["cuda_version_minor"] * 10,
            "loaded": self.node["loaded"],
            "follow_dev": self.node["follow_dev"],
            "origin": self.past.origin,
            "origin_wall_us": self.past.origin_wall_us,
            "last_event": self.past.last_id,
            "last_dropped_event": self.past.last_dropped,
            "nvlink_version": NVLINK_VERSIONS.get(links.get("version"), layout.ABSENT),
            "nvlink_speed": links.get("bandwidth_per_link_mbps", layout.ABSENT),
            "c2c_enabled": links.get("c2c_enabled") or layout.ABSENT,
        }
        return layout.NODE.pack(node) + self.heap.data

    def _gpu(self, index: int, device: Tree) -> Tree:
        if device.get("architecture") in _BEFORE_AMPERE:
            device.pop("remapped_rows", None)
        values = derived.leaves(device, self.profile["system"]["driver_version"])
        follows_manager = "fabric" in device and values.get("fabric.state", "auto") == "auto"
        if follows_manager and not self.node.get("fabric_ready", True):
            values["fabric.state"] = "in_progress"
        instances = settings.mig_layout(self.node, device)
        processes = load.placed(device.get("processes") or [], mig.devices(device, instances))
        values["processes"] = processes
        values.update(load.memory(device, self.profile))
        row = self._encode(fields.DEVICE_ENTRY, values, device)
        for path, value in settings.of(self.node, index).get("set", {}).items():
            row[path] = row[f"set.{path}"] = value
        if profiles := mig.profiles_of(device):
            row.update(partitions.encode(self.heap, profiles, instances))
        row.update(self._accounting(index, processes, enabled=row.get("accounting.mode") == 1))
        row["uuid_key"] = mig.key_of(device)
        seed = f"{values.get('dynamic_metrics.seed', 0)}/{self.node['name']}/{index}"
        row["noise_key"] = zlib.crc32(seed.encode())
        row["pci_domain"], row["pci_bus"], row["pci_slot"] = _address(values["pci.bus_id"])
        if "clocks_throttle_reasons" in device:
            row["throttle_reasons"] = derived.throttle_mask(device)
        links = self._links(index, device)
        counting = any(
            x.keys() & {"errors", "injected_errors"} or any(x["traffic_kib"]) for x in links
        )
        row["links"] = self.heap.records(layout.LINK, links, shared=not counting)
        row.update(self._placement(values["pci.bus_id"]))
        row.update(self._over_time(index, device, values, row.get("set.power.enforced_limit_mw")))
        self._raise_events(index, row)
        return row

    def _encode(self, block: Block, values: Tree, blocks: Tree) -> Tree:
        row = {}
        for field in block.fields:
            value = values.get(field.path)
            if value is None and field.default is not None:
                top, nested, _ = field.path.partition(".")
                value = field.default if not nested or top in blocks else None
            if field.stored and value is not None and value != NOT_AVAILABLE:
                row[field.path] = self._value(field.kind, value)
        return row

    def _value(self, kind: Any, value: Any) -> Any:
        if not isinstance(kind, List):
            encoded = kind.encode(value)
            return self.heap.text(encoded) if isinstance(encoded, bytes) else encoded
        if isinstance(kind.entry, Block):
            rows = [self._encode(kind.entry, entry, entry) for entry in value]
            return self.heap.records(_RECORD_OF[kind.entry], rows)
        return self.heap.numbers(value)

    def _placement(self, address: str) -> Tree:
        roots = enumerate(self.profile["pcie_topology"]["root_complexes"])
        number, root = next((number, root) for number, root in roots if address in root["devices"])
        mask = pcie.cpu_mask(root["cpu_affinity"])
        words = [mask >> bit & 2**64 - 1 for bit in range(0, mask.bit_length(), 64)]
        return {
            "root_complex": number,
            "numa_node": root["numa_node"],
            "cpus": self.heap.numbers(words),
        }

    def _accounting(self, index: int, processes: list[Tree], *, enabled: bool) -> Tree:
        key = f"{index}/accounting_cleared"
        self.past.keep(key, cleared := self.past.recall(key) or 0)
        rows = load.accounted(self.past, index, processes, enabled=enabled)
        records = self.heap.records(layout.ACCOUNTED, rows)
        return {"accounted": records, "accounting_cleared_us": cleared}

    def _over_time(self, index: int, device: Tree, values: Tree, cap: int | None) -> Tree:
        failing = values.get("failure.mode") == "ecc_uncorrectable"
        rates = {
            "fault_ecc_errors": ECC_ERRORS_A_SECOND * failing,
            "fault_ecc_lifetime": ECC_ERRORS_A_SECOND * failing,
            "energy_mj": derived.mean_power_draw(values, cap),
        }
        for reason in enums.TIMED_THROTTLE_REASONS:
            active = values.get(f"clocks_throttle_reasons.{reason}") is True
            rates[f"{reason}_us"] = 1_000_000 * active
        row: Tree = {name: self.past.accrual(f"{index}/{name}", r) for name, r in rates.items()}
        row["fault_id"] = self.past.fault(index, device.get("failure", {}))
        return row

    def _raise_events(self, index: int, row: Tree) -> None:
        def watch(event: int, *prefixes: str, rising: bool = False) -> None:
            total = [max(0, row.get(path, 0)) for path in fields.paths_under(prefixes)]
            self.past.watch(index, event, total, rising=rising)

        for event, counters in history.ECC_WATCHES.items():
            watch(event, *counters, rising=True)
        watch(history.PSTATE, "performance_state")
        watch(
            history.CLOCK, "clocks.graphics_current", "clocks.sm_current", "clocks.memory_current"
        )

    def _links(self, index: int, device: Tree) -> list[Tree]:
        wiring, injected = self.profile.get("nvlink", {}), device.get("nvlink_error", {})
        defaults = wiring.get("defaults", {})
        kib = defaults.get("duty_cycle", 0) * wiring.get("bandwidth_per_link_mbps", 0) * 1e6 / 1024
        rows = []
        for number, link in enumerate(nvlink.links_of(self.profile, index)):
            active = link["state"] == "active"
            chosen = number in (injected.get("links") or [number])
            rates = {
                "errors": defaults.get("error_rate", 0),
                "injected_errors": injected.get("rate", 0) * chosen,
                "traffic_kib": kib,
            }
            row: Tree = {
                name: self.past.accrual(f"{index}/{number}/{name}", rate)
                for name, rate in rates.items()
                if rate and active
            }
            base, *climb = row.get("traffic_kib", (0.0, 0.0, 0))
            row["traffic_kib"] = (base + get(defaults, "counter_seed", 0), *climb)
            row["active"] = active
            row["peer_type"] = enums.LINK_PEER.encode(link.get("remote_device_type", "unknown"))
            if address := link.get("remote_pci_bus_id"):
                switch = NVSWITCH_DEVICE_IDS.get(wiring.get("version"), 0)
                device_id = self.device_ids.get(address, switch)
                row["peer_device_id"] = device_id if isinstance(device_id, int) else 0
                row["peer_bus_id"] = self.heap.text(address.encode())
                row["peer_domain"], row["peer_bus"], row["peer_slot"] = _address(address)
            rows.append(row)
        return rows


def _address(bus_id: str) -> tuple[int, int, int]:
    return int(bus_id[:4], 16), int(bus_id[5:7], 16), int(bus_id[8:10], 16)
