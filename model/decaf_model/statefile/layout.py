"""The state file's records, and their encoding. cheader.py declares the same records in C.

A record only ever grows at its end: a new slot takes the next REVISION as its `since`. Every span
carries its stride, so a client that loaded an older library keeps reading a newer file. A newer
library reads an older file through OPTIONAL_SLOT. FORMAT changes only when that is impossible.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple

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
    "LOST": 1,
    "MISSING": 2,
    "HUNG": 4,
    "RESET_REQUIRED": 8,
    "STALL_MS": 16,
    "FAN_UNREADABLE": 32,
    "POWER_UNREADABLE": 64,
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
# The size and the Adler-32 of the records, the same of the JSON, and the revision.
SNAPSHOT = struct.Struct("<IIIIQ")
PAGE_SIZE = 4096
BUFFER_SIZE = 4 << 20
FILE_SIZE = PAGE_SIZE + 2 * BUFFER_SIZE

_FORMATS = {"int": "q", "float": "d", "span": "Q", "rate_counter": "24s"}
_RATE_COUNTER = struct.Struct("<ddq")  # base, rate, since
_EMPTY = {"int": ABSENT, "float": 0.0, "span": 0, "rate_counter": (0.0, 0.0, 0)}


class Slot(NamedTuple):
    path: str
    type: str
    since: int = 1


class RecordLayout:
    """The slots of one kind of record, in the order of their revisions."""

    def __init__(self, name: str, *slots: Slot) -> None:
        self.name = name
        self.slots = sorted(slots, key=attrgetter("since"))
        self.struct = struct.Struct("<" + "".join([_FORMATS[slot.type] for slot in self.slots]))
        self._empty = {slot.path: _EMPTY[slot.type] for slot in self.slots}
        self._rate_counters = [slot.path for slot in self.slots if slot.type == "rate_counter"]
        self._in_order = itemgetter(*self._empty)

    def pack(self, values: Tree) -> bytes:
        """Return the record of these values by path. Those without a slot are left out."""
        filled = {**self._empty, **values}
        for path in self._rate_counters:
            filled[path] = _RATE_COUNTER.pack(*filled[path])
        return self.struct.pack(*self._in_order(filled))

    def word(self, path: str) -> int:
        """Return where a slot starts, in words of 8 bytes."""
        return self._words[path]

    @functools.cached_property
    def _words(self) -> dict[str, int]:
        words, next_word = {}, 0
        for slot in self.slots:
            words[slot.path] = next_word
            next_word += 3 if slot.type == "rate_counter" else 1
        return words

    def unpack(self, data: bytes) -> Tree:
        """Return a record's values by path. Slots that an older writer did not have are empty."""
        size = self.struct.size
        if len(data) < size:
            data += self.pack({})[len(data) :]
        values = dict(zip(self._empty, self.struct.unpack(data[:size])))
        for path in self._rate_counters:
            values[path] = _RATE_COUNTER.unpack(values[path])
        return values

    def listed(self, buffer: bytes, span: int) -> list[Tree]:
        return [self.unpack(data) for data in _entries(buffer, span)]


def numbers(buffer: bytes, span: int) -> list[int]:
    return [int.from_bytes(data, "little") for data in _entries(buffer, span)]


def _entries(buffer: bytes, span: int) -> list[bytes]:
    data, stride = PackedList.at(buffer, span)
    return [data[start : start + stride] for start in range(0, len(data), stride or 1)]


def offset_of(span: int) -> int:
    return span & 0xFFFFFFFF


class PackedList(NamedTuple):
    """The bytes of a list, and the size of each entry."""

    data: bytes
    stride: int

    @classmethod
    def at(cls, buffer: bytes | memoryview, span: int) -> PackedList:
        offset, count, stride = offset_of(span), span >> 32 & 0xFFFF, span >> 48
        return cls(bytes(buffer[offset : offset + count * stride]), stride)

    @classmethod
    def numbers(cls, numbers: Sequence[int]) -> PackedList:
        return cls(struct.pack(f"<{len(numbers)}Q", *numbers), 8)

    @classmethod
    def records(cls, record: RecordLayout, rows: Iterable[Tree]) -> PackedList:
        return cls(b"".join(map(record.pack, rows)), record.struct.size)


class Heap:
    """Text and lists, each stored once. A span is their offset in the buffer, count and stride."""

    def __init__(self, data: bytearray, start: int) -> None:
        """`data` is the buffer so far, of which the heap is what follows `start`."""
        self.data, self._start = data, start
        self._offsets: dict[bytes, int] = {}
        self._spans: dict[Hashable, int] = {}

    def once(self, key: Hashable, store: Callable[[], int]) -> int:
        """Return the span that `store` gives, which is called only the first time for a key."""
        if key not in self._spans:
            self._spans[key] = store()
        return self._spans[key]

    def text(self, data: bytes) -> int:
        return self.share(PackedList(data, 1))

    def numbers(self, numbers: Sequence[int]) -> int:
        return self.share(PackedList.numbers(numbers))

    def records(self, record: RecordLayout, rows: Iterable[Tree]) -> int:
        return self.share(PackedList.records(record, rows))

    def share(self, packed: PackedList) -> int:
        """Return the span of these bytes, which are added only if the heap lacks them."""
        if packed.data not in self._offsets:
            offset = self.data.find(packed.data, self._start)  # An earlier publish may have put it.
            is_there = offset >= 0 and offset % 8 == 0
            self._offsets[packed.data] = offset if is_there else offset_of(self.add(packed))
        return span_of(self._offsets[packed.data], len(packed.data) // packed.stride, packed.stride)

    def add(self, packed: PackedList) -> int:
        """Append a list that is never shared, as the library may edit it or it changes often."""
        span = self.put(len(self.data), packed)
        self.data += bytes(-len(packed.data) % 8)
        return span

    def put(self, offset: int, packed: PackedList) -> int:
        self.data[offset : offset + len(packed.data)] = packed.data
        return span_of(offset, len(packed.data) // packed.stride, packed.stride)


def span_of(offset: int, count: int, stride: int) -> int:
    return offset | count << 32 | stride << 48


def _stored(table: Iterable[Field]) -> list[Slot]:
    return [Slot(field.path, field.kind.slot, field.since) for field in table if field.stored]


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


NODE = RecordLayout(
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
GPU = RecordLayout(
    "gpu",
    *_slots("int", "fault_id symptoms stall_ms reset_us"),
    *_slots(
        "int",
        "noise_key throttle_reasons pci_domain pci_bus pci_slot",
    ),
    *_slots("int", "root_complex numa_node touched uuid_key accounting_cleared_us"),
    *_slots("span", "cpus links accounted mig_profiles mig_instances mig_computes"),
    *_slots("rate_counter", "fault_ecc_errors fault_ecc_lifetime energy_mj replays"),
    *(Slot(f"{reason}_us", "rate_counter") for reason in enums.TIMED_THROTTLE_REASONS),
    *_stored(fields.DEVICE_ENTRY.fields),
    *sorted(_SETTINGS, key=_first_order),
    Slot("reset_result", "int", 2),
    Slot("reset_steps", "span", 2),
    *_slots("int", "setter_pid setter_uid setter_name setter_name_end", 3),
    Slot("awaits_switches", "int", 5),
)
LINK = RecordLayout(
    "link",
    *_slots("int", "active held_down peer_type peer_domain peer_bus peer_slot peer_device_id"),
    *_slots("span", "peer_bus_id"),
    *_slots("rate_counter", "errors injected_errors traffic_kib"),
)
EVENT = RecordLayout("event", *_slots("int", "sequence gpu type data"))
PROCESS = RecordLayout("process", *_stored(fields.PROCESS.fields))
MEMORY_CLOCK = RecordLayout("memory_clock", *_stored(fields.MEMORY_CLOCK.fields))
ACCOUNTED = RecordLayout(
    "accounted", *_slots("int", "pid start_us end_us most_mib sm_util mem_util")
)
MIG_PROFILE = RecordLayout(
    "mig_profile",
    *_slots("span", "name"),
    *_slots("int", "kind id slices size most starts memory_mib"),
    *_slots("int", "multiprocessors copy_engines decoders jpegs ofas"),
)
RESET_STEP = RecordLayout("reset_step", *_slots("int", "action link word value", 2))
RECORDS = (NODE, GPU, LINK, EVENT, PROCESS, MEMORY_CLOCK, ACCOUNTED, MIG_PROFILE, RESET_STEP)
REVISION = max(record.slots[-1].since for record in RECORDS)
