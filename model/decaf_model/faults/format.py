"""Read the definitions of faults, from users' files and from stores."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable

from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError, Warn, ignore
from decaf_model.base.kinds import Reader
from decaf_model.base.schema import join
from decaf_model.base.tree import Tree
from decaf_model.faults import consistency, option_format, rules
from decaf_model.faults.definition_keys import DEFINITION, child_of
from decaf_model.node import fault_options
from decaf_model.node.definition import Fault
from decaf_model.node.fault import BARE_XID

MAX_BYTES = 16 << 10  # Of one definition, as JSON.
MAX_DEFINITIONS = 200


def read(item: Item, path: str, reader: Reader) -> Fault:
    """Check one definition, whatever its name, and return it."""
    version = child_of(item, "version")
    if version is not item:  # A newer version explains any keys that this one does not have.
        DEFINITION.keys["version"].read(version, join(path, "version"), reader)
    has_options = child_of(item, "options") is not item
    read_keys = _read_with_options if has_options else DEFINITION.read
    keys = {"version": 1, **read_keys(item, path, reader)}
    text = json.dumps(keys, sort_keys=True).encode()
    if len(text) > MAX_BYTES:
        cause = f"the definition has {len(text):,} bytes as JSON; the limit is {MAX_BYTES:,}"
        raise reader.error(item, path, cause)
    fault = Fault(keys, hashlib.sha256(text).hexdigest()[:16])
    if not has_options:
        consistency.check(fault, item, path, reader)
    return fault


def _read_with_options(item: Item, path: str, reader: Reader) -> Tree:
    """Return a definition's keys with each `{name}` kept, if it holds for its options' values."""
    options_item, options_path = child_of(item, "options"), join(path, "options")
    declared = option_format.OPTIONS.read(options_item, options_path, reader) or []
    keys: Tree = {}
    for case in option_format.cases_to_check(declared):
        values = option_format.values_in(declared, case, options_item, options_path, reader)
        filled_item = option_format.filled_definition(item, values)
        filled_keys = DEFINITION.read(filled_item, path, reader)
        if not keys:
            references = tuple(f"{{{name}}}" for name in values)
            keys = DEFINITION.read(item, path, Reader(reader.source, references=references))
        for key, value in fault_options.resolved(keys, case).items():
            if value != filled_keys[key]:
                cause = "an option here is not of the type, or in the spelling, that its key takes"
                raise reader.error(child_of(item, key), join(path, key), cause)
        consistency.check(Fault({**filled_keys, "options": []}, ""), filled_item, path, reader)
    return keys


def from_stored(stored: Tree, source: str = "") -> Fault:
    """Return a definition of a journal's `definitions`, or of any other store, as a Fault."""
    return read(document.wrap(stored), "", Reader(source))


def read_own(item: Item, path: str, reader: Reader) -> list[Fault]:
    """Check one definition of a user's, or a list of them."""
    if not isinstance(item.value, list):
        return [_read_one_own(item, path, reader)]
    if len(item.value) > MAX_DEFINITIONS:
        cause = f"{len(item.value)} definitions; the limit is {MAX_DEFINITIONS}"
        raise reader.error(item, path, cause)
    faults: dict[str, Fault] = {}
    for number, child in enumerate(item.value):
        fault = _read_one_own(child, f"{path}[{number}]", reader)
        if fault.name in faults:
            raise reader.error(child, f"{path}[{number}].name", f"{fault.name} is listed twice")
        faults[fault.name] = fault
    return list(faults.values())


def _read_one_own(item: Item, path: str, reader: Reader) -> Fault:
    fault = read(item, path, reader)
    if fault.name in rules.reserved_names() or fault.name == BARE_XID.name:
        cause = f"{fault.name} is a built-in fault; give yours another name"
        raise reader.error(child_of(item, "name"), join(path, "name"), cause)
    return fault


def parse_own(data: bytes, source: str, warn: Warn = ignore) -> list[Fault]:
    """Check a user's file, which has one definition or a list of them."""
    item = document.parse(data, source, warn)
    if item.value is None:
        raise DecafError("it is empty; `nvml-mock-ctl fault show NAME` prints a start", source)
    return read_own(item, "", Reader(source))


def joined(faults: Iterable[Fault], source: str) -> list[Fault]:
    """Check that definitions from several places can be one list."""
    by_name: dict[str, Fault] = {}
    for fault in faults:
        if by_name.setdefault(fault.name, fault) != fault:
            raise DecafError(f"{fault.name} is defined twice; keep one", source)
    if len(by_name) > MAX_DEFINITIONS:
        raise DecafError(f"{len(by_name)} definitions; the limit is {MAX_DEFINITIONS}", source)
    return list(by_name.values())
