"""Find a fault's definition by its name: a user's own, or one of the files in builtin/.

Importing PyYAML would add a quarter to a command. So the build runs this module, which prints the
built-in definitions as they are once checked. One whose file has changed since is read anew.
"""

from __future__ import annotations

import functools
import json
import os
import zlib
from collections.abc import Mapping

from decaf_model import __version__
from decaf_model.base import document, files, native
from decaf_model.base.errors import nearest, quote
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree
from decaf_model.faults import rules
from decaf_model.node.definition import Fault
from decaf_model.node.fault import UnknownFaultError

FOLDER = os.path.join(os.path.dirname(__file__), "builtin")
_CHECKED = os.path.join(native.FOLDER, "faults.json")


class Catalogue:
    """The built-in faults, and users' own. Of one name, the first of `own` that has it counts."""

    def __init__(self, *own: Mapping[str, Fault]) -> None:
        self._own = own

    def with_own(self, faults: Mapping[str, Fault]) -> Catalogue:
        return Catalogue(faults, *self._own)

    def find(self, name: str) -> Fault | None:
        if name not in rules.reserved_names():
            for faults in self._own:
                if name in faults:
                    return faults[name]
        return builtin(name)

    def require(self, name: str) -> Fault:
        fault = self.find(name)
        if not fault:
            hint = quote(nearest(name, self.names()))
            raise UnknownFaultError(
                f"unknown fault {quote(name)}; expected a name from `nvml-mock-ctl fault list`,"
                f" of which the nearest is {hint}"
            )
        return fault

    def names(self) -> list[str]:
        """Return the built-in names, and then the others, each in order."""
        own_names = set[str]().union(*self._own).difference(builtin_names())
        return [*builtin_names(), *sorted(own_names)]

    def faults(self) -> list[Fault]:
        return [self.require(name) for name in self.names()]


BUILTIN = Catalogue()


@functools.cache
def builtin_names() -> tuple[str, ...]:
    names = [name.removesuffix(".yaml") for name in os.listdir(FOLDER) if name.endswith(".yaml")]
    return tuple(sorted(names))


def builtin_path(name: str) -> str:
    return os.path.join(FOLDER, f"{name}.yaml")


@functools.cache
def builtin(name: str) -> Fault | None:
    if name not in builtin_names():
        return None
    source = files.read_bytes(builtin_path(name))
    checked = _checked_by_the_build().get(name)
    if checked and checked["source"] == zlib.crc32(source):
        return from_record(checked)
    return _read_builtin(name, source)


@functools.cache
def _checked_by_the_build() -> Tree:
    records: Tree = json.loads(files.read_optional(_CHECKED) or b"{}")
    return records


def _read_builtin(name: str, source: bytes) -> Fault:
    from decaf_model.faults import format

    path = builtin_path(name)
    return format.read(document.parse(source, path), "", Reader(path))


def to_record(fault: Fault) -> Tree:
    """Return a checked definition as JSON, sealed so that this release need not check it again."""
    seal = _seal(fault.document, fault.digest)
    return {"digest": fault.digest, "definition": fault.document, "seal": seal}


def from_record(record: Tree, source: str = "") -> Fault:
    """Return a stored definition, checked anew if another release or an editor has written it."""
    if record["seal"] == _seal(record["definition"], record["digest"]):
        return Fault(record["definition"], record["digest"])
    from decaf_model.faults import format

    return format.from_stored(record["definition"], source)


def _seal(definition: Tree, digest: str) -> int:
    return zlib.crc32(json.dumps([__version__, digest, definition]).encode())


def main() -> None:
    records = {}
    for name in builtin_names():
        source = files.read_bytes(builtin_path(name))
        records[name] = {**to_record(_read_builtin(name, source)), "source": zlib.crc32(source)}
    print(json.dumps(records))


if __name__ == "__main__":
    main()
