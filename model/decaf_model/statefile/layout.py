"""The state file's records, and their encoding. cheader.py declares the same records in C.

A record only ever grows at its end: a new slot takes the next REVISION as its `since`. Every span
carries its stride, so a client that loaded an older library keeps reading a newer file. A newer
library reads an older file through OPTIONAL_SLOT. FORMAT changes only when that is impossible.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from decaf_model.base.schema import Field
from decaf_model.base.tree import Tree
from decaf_model.spec import enums, fields

MAGIC = b"DECAFGPU"
FORMAT = 1
ABSENT = -(2**63)
IMPLIED = ABSENT + 1  # An implied field that is not given.
# The bits of a GPU's `touched`: what the library has changed since the model published.
TOUCHED = {"SETTINGS": 1, "MIG": 2, "COUNTERS": 4, "RESET": 8, "VOLATILE": 16, "AGGREGATE": 32}
# The bits of a GPU's `symptoms`: what a named fault does to calls.
SYMPTOMS = {
    name: 1 << bit
    for bit, name in enumerate(
        (
            "LOST",
            "MISSING",
            "HUNG",
            "RESET_REQUIRED",
            "STALL_MS",
            "FAN_UNREADABLE",
            "POWER_UNREADABLE",
        )
    )
}
# No event, and of a type that no set can ask for. It follows a run of events in one MIG instance.
# From the low end its data has 8 bits of compute instance, 8 of GPU instance, and the run's length.
INSTANCE_MARK, NO_COMPUTE_INSTANCE = 1 << 16, 0xFF
# An event that only system event sets get. Its data is 1 if the GPU was bound, and 0 if unbound.
BINDING = 1 << 17
# What a step of a reset does to a word of a GPU or of its link. See reset_steps.py.
RESET_ACTIONS = {"PUT": 1, "IF_PENDING": 2, "COPY": 3, "ADD_ERRORS": 4, "RESTART": 5, "EMPTY": 6}

# The file: one page that starts with HEADER, then two buffers. The generation's low bit says which
# buffer is live. A buffer is SNAPSHOT, the NODE record, the heap, and then JSON for writers.
HEADER = struct.Struct("<8sIII")  # magic, format, generation, retired
GENERATION_AT, RETIRED_AT = 12, 16
SNAPSHOT = struct.Struct(
    "<IIIIQ"
)  # size and Adler-32 of the records, the same of the JSON, revision
PAGE_SIZE = 4096
BUFFER_SIZE = 4 << 20
FILE_SIZE = PAGE_SIZE + 2 * BUFFER_SIZE

_FORMATS = {"int": "q", "float": "d", "span": "Q", "accrual": "ddq"}
_EMPTY: dict[str, tuple[float, ...]] = {
    "int": (ABSENT,),
    "float": (0.0,),
    "span": (0,),
    "accrual": (0.0, 0.0, 0),
}


class Slot(NamedTuple):
    path: str
    type: str
    since: int = 1


class Record:
    def __init__(self, name: str, *slots: Slot) -> None:
        self.name = name
        self.slots = sorted(slots, key=itemgetter(2))
        self.struct = struct.Struct("<" + "".join(_FORMATS[slot[1]] for slot in self.slots))
        self._empty: list[Any] = []
        self._places: dict[str, tuple[int, int]] = {}
        for path, slot_type, _ in self.slots:
            self._places[path] = len(self._empty), len(_EMPTY[slot_type])
            self._empty += _EMPTY[slot_type]

    def pack(self, values: Tree) -> bytes:
        flat = list(self._empty)
        for path, value in values.items():
            if path in self._places:
                place, width = self._places[path]
                flat[place if width == 1 else slice(place, place + width)] = value
        return self.struct.pack(*flat)

    def word(self, path: str) -> int:
        """Where a slot starts, in words of 8 bytes."""
        return self._places[path][0]

    def unpack(self, data: bytes) -> Tree:
        """Slots that an older writer did not have are empty."""
        size = self.struct.size
        if len(data) < size:
            data += self.pack({})[len(data) :]
        flat = iter(self.struct.unpack(data[:size]))
        return {
            path: [next(flat) for _ in range(3)] if slot_type == "accrual" else next(flat)
            for path, slot_type, _ in self.slots
        }

    def listed(self, buffer: bytes, span: int) -> list[Tree]:
        return [self.unpack(data) for data in _entries(buffer, span)]


def numbers(buffer: bytes, span: int) -> list[int]:
    return [int.from_bytes(data, "little") for data in _entries(buffer, span)]


def _entries(buffer: bytes, span: int) -> list[bytes]:
    data, stride = Own.at(buffer, span)
    return [data[start : start + stride] for start in range(0, len(data), stride or 1)]


def offset_of(span: int) -> int:
    return span & 0xFFFFFFFF


class Own(NamedTuple):
    """A list that the library may edit, or that changes at each publish, so it is never shared."""

    data: bytes
    stride: int

    @classmethod
    def at(cls, buffer: bytes | memoryview, span: int) -> Own:
        offset, count, stride = offset_of(span), span >> 32 & 0xFFFF, span >> 48
        return cls(bytes(buffer[offset : offset + count * stride]), stride)

    @classmethod
    def numbers(cls, numbers: Sequence[int]) -> Own:
        return cls(struct.pack(f"<{len(numbers)}Q", *numbers), 8)

    @classmethod
    def records(cls, record: Record, rows: Iterable[Tree]) -> Own:
        return cls(b"".join(map(record.pack, rows)), record.struct.size)


class Heap:
    """Text and lists, each stored once. A span is their offset in the buffer, count and stride."""

    def __init__(self, data: bytearray, start: int) -> None:
        """`data` is the buffer so far, of which the heap is what follows `start`."""
        self.data, self._start = data, start
        self._offsets: dict[bytes, int] = {}

    def text(self, data: bytes) -> int:
        return self.share(Own(data, 1))

    def numbers(self, numbers: Sequence[int]) -> int:
        return self.share(Own.numbers(numbers))

    def records(self, record: Record, rows: Iterable[Tree]) -> int:
        return self.share(Own.records(record, rows))

    def share(self, own: Own) -> int:
        if own.data not in self._offsets:
            found = self.data.find(own.data, self._start)  # An earlier publish may have stored it.
            is_there = found >= 0 and found % 8 == 0
            self._offsets[own.data] = found if is_there else offset_of(self.add(own))
        return span_of(self._offsets[own.data], len(own.data) // own.stride, own.stride)

    def add(self, own: Own) -> int:
        span = self.put(len(self.data), own)
        self.data += bytes(-len(own.data) % 8)
        return span

    def put(self, offset: int, own: Own) -> int:
        self.data[offset : offset + len(own.data)] = own.data
        return span_of(offset, len(own.data) // own.stride, own.stride)


def span_of(offset: int, count: int, stride: int) -> int:
    return offset | count << 32 | stride << 48


def _stored(table: Iterable[Field]) -> list[Slot]:
    return [Slot._make((x.path, x.kind.slot, x.since)) for x in table if x.stored]


def _slots(slot_type: str, names: str, since: int = 1) -> list[Slot]:
    return [Slot(name, slot_type, since) for name in names.split()]


# The order of the second slots that the first revision had. Later ones follow the field table.
_FIRST_SETTINGS = (
    " persistence_mode compute_mode draining accounting.mode clocks.graphics_app clocks.memory_app"
    " clocks.graphics_locked_min clocks.graphics_locked_max clocks.memory_locked_min"
    " clocks.memory_locked_max clocks.graphics_offset clocks.memory_offset clocks.auto_boost"
    " clocks.auto_boost_default clocks.app_restricted clocks.auto_boost_restricted"
    " conf_compute.ready conf_compute.attacker_advantage conf_compute.unprotected_kib"
    " dram_encryption.mode_current dram_encryption.mode_pending ecc.mode_current ecc.mode_pending"
    " fan.manual fan.target_speed_percent gpm.streaming gpu_operation_mode.current"
    " gpu_operation_mode.pending mig.mode_current mig.mode_pending nvlink_settings.bandwidth_mode"
    " nvlink_settings.low_power_threshold nvlink_settings.counter0_control"
    " nvlink_settings.counter1_control power.enforced_limit_mw power.module.enforced_limit_mw"
    " power.mizer_mode power.adaptive_tgp power.smoothing power.workload_profiles.requested"
    " thermal.target_temperature_c "
)
_SETTINGS = [Slot(f"set.{field.path}", "int", field.settable) for field in fields.SETTABLE]


def _first_order(slot: Slot) -> int:
    return _FIRST_SETTINGS.find(f" {slot.path.removeprefix('set.')} ")


NODE = Record(
    "node",
    *_slots("int", "touched"),
    *_slots("span", "gpus events driver_version nvml_version"),
    *_slots(
        "int", "loaded follow_dev origin origin_wall_us cuda_version last_event last_dropped_event"
    ),
    *_slots("int", "nvlink_version nvlink_speed c2c_enabled init_result"),
    Slot("tell_of_init", "int", 3),
    Slot("installed_nvml_version", "span", 3),
)
HEAP_AT = SNAPSHOT.size + NODE.struct.size
GPU = Record(
    "gpu",
    *_slots("int", "fault_id symptoms stall_ms reset_us"),
    *_slots(
        "int",
        "noise_key throttle_reasons pci_domain pci_bus pci_slot",
    ),
    *_slots("int", "root_complex numa_node touched uuid_key accounting_cleared_us"),
    *_slots("span", "cpus links accounted mig_profiles mig_instances mig_computes"),
    *_slots("accrual", "fault_ecc_errors fault_ecc_lifetime energy_mj replays"),
    *(Slot(f"{reason}_us", "accrual") for reason in enums.TIMED_THROTTLE_REASONS),
    *_stored(fields.DEVICE_ENTRY.fields),
    *sorted(_SETTINGS, key=_first_order),
    Slot("reset_result", "int", 2),
    Slot("reset_steps", "span", 2),
    *_slots("int", "setter_pid setter_uid setter_name setter_name_end", 3),
    Slot("awaits_switches", "int", 5),
)
LINK = Record(
    "link",
    *_slots("int", "active held_down peer_type peer_domain peer_bus peer_slot peer_device_id"),
    *_slots("span", "peer_bus_id"),
    *_slots("accrual", "errors injected_errors traffic_kib"),
)
EVENT = Record("event", *_slots("int", "sequence gpu type data"))
PROCESS = Record("process", *_stored(fields.PROCESS.fields))
MEMORY_CLOCK = Record("memory_clock", *_stored(fields.MEMORY_CLOCK.fields))
ACCOUNTED = Record("accounted", *_slots("int", "pid start_us end_us most_mib sm_util mem_util"))
MIG_PROFILE = Record(
    "mig_profile",
    *_slots("span", "name"),
    *_slots("int", "kind id slices size most starts memory_mib"),
    *_slots("int", "multiprocessors copy_engines decoders jpegs ofas"),
)
RESET_STEP = Record("reset_step", *_slots("int", "action link word value", 2))
RECORDS = (NODE, GPU, LINK, EVENT, PROCESS, MEMORY_CLOCK, ACCOUNTED, MIG_PROFILE, RESET_STEP)
REVISION = max(record.slots[-1].since for record in RECORDS)
