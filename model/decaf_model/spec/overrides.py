"""overrides.yaml: partial devices that lie over the profile, and the named faults."""

from __future__ import annotations

import json
from collections.abc import Iterator

from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.kinds import FALSE, TRUE, Reader, Version
from decaf_model.base.schema import Block, Field, Map, join
from decaf_model.base.tree import Tree, merge
from decaf_model.faults import entries, symptoms
from decaf_model.faults.catalogue import FAULTS
from decaf_model.spec.fields import DEVICE_ENTRY, DEVICE_FIELDS, ENTRY_FIELDS, INDEX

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
    Field("faults", entries.ENTRIES, "Named faults, which lie over the keys above"),
    Field("damage", entries.DAMAGE, "What cured faults have left, by GPU index"),
)


def parse(data: bytes, source: str) -> Tree:
    item = document.parse(data, source)
    return tidy({} if item.value is None else OVERRIDES.read(item, "", Reader(source)))


def dump(overrides: Tree) -> bytes:
    """Written here, as importing PyYAML would be an eighth of a command's time."""
    return "".join(_lines(overrides, "")).encode()


def _lines(block: Tree, indent: str) -> Iterator[str]:
    for key, value in block.items():
        if value and isinstance(value, dict):
            yield f"{indent}{_inline(key)}:\n"
            yield from _lines(value, f"{indent}  ")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            yield f"{indent}{_inline(key)}:\n"
            yield from (f"{indent}- {_inline(entry)}\n" for entry in value)
        else:
            yield f"{indent}{_inline(key)}: {_inline(value)}\n"


def _inline(value: object) -> str:
    """JSON is YAML too. Only plain words go without its quotes."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_inline(key)}: {_inline(x)}' for key, x in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    text = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return text
    if value.isascii() and value.replace("-", "_").isidentifier() and value[0].isalpha():
        return text if value.lower() in (*TRUE[:-1], *FALSE[:-1], "null") else value
    return text if text.isprintable() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    return character if character.isprintable() else f"\\U{ord(character):08x}"


def tidy(overrides: Tree) -> Tree:
    """The one spelling of a document: versioned, in index order, and with no empty part."""
    parts = {
        "version": 1,
        "all": overrides.get("all"),
        "devices": _by_index(overrides.get("devices") or {}),
        "damage": _by_index(overrides.get("damage") or {}),
        "faults": entries.in_order(overrides.get("faults") or []),
    }
    return {key: part for key, part in parts.items() if part}


def _by_index(buckets: Tree) -> Tree:
    return {index: buckets[index] for index in sorted(buckets, key=int) if buckets[index]}


def is_empty(overrides: Tree) -> bool:
    return set(overrides) <= {"version"}


def layered(profile: Tree, overrides: Tree, index: int) -> Tree:
    """One GPU before its named faults: the profile, then `all`, then its own bucket."""
    device = merge(profile["device_defaults"], profile["devices"][index])
    device = merge(device, overrides.get("all", {}))
    return merge(device, overrides.get("devices", {}).get(str(index), {}))


def effective(profile: Tree, overrides: Tree, index: int) -> Tree:
    """One GPU as clients see it."""
    device = layered(profile, overrides, index)
    has_faults = overrides.get("faults") or overrides.get("damage")
    return symptoms.applied(profile, overrides, device) if has_faults else device


def why_not(profile: Tree, gpu: Tree, entry: Tree) -> str | None:
    reason = entry["name"] in FAULTS and symptoms.why_not(profile, gpu, entry)
    if not reason:
        return None
    return f"GPU {gpu['index']}, {gpu['name']}, cannot have {entry['name']}: {reason}"
