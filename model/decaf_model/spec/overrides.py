"""The keys of overrides.yaml. Those that take a fault's name are in faults/entries.py."""

from __future__ import annotations

from decaf_model.base.document import Blank, Item
from decaf_model.base.kinds import Kind, Reader, Version
from decaf_model.base.schema import Block, Field, Map, join
from decaf_model.base.tree import Tree
from decaf_model.spec.fields import DEVICE_ENTRY, INDEX

IDENTITY_PATHS = tuple(field.path for field in DEVICE_ENTRY.fields if field.identity)
IDENTITY_FIX = "an identity field, which no override can change; set it in the profile"


def _item_that_sets(layer: Item, path: str) -> Item | None:
    """Return the layer's value for a field, or a null over one of its blocks, if it has either."""
    item = layer
    for key in path.split("."):
        if not isinstance(item.value, dict) or key not in item.value:
            return None
        item = item.value[key]
        if isinstance(item, Blank):
            return None
        if not isinstance(item.value, dict):
            return item
    return None


class LayerBlock(Block):
    """The keys of an override layer: a partial device with no identity field."""

    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        for identity_path in IDENTITY_PATHS:
            forbidden = _item_that_sets(item, identity_path)
            if forbidden is not None:
                raise reader.error(forbidden, join(path, identity_path), IDENTITY_FIX)
        return super().read(item, path, reader)


LAYER = LayerBlock(*[field for field in DEVICE_ENTRY.fields if not field.identity])


def document_with(faults: Kind, damage: Kind, definitions: Kind) -> Block:
    return Block(
        Field("version", Version(1)),
        Field("all", LAYER, "Device keys for every GPU"),
        Field("devices", Map(INDEX, LAYER), "Device keys by GPU index; they beat `all`"),
        Field("faults", faults, "Named faults, which lie over the keys above"),
        Field("damage", damage, "What cured faults have left, by GPU index"),
        Field("definitions", definitions, "Those that users' own faults in `faults` began with"),
    )
