"""The `faults` and `damage` of overrides.yaml.

An entry with `at` or `after` is still to come, and loses them when it starts. One named `xid` is
only occurrences of a code, and goes as soon as they are sent.
"""

from __future__ import annotations

import json

from decaf_model.base.document import Item
from decaf_model.base.durations import DURATION, INSTANT, LENGTH
from decaf_model.base.kinds import I64, Enum, Int, Kind, Reader, Text
from decaf_model.base.schema import Block, Field, List, Map, each
from decaf_model.base.tree import Tree
from decaf_model.faults.catalogue import FAULTS
from decaf_model.spec.fields import INDEX, LINK, XID
from decaf_model.spec.infiniband.adapters import MAX_ADAPTERS

ALL, OCCURRENCES = "all", "xid"
MAX_ENTRIES, MAX_COUNT = 1000, 1_000_000
NAME = Enum.of(" ".join(FAULTS))
NAME.expects = "a name from `nvml-mock-ctl fault list`"
LABEL = Text(100, r".+", "one line of text, up to 100 bytes")
CODE, COUNT = Int(1, XID.high), Int(1, MAX_COUNT)

PLACES = (
    Field("link", LINK, "The first active link if absent"),
    Field("hca", Int(0, MAX_ADAPTERS - 1), "The N of mlx5_N. The first beside the GPU if absent"),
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


class _Gpu(Kind):
    expects = f"all, or {INDEX.expects}"

    def parse(self, text: str) -> int | str:
        return ALL if text.lower() == ALL else INDEX.parse(text)

    def schema(self) -> Tree:
        return {"anyOf": [INDEX.schema(), {"const": ALL}]}


class _Entry(Block):
    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        given = super().read(item, path, reader)
        if (given["name"] == OCCURRENCES) != (given.get("code") is not None):
            raise reader.error(item, path, "the name xid needs a code, and no other takes one")
        if given["name"] in FAULTS and FAULTS[given["name"]].whole_node:
            given["gpu"] = ALL
        elif given["gpu"] == ALL:
            raise reader.error(item, path, "this fault is of one GPU; write an entry for each")
        return tidy(given)


ENTRY = _Entry(
    Field("gpu", _Gpu(), required=True),
    Field("name", Enum.of(" ".join((*FAULTS, OCCURRENCES))), required=True),
    *PLACES,
    Field("code", CODE, "For the name `xid`"),
    Field("count", COUNT, "How often its Xid is sent; once if absent"),
    *LABELS,
    *START,
    END,
    Field("cleared", List(Enum.of("volatile aggregate action"), 3), "What it no longer shows"),
)
ENTRIES = List(ENTRY, MAX_ENTRIES)
_LASTING = sorted({path for x in FAULTS.values() for path in x.counts if "volatile" not in path})
DAMAGE = Map(INDEX, Block(*each("", _LASTING, Int(-I64, I64), "Added to the GPU's own")))
_IDENTITY = ("gpu", "name", *(field.path for field in (*PLACES, *LABELS)))


def tidy(given: Tree) -> Tree:
    """The keys that an entry has, in their order."""
    return {key: given[key] for key in ENTRY.keys if given.get(key) not in (None, [])}


def identity(entry: Tree) -> tuple[object, ...]:
    return tuple(map(entry.get, _IDENTITY))


def key_of(entry: Tree) -> str:
    return json.dumps([value for key, value in entry.items() if key != "cleared"])


def in_order(entries: list[Tree]) -> list[Tree]:
    return sorted(entries, key=lambda entry: (str(entry["gpu"]).zfill(2), key_of(entry)))


def is_waiting(entry: Tree) -> bool:
    return "at" in entry or "after" in entry or entry["name"] == OCCURRENCES


def started(entry: Tree) -> Tree:
    return {key: value for key, value in entry.items() if key not in ("at", "after")}


def in_force(document: Tree, index: int | None = None) -> list[Tree]:
    """Those of the node, or those that reach one GPU."""
    return [
        entry
        for entry in document.get("faults", ())
        if (index is None or entry["gpu"] in (index, ALL)) and not is_waiting(entry)
    ]


def has(document: Tree, name: str) -> bool:
    return any(entry["name"] == name for entry in in_force(document))
