"""Work out one GPU's record: its fields, what follows from them, and its events."""

from __future__ import annotations

import functools
import zlib
from typing import Any

from decaf_model.base.kinds import NOT_AVAILABLE
from decaf_model.base.schema import Block, List
from decaf_model.base.tree import Tree, get
from decaf_model.node import derived, load
from decaf_model.node.gpu import Gpu
from decaf_model.node.health import GpuHealth
from decaf_model.node.node import Node
from decaf_model.spec import enums, fields, mig, pcie
from decaf_model.statefile import layout, partitions, recorder
from decaf_model.statefile.recorder import GpuRecorder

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
    defaults.setdefault("", {}).update({x.path: layout.IMPLIED for x in stored if x.implied})
    return {field.path: field.kind for field in stored}, defaults


class Row:
    """`slots` are the GPU's, less its `links`. `unset` has the settable ones without settings."""

    def __init__(self, node: Node, index: int, past: GpuRecorder, heap: layout.Heap) -> None:
        self._node, self._profile, self._past, self._heap = node, node.profile, past, heap
        self.health = health = node.health(index)
        gpu = health.gpu.showing({"remapped_rows": None} if health.gpu.is_before_ampere else {})
        values = self._values(gpu)
        self.slots = slots = self._encode(fields.DEVICE_ENTRY, values, gpu.fields)
        own = node.settings_of(index).values
        self.unset = {x.path: slots.get(x.path, layout.ABSENT) for x in fields.SETTABLE}
        for path, value in own.items():
            slots[path] = slots[f"set.{path}"] = value
        if profiles := gpu.mig_profiles:
            slots.update(partitions.encode(heap, profiles, node.mig_layout(gpu)))
        accounted = past.accounted(gpu.processes, enabled=slots.get("accounting.mode") == 1)
        slots["accounted"] = heap.records(layout.ACCOUNTED, accounted)
        slots["accounting_cleared_us"] = past.before.accounting_cleared_us
        slots["uuid_key"] = mig.key_of(gpu.uuid)
        seed = f"{values.get('dynamic_metrics.seed', 0)}/{node.name}/{index}"
        slots["noise_key"] = zlib.crc32(seed.encode())
        if gpu.has("clocks_throttle_reasons"):
            slots["throttle_reasons"] = derived.throttle_mask(gpu.fields)
        symptoms = health.symptoms
        if index in node.driver_state.detached or not health.is_listed:
            symptoms = symptoms._replace(lost=True, missing=True)
        bits = (bit for name, bit in layout.SYMPTOMS.items() if getattr(symptoms, name.lower()))
        slots.update(symptoms=sum(bits), stall_ms=symptoms.stall_ms)
        slots["awaits_switches"] = bool(node.profile.switches) and not self._is_registered(index)
        self.links = self._links(health)
        slots.update(self._placement(gpu.bus_id))
        slots.update(self._over_time(health, values, own.get("power.enforced_limit_mw")))
        self._raise_events()

    def _is_registered(self, index: int) -> bool:
        node = self._node
        has_manager = node.driver.fabric_ready and not node.symptoms.no_fabric_manager
        return has_manager and node.driver_state.is_registered(index)

    def _values(self, gpu: Gpu) -> Tree:
        values = derived.leaves(gpu.fields, self._node.driver_version)
        follows_manager = gpu.has("fabric") and values.get("fabric.state", "auto") == "auto"
        if follows_manager and not self._is_registered(gpu.index):
            values["fabric.state"] = "in_progress"
        for average in derived.stale_averages(self._profile.gpus[gpu.index], gpu):
            del values[average]
        processes, devices = gpu.processes, self._node.mig_devices(gpu)
        values["processes"] = [
            {
                **process.fields,
                "gpu_instance_id": device and device.gpu_instance_id,
                "compute_instance_id": device and device.compute_instance_id,
            }
            for process in processes
            for device in [load.device_of(process, devices)]
        ]
        return {**values, **load.memory(self._profile, gpu, processes)}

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
        if type(value) is int:
            return value
        if not isinstance(kind, List):
            encoded = kind.encode(value)
            return self._heap.text(encoded) if isinstance(encoded, bytes) else encoded
        if isinstance(kind.entry, Block):
            rows = [self._encode(kind.entry, entry, entry) for entry in value]
            return self._heap.records(_RECORD_OF[kind.entry], rows)
        return self._heap.numbers(value)

    def _placement(self, bus_id: str) -> Tree:
        root = self._profile.root_of(bus_id)
        mask = pcie.cpu_mask(root.cpus)
        words = [mask >> bit & 2**64 - 1 for bit in range(0, mask.bit_length(), 64)]
        return {
            "root_complex": root.number,
            "numa_node": root.numa_node,
            "cpus": self._heap.numbers(words),
            **dict(zip(("pci_domain", "pci_bus", "pci_slot"), _address(bus_id))),
        }

    def _over_time(self, health: GpuHealth, values: Tree, cap: int | None) -> Tree:
        failing = bool(health.failure and health.failure.is_of_memory)
        rates = {
            "fault_ecc_errors": ECC_ERRORS_A_SECOND * failing,
            "fault_ecc_lifetime": ECC_ERRORS_A_SECOND * failing,
            "replays": health.symptoms.replays_a_second,
            "energy_mj": derived.mean_power_draw(values, cap),
        }
        for reason in enums.TIMED_THROTTLE_REASONS:
            active = values.get(f"clocks_throttle_reasons.{reason}") is True
            rates[f"{reason}_us"] = 1_000_000 * active
        row: Tree = {name: self._past.accrual(name, rate) for name, rate in rates.items()}
        for entry in health.faults:
            if entry.fault.affects == "infiniband":
                self._past.accrual(entry.age_key(self._profile, health.gpu.index), 1)
        return {**row, "fault_id": self._past.failure_id(self._node, health.failure)}

    def _raise_events(self) -> None:
        for event, counters in recorder.ECC_WATCHES.items():
            self._past.watch(event, levels(self.slots, counters), rising=True)
        self._past.watch_binding(
            is_detached=self.health.gpu.index in self._node.driver_state.detached
        )
        by_way_of = [enums.RECOVERY_ACTION.codes[action] for action in self.health.passed_actions]
        self._past.watch_action(self.slots.get("recovery_action", 0), by_way_of)
        self._past.watch(recorder.PSTATE, levels(self.slots, ("performance_state",)))
        clocks = ("clocks.graphics_current", "clocks.sm_current", "clocks.memory_current")
        self._past.watch(recorder.CLOCK, levels(self.slots, clocks))

    def _links(self, health: GpuHealth) -> list[Tree]:
        wiring, injected = (
            self._profile.document.get("nvlink", {}),
            health.gpu.value("nvlink_error"),
        )
        duty, error_rate, seed = (
            get(wiring, f"defaults.{key}", 0)
            for key in ("duty_cycle", "error_rate", "counter_seed")
        )
        kib = duty * wiring.get("bandwidth_per_link_mbps", 0) * 1e6 / 1024
        rate, chosen = get(injected, "rate", 0), get(injected, "links")
        index = health.gpu.index
        rows, peers = [], functools.cache(self._peer)
        for number, link in enumerate(self._profile.links(index)):
            injected_rate = rate * (not chosen or number in chosen)
            injected_rate += health.link_errors_a_second(number)
            rates = {"errors": error_rate, "injected_errors": injected_rate, "traffic_kib": kib}
            row: Tree = {
                name: self._past.accrual(f"{number}/{name}", each)
                for name, each in rates.items()
                if each and link.is_active
            }
            base, *climb = row.get("traffic_kib", recorder.STOPPED)
            row["traffic_kib"] = (base + seed, *climb)
            row["active"] = link.is_active and not health.is_link_down(number)
            if link.is_active and health.is_link_down(number):
                row["held_down"] = True
            row["peer_type"] = enums.LINK_PEER.encode(link.peer_type)
            rows.append({**row, **peers(link.peer_bus_id)} if link.peer_bus_id else row)
        return rows

    def _peer(self, bus_id: str) -> Tree:
        device_id: int | None = self._profile.switch_device_id
        if (index := self._profile.index_by_bus_id.get(bus_id)) is not None:
            device_id = self._node.overridden(index).number("pci.device_id")
        return {
            "peer_device_id": device_id or 0,
            "peer_bus_id": self._heap.text(bus_id.encode()),
            **dict(zip(("peer_domain", "peer_bus", "peer_slot"), _address(bus_id))),
        }


def levels(slots: Tree, prefixes: tuple[str, ...]) -> list[int]:
    return [max(0, slots.get(path, 0)) for path in fields.paths_under(prefixes)]


def _address(bus_id: str) -> tuple[int, int, int]:
    return int(bus_id[:4], 16), int(bus_id[5:7], 16), int(bus_id[8:10], 16)
