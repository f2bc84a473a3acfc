"""The fabric document: which nodes there are, where they listen, and their slots.

A node's slot gives it a block of LIDs: the first for its leaf switch, and then its adapters'.
"""

from __future__ import annotations

import hashlib

from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError, Warn, ignore
from decaf_model.base.kinds import BOOL, Int, Reader, Text, Version
from decaf_model.base.schema import Block, Field, List
from decaf_model.base.tree import Tree
from decaf_model.spec.formats import NAME
from decaf_model.spec.infiniband.adapters import MAX_ADAPTERS

MAX_NODES = 254  # The ports of one spine switch.
MIN_SECRET_BYTES = 16
SPINE_LID, LEAF_NUMBER = 1, 0xFF
PORT = Int(1, 65535)
NODE = Block(
    Field("name", NAME, "Its NODE_NAME", required=True),
    Field("address", Text(253, r"[\w.:%-]+", "a host name or an IP address"), "`name` if absent"),
    Field("port", PORT, "`--ib-fabric-port` if absent"),
    Field("slot", Int(1, MAX_NODES), "From its name if absent"),
    Field("relay", BOOL, "False if it runs without `--ib-fabric`, and only needs a slot"),
)
FABRIC = Block(Field("version", Version(1)), Field("nodes", List(NODE, MAX_NODES, unique="name")))


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"infiniband\0{name}".encode()).digest()[:4], "big")


def guid(prefix: int, name: str, number: int) -> int:
    """`prefix` is the maker's three bytes."""
    return prefix << 40 | _hash(name) << 8 | number


def leaf_lid(slot: int) -> int:
    return slot * (MAX_ADAPTERS + 1)


def adapter_lid(slot: int, number: int) -> int:
    return leaf_lid(slot) + 1 + number


def alone(name: str) -> dict[str, Tree]:
    return _with_slots([{"name": name}])


def read(item: Item, source: str) -> dict[str, Tree]:
    """The nodes by name, each with a slot."""
    found = {} if item.value is None else FABRIC.read(item, "", Reader(source))
    try:
        return _with_slots(found.get("nodes") or [])
    except DecafError as error:
        raise DecafError(error.cause, source) from None


def parse(data: bytes, source: str, warn: Warn = ignore) -> dict[str, Tree]:
    return read(document.parse(data, source, warn), source)


def _with_slots(nodes: list[Tree]) -> dict[str, Tree]:
    """A node gets the slot that its name hashes to, or else the next free one."""
    placed: dict[int, Tree] = {}
    hashes: dict[int, str] = {}
    for node in sorted(nodes, key=lambda node: (not node.get("slot"), node["name"])):
        name = node["name"]
        if (twin := hashes.setdefault(_hash(name), name)) != name:
            raise DecafError(f"{twin} and {name} would have the same GUIDs; rename one")
        slot = node.get("slot") or 1 + _hash(name) % MAX_NODES
        while slot in placed:
            if node.get("slot"):
                raise DecafError(f"{placed[slot]['name']} and {name} share slot {slot}; change one")
            slot = 1 + slot % MAX_NODES
        placed[slot] = {**{key: x for key, x in node.items() if x is not None}, "slot": slot}
    return {node["name"]: node for node in sorted(placed.values(), key=lambda node: node["name"])}
