"""Work out one GPU's record: its fields, what follows from them, and its events."""

from __future__ import annotations

import functools
import zlib
from typing import Any

from decaf_model.base.kinds import NOT_AVAILABLE
from decaf_model.base.schema import Block, List
from decaf_model.base.tree import Tree, get
from decaf_model.changes import settings
from decaf_model.faults.symptoms import on_adapters
from decaf_model.spec import enums, fields, mig, nvlink, overrides, pcie
from decaf_model.statefile import derived, history, layout, load, partitions
from decaf_model.statefile.history import History

ECC_ERRORS_A_SECOND = 10
_RECORD_OF = {fields.PROCESS: layout.PROCESS, fields.MEMORY_CLOCK: layout.MEMORY_CLOCK}


@functools.cache
def _index_of(block: Block) -> tuple[Tree, dict[str, Tree]]:
    """The kinds of the stored fields, and their encoded defaults by top-level block."""
    stored = [field for field in block.fields if field.stored]
    defaults: dict[str, Tree] = {}
    for field in (field for field in stored if field.default is not None):
        top = field.path.partition(".")[0] if "." in field.path else ""
        defaults.setdefault(top, {})[field.path] = field.kind.encode(field.default)
    return {field.path: field.kind for field in stored}, defaults


class Rows:
    def __init__(self, node: Tree, past: History, heap: layout.Heap, device_ids: Tree) -> None:
        self.node, self.profile, self.past, self.heap = node, node["profile"], past, heap
        self.device_ids = device_ids

    def of(self, index: int) -> Tree:
        device = overrides.effective(self.profile, self.node["overrides"], index)
        if device.get("architecture") in enums.BEFORE_AMPERE:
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
            x.keys() & {"errors", "injected_errors", "held_down"} or any(x["traffic_kib"])
            for x in links
        )
        packed = layout.Own.records(layout.LINK, links)
        row["links"] = packed if counting else self.heap.share(packed)
        symptoms = device.get("symptoms", {})
        row["symptoms"] = sum(bit for x, bit in layout.SYMPTOMS.items() if x.lower() in symptoms)
        row["stall_ms"] = symptoms.get("stall_ms", 0)
        row.update(self._placement(values["pci.bus_id"]))
        row.update(self._over_time(index, device, values, row.get("set.power.enforced_limit_mw")))
        self._raise_events(index, row)
        return row

    def _encode(self, block: Block, values: Tree, blocks: Tree) -> Tree:
        row, (stored, defaults) = {}, _index_of(block)
        for top, own in defaults.items():
            if not top or top in blocks:
                row.update(own)
        for path, value in values.items():
            if value == NOT_AVAILABLE:
                row.pop(path, None)
            elif value is not None and path in stored:
                row[path] = self._value(stored[path], value)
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
            "replays": values.get("symptoms.replay_rate", 0),
            "energy_mj": derived.mean_power_draw(values, cap),
        }
        for reason in enums.TIMED_THROTTLE_REASONS:
            active = values.get(f"clocks_throttle_reasons.{reason}") is True
            rates[f"{reason}_us"] = 1_000_000 * active
        row: Tree = {name: self.past.accrual(f"{index}/{name}", r) for name, r in rates.items()}
        for key in on_adapters(self.profile, self.node["overrides"], index):
            self.past.accrual(key, 1)
        row["fault_id"] = self.past.fault(index, device.get("failure", {}))
        return row

    def _raise_events(self, index: int, row: Tree) -> None:
        def watch(event: int, *prefixes: str, rising: bool = False) -> None:
            total = [max(0, row.get(path, 0)) for path in fields.paths_under(prefixes)]
            self.past.watch(index, event, total, rising=rising)

        for event, counters in history.ECC_WATCHES.items():
            watch(event, *counters, rising=True)
        self.past.watch_action(index, row.get("recovery_action", 0))
        watch(history.PSTATE, "performance_state")
        watch(
            history.CLOCK, "clocks.graphics_current", "clocks.sm_current", "clocks.memory_current"
        )

    def _links(self, index: int, device: Tree) -> list[Tree]:
        wiring, injected = self.profile.get("nvlink", {}), device.get("nvlink_error", {})
        defaults = wiring.get("defaults", {})
        kib = defaults.get("duty_cycle", 0) * wiring.get("bandwidth_per_link_mbps", 0) * 1e6 / 1024
        rows, down = [], get(device, "symptoms.links_down", ())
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
            row["active"] = active and number not in down
            if active and number in down:
                row["held_down"] = True
            row["peer_type"] = enums.LINK_PEER.encode(link.get("remote_device_type", "unknown"))
            if address := link.get("remote_pci_bus_id"):
                switch = nvlink.SWITCH_DEVICE_IDS.get(wiring.get("version"), 0)
                device_id = self.device_ids.get(address, switch)
                row["peer_device_id"] = device_id if isinstance(device_id, int) else 0
                row["peer_bus_id"] = self.heap.text(address.encode())
                row["peer_domain"], row["peer_bus"], row["peer_slot"] = _address(address)
            rows.append(row)
        return rows


def _address(bus_id: str) -> tuple[int, int, int]:
    return int(bus_id[:4], 16), int(bus_id[5:7], 16), int(bus_id[8:10], 16)
