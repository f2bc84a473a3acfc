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
from decaf_model.spec.fields import MAX_ADAPTERS
from decaf_model.spec.formats import NAME

MAX_NODES = 254  # The ports of one spine switch.
MIN_SECRET_BYTES = 16
SPINE_LID = 1
LEAF_NUMBER = 0xFF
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
    digest = hashlib.sha256(f"infiniband\0{name}".encode()).digest()
    return int.from_bytes(digest[:4], "big")


def guid(prefix: int, name: str, number: int) -> int:
    """Return the GUID of a node's adapter or leaf switch. `prefix` is the maker's three bytes."""
    return prefix << 40 | _hash(name) << 8 | number


def leaf_lid(slot: int) -> int:
    return slot * (MAX_ADAPTERS + 1)


def adapter_lid(slot: int, number: int) -> int:
    return leaf_lid(slot) + 1 + number


def alone(name: str) -> dict[str, Tree]:
    """Return the nodes of a fabric that has only this one."""
    return _with_slots([{"name": name}])


def read(item: Item, source: str) -> dict[str, Tree]:
    """Return a fabric document's nodes by name, each with a slot."""
    fabric = {} if item.value is None else FABRIC.read(item, "", Reader(source))
    try:
        return _with_slots(fabric.get("nodes") or [])
    except DecafError as error:
        raise DecafError(error.cause, source) from None


def parse(data: bytes, source: str, warn: Warn = ignore) -> dict[str, Tree]:
    return read(document.parse(data, source, warn), source)


def _with_slots(nodes: list[Tree]) -> dict[str, Tree]:
    """Return the nodes by name, without their nulls and each with a slot.

    Those that name a slot get it. Each other gets the slot that its name hashes to, or else the
    next free one.
    """
    nodes_by_name = {}
    name_by_slot: dict[int, str] = {}
    name_by_hash: dict[int, str] = {}
    for node in sorted(nodes, key=lambda node: (not node.get("slot"), node["name"])):
        name = node["name"]
        name_hash = _hash(name)
        if name_hash in name_by_hash:
            other = name_by_hash[name_hash]
            raise DecafError(f"{other} and {name} would have the same GUIDs; rename one")
        name_by_hash[name_hash] = name
        slot = node.get("slot")
        if not slot:
            slot = 1 + name_hash % MAX_NODES
            while slot in name_by_slot:
                slot = 1 + slot % MAX_NODES
        elif slot in name_by_slot:
            raise DecafError(f"{name_by_slot[slot]} and {name} share slot {slot}; change one")
        name_by_slot[slot] = name
        keys = {key: value for key, value in node.items() if value is not None}
        nodes_by_name[name] = {**keys, "slot": slot}
    return {name: nodes_by_name[name] for name in sorted(nodes_by_name)}
