"""The keys of overrides.yaml. Those that take a fault's name are in faults/entries.py."""

from __future__ import annotations

from decaf_model.base.document import Blank, Item
from decaf_model.base.kinds import Kind, Reader, Version
from decaf_model.base.schema import Block, Field, Map, join
from decaf_model.base.tree import Tree
from decaf_model.spec.fields import DEVICE_ENTRY, INDEX

IDENTITY_PATHS = tuple(field.path for field in DEVICE_ENTRY.fields if field.identity)
IDENTITY_FIX = "an identity field, which no override can change; set it in the profile"


class Bucket(Block):
    """A partial device with no identity field."""

    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        for identity in IDENTITY_PATHS:
            found = item
            for key in identity.split("."):
                if not isinstance(found.value, dict) or key not in found.value:
                    break
                found = found.value[key]
                if isinstance(found, Blank):
                    break
                if not isinstance(found.value, dict):  # The field, or a null over its block.
                    raise reader.error(found, join(path, identity), IDENTITY_FIX)
        return super().read(item, path, reader)


LAYER = Bucket(*(field for field in DEVICE_ENTRY.fields if not field.identity))


def document_with(faults: Kind, damage: Kind) -> Block:
    return Block(
        Field("version", Version(1)),
        Field("all", LAYER, "Device keys for every GPU"),
        Field("devices", Map(INDEX, LAYER), "Device keys by GPU index; they beat `all`"),
        Field("faults", faults, "Named faults, which lie over the keys above"),
        Field("damage", damage, "What cured faults have left, by GPU index"),
    )
