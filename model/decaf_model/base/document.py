"""Turn YAML or JSON into a tree of untyped text that remembers its lines.

YAML's own typing would read 535.10 as 535.1 and 0000:07:00.0 as a base-60 number, so scalars stay
as they were typed until a field's kind reads them.
"""

from __future__ import annotations

import functools
from typing import Any

from decaf_model.base.errors import DecafError, Warn, ignore
from decaf_model.base.files import MAX_BYTES
from decaf_model.base.items import MAX_DEPTH, Blank, Item, RoundedText

__all__ = ["Blank", "Item", "RoundedText", "dump", "parse", "require_within_limit", "wrap"]


def wrap(data: Any, depth: int = 0) -> Item:
    """Treat Python data as a document. It may hold parts that are parsed already."""
    if isinstance(data, Item):
        return data
    if depth > MAX_DEPTH:
        raise DecafError(f"values are nested more than {MAX_DEPTH} deep; flatten them")
    if data is None:
        return Item(None)
    if isinstance(data, dict):
        return Item({str(key): wrap(value, depth + 1) for key, value in data.items()})
    if isinstance(data, (list, tuple)):
        return Item([wrap(value, depth + 1) for value in data])
    return Item(RoundedText(data) if isinstance(data, float) else f"{data}")


def parse(data: bytes, source: str, warn: Warn = ignore) -> Item:
    """Read a file's bytes. `warn` hears of what is valid YAML, but hardly what its author meant."""
    from decaf_model.base import yaml_reader  # Most commands read no file, and PyYAML is large.

    require_within_limit(data, source)
    return yaml_reader.read(data, source, warn)


def require_within_limit(data: bytes, source: str) -> None:
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", source)


def dump(data: Any) -> str:
    """Return YAML that `parse` reads back unchanged."""
    import yaml

    return yaml.dump(data, Dumper=_dumper(), sort_keys=False, allow_unicode=True, width=100)


@functools.cache
def _dumper() -> type[Any]:
    """Return a dumper that writes no aliases, and a list of scalars on one line."""
    import yaml

    def represent_list(dumper: yaml.SafeDumper, values: list[Any]) -> yaml.Node:
        is_flat = not any(isinstance(value, dict) for value in values)
        return dumper.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=is_flat)

    base = yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper
    dumper: type[Any] = type("Dumper", (base,), {"ignore_aliases": lambda *_: True})
    dumper.add_representer(list, represent_list)
    return dumper
