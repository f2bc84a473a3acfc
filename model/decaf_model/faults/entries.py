"""Read overrides.yaml, with its `faults` and `damage`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.durations import DURATION, INSTANT, LENGTH, parse_duration
from decaf_model.base.errors import Warn, ignore, nearest, quote
from decaf_model.base.kinds import BOOL, I64, Enum, Int, Kind, Reader, Text
from decaf_model.base.schema import Block, Field, List, Map, each
from decaf_model.base.tree import Tree, flatten
from decaf_model.faults import catalogue
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.fault import (
    ALL,
    BARE_XID,
    ENTRY_KEYS,
    REPLACEMENT,
    Fault,
    FaultEntry,
    UnknownFaultError,
)
from decaf_model.node.overrides import NO_OVERRIDES, Overrides
from decaf_model.spec import overrides
from decaf_model.spec.fields import INDEX, INSTANCE_ID, LINK, XID
from decaf_model.spec.infiniband.adapters import MAX_ADAPTERS

MAX_ENTRIES, MAX_COUNT = 1000, 1_000_000
NAME = Enum.of(" ".join(FAULTS))
NAME.expects = "a name from `nvml-mock-ctl fault list`"
_ENTRY_NAME = Enum.of(" ".join((*FAULTS, BARE_XID.name)))
LABEL = Text(100, r".+", "one line of text, up to 100 bytes")
CODE, COUNT = Int(1, XID.high), Int(1, MAX_COUNT)

SHORTEST_PERIOD = "100ms"

INSTANCE = (
    Field("gpu_instance_id", INSTANCE_ID, "Under MIG. That of the first process if absent"),
    Field("compute_instance_id", INSTANCE_ID, "Within that GPU instance"),
)
PLACES = (
    Field("link", LINK, "The first active link if absent"),
    Field("hca", Int(0, MAX_ADAPTERS - 1), "The N of mlx5_N. The first beside the GPU if absent"),
    *INSTANCE,
)
LABELS = (
    Field("id", LABEL, "Tells two entries of one fault apart"),
    Field("campaign", LABEL),
)
START = (
    Field("at", INSTANT, "When it starts"),
    Field("after", DURATION, "Or this long after `at`, or after it was added"),
)
END = Field("for", LENGTH, "How long it lasts")
RETURN = Field("returns_after", LENGTH, "It comes back this long after each step that cures it")
RECURRENCE = (Field("every", LENGTH, "With `for`, it is intermittent: from start to start"), RETURN)


def mistake_in(entry: FaultEntry) -> str | None:
    """In keys that must go together."""
    if entry.compute_instance_id is not None and entry.gpu_instance_id is None:
        return "a compute instance is within a GPU instance; give gpu_instance_id too"
    if entry.fault is BARE_XID and (entry.every or entry.returns_after):
        return "an xid does not last, so it cannot come back; use a named fault"
    if entry.returns_after and entry.fault.cure == REPLACEMENT:
        return f"no reset or reboot cures {entry.fault.name}; leave out returns_after"
    if not entry.every:
        return None
    if parse_duration(entry.every) < parse_duration(SHORTEST_PERIOD):
        return f"every must be {SHORTEST_PERIOD} or more"
    if not entry.lasts or parse_duration(entry.lasts) >= parse_duration(entry.every):
        return "a fault must end before it repeats; give a for that is shorter than every"
    return None


class _Gpu(Kind):
    expects = f"all, or {INDEX.expects}"

    def parse(self, text: str) -> int | str:
        return ALL if text.lower() == ALL else INDEX.parse(text)

    def schema(self) -> Tree:
        return {"anyOf": [INDEX.schema(), {"const": ALL}]}


def _require_known_name(entry: Item, path: str, reader: Reader) -> None:
    """Judge the name before the other keys, which may be as new as it is."""
    name = entry.value.get("name") if isinstance(entry.value, dict) else None
    if name is None or not isinstance(name.value, str):
        return
    try:
        _ENTRY_NAME.parse(name.value.strip())
    except ValueError:
        hint = f"the nearest that this release has is {quote(nearest(name.value, FAULTS))}"
        cause = f"{path}.name: unknown fault {quote(name.value)}; {hint}"
        raise UnknownFaultError(cause, reader.where(name)) from None


class _Entry(Block):
    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        _require_known_name(item, path, reader)
        given = super().read(item, path, reader)
        if (given["name"] == BARE_XID.name) != (given.get("code") is not None):
            raise reader.error(item, path, "the name xid needs a code, and no other takes one")
        if catalogue.require(given["name"]).whole_node:
            given["gpu"] = ALL
        elif given["gpu"] == ALL:
            raise reader.error(item, path, "this fault is of one GPU; write an entry for each")
        if mistake := mistake_in(entry_of(given)):
            raise reader.error(item, path, mistake)
        return given


ENTRY = _Entry(
    Field("gpu", _Gpu(), required=True),
    Field("name", _ENTRY_NAME, required=True),
    *PLACES,
    Field("code", CODE, "For the name `xid`"),
    Field("count", COUNT, "How often its Xid is sent; once if absent"),
    *LABELS,
    Field("episode", Int(2), "Given to each further entry that nothing else tells apart"),
    *START,
    END,
    *RECURRENCE,
    Field("pause", Int(1), "Set while it waits to come back"),
    Field("repeated", COUNT, "How often its Xid has come again by itself"),
    Field("under_load", BOOL, "Set if the GPU was lost while it computed"),
    Field("cleared", List(Enum.of("volatile aggregate action"), 3), "What it no longer shows"),
)
_LASTING = sorted({path for x in FAULTS.values() for path in x.counts if "volatile" not in path})
_DAMAGE = Map(INDEX, Block(*each("", _LASTING, Int(-I64, I64), "Added to the GPU's own")))
OVERRIDES = overrides.document_with(List(ENTRY, MAX_ENTRIES), _DAMAGE)


def entry_of(given: Tree) -> FaultEntry:
    return _entry(catalogue.require(given["name"]), given)


def stored_entry_of(record: Tree) -> FaultEntry:
    """Read an entry of the state file, whose fault may be another release's."""
    unknown_key = min(record.keys() - ENTRY_KEYS, default=None)
    return _entry(catalogue.stored(record["name"], unknown_key), record)


def _entry(fault: Fault, keys: Tree) -> FaultEntry:
    cleared = tuple(keys.get("cleared") or ())
    return FaultEntry._make((keys["gpu"], fault, *map(keys.get, ENTRY_KEYS[2:-1]), cleared))


def free_episode(others: Iterable[FaultEntry]) -> int | None:
    """The first has no number."""
    taken = {entry.episode for entry in others}
    return next(n for n in itertools.chain([None], itertools.count(2)) if n not in taken)


def damage_of(given: Tree) -> dict[int, dict[str, int]]:
    own = {int(index): flatten(counts or {}) for index, counts in given.items()}
    counts = {index: {path: x for path, x in own[index].items() if x} for index in own}
    return {index: counts[index] for index in counts if counts[index]}


def parse(data: bytes, source: str, warn: Warn = ignore) -> Overrides:
    item = document.parse(data, source, warn)
    if item.value is None:
        return NO_OVERRIDES
    given = OVERRIDES.read(item, "", Reader(source, skips_empty_headings=True))
    episodes: dict[tuple[object, ...], list[FaultEntry]] = {}
    for entry in map(entry_of, given.get("faults") or ()):
        others = episodes.setdefault(entry.identity, [])
        is_twin = any(x.episode == entry.episode and x.code == entry.code for x in others)
        others.append(entry._replace(episode=free_episode(others)) if is_twin else entry)
    devices = {int(index): own for index, own in (given.get("devices") or {}).items() if own}
    found = Overrides(given.get("all") or {}, devices, damage_of(given.get("damage") or {}), ())
    return found.with_faults(entry for own in episodes.values() for entry in own)
