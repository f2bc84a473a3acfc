"""overrides.yaml: partial devices that lie over the profile, for all GPUs or for one."""

from __future__ import annotations

from decaf_model import document
from decaf_model.document import Item
from decaf_model.fields import DEVICE_ENTRY, DEVICE_FIELDS, ENTRY_FIELDS, INDEX
from decaf_model.kinds import Reader, Version
from decaf_model.schema import Block, Field, Map, join
from decaf_model.tree import Tree, merge

IDENTITY_PATHS = tuple(field.path for field in DEVICE_ENTRY.fields if field.identity)
IDENTITY_MEND = "an identity field, which no override can change; set it in the profile"


class Bucket(Block):
    """A partial device with no identity field."""

    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        for identity in IDENTITY_PATHS:
            found = item
            for key in identity.split("."):
                if not isinstance(found.value, dict) or key not in found.value:
                    break
                found = found.value[key]
                if not isinstance(found.value, dict):  # The field, or a null over its block.
                    raise reader.error(found, join(path, identity), IDENTITY_MEND)
        return super().read(item, path, reader)


BUCKET = Bucket(*(field for field in (*ENTRY_FIELDS, *DEVICE_FIELDS) if not field.identity))
OVERRIDES = Block(
    Field("version", Version(1)),
    Field("all", BUCKET, "Device keys for every GPU"),
    Field("devices", Map(INDEX, BUCKET), "Device keys by GPU index; they beat `all`"),
)


def parse(data: bytes, source: str) -> Tree:
    item = document.parse(data, source)
    return tidy({} if item.value is None else OVERRIDES.read(item, "", Reader(source)))


def tidy(overrides: Tree) -> Tree:
    """The one spelling of a document: versioned, in index order, and with no empty bucket."""
    buckets = overrides.get("devices") or {}
    devices = {index: buckets[index] for index in sorted(buckets, key=int) if buckets[index]}
    parts = {"version": 1, "all": overrides.get("all"), "devices": devices}
    return {key: part for key, part in parts.items() if part}


def is_empty(overrides: Tree) -> bool:
    return set(overrides) <= {"version"}


def effective(profile: Tree, overrides: Tree, index: int) -> Tree:
    """One GPU as clients see it: the profile, then `all`, then its own bucket."""
    device = merge(profile["device_defaults"], profile["devices"][index])
    device = merge(device, overrides.get("all", {}))
    return merge(device, overrides.get("devices", {}).get(str(index), {}))
