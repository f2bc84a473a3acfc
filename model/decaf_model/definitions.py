"""Users' own faults on a node, as two files beside its overrides.

One has what `fault define` has added. The agent keeps the other true to its flag --faults.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.node.definition import Fault

VERSION = 1


class DefinitionFile(Mapping[str, Fault]):
    """Faults by name. The file is read on first use, and a definition when it is asked for."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._read_records: Tree | None = None

    @property
    def records(self) -> Tree:
        if self._read_records is None:
            self._read_records = self._read()
        return self._read_records

    def _read(self) -> Tree:
        data = files.read_optional(self.path)
        if data is None:
            return {}
        try:
            stored = json.loads(data)
            if stored["version"] > VERSION:
                cause = f"version {stored['version']} is newer than this release of Decaf reads"
                raise DecafError(cause, self.path)
            return dict(stored["faults"])
        except (ValueError, KeyError, TypeError):
            raise self._damaged() from None

    def _damaged(self) -> DecafError:
        return DecafError("the file is damaged; delete it, and define its faults again", self.path)

    def __getitem__(self, name: str) -> Fault:
        from decaf_model.faults import catalogue

        record = self.records[name]
        try:
            return catalogue.from_record(record, f"{self.path}: {name}")
        except (KeyError, TypeError):
            raise self._damaged() from None

    def __contains__(self, name: object) -> bool:
        return name in self.records

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)


def records_of(faults: Iterable[Fault]) -> Tree:
    from decaf_model.faults import catalogue

    return {fault.name: catalogue.to_record(fault) for fault in faults}


def encode(records: Tree) -> bytes | None:
    """Return the file that has these records, or None if there are none and it should go."""
    if not records:
        return None
    return json.dumps({"version": VERSION, "faults": dict(sorted(records.items()))}).encode()
