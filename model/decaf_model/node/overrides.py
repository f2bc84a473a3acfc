"""All that overrides.yaml holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from decaf_model.base.tree import Tree, put
from decaf_model.node.definition import Fault, Peers
from decaf_model.node.fault import ALL, FaultEntry, UnknownFault, UnknownFaultError
from decaf_model.node.profile import Profile

_Value = TypeVar("_Value")


class Overrides(NamedTuple):
    """`all` and `devices` are layers of device keys. `damage` adds to counters, by their paths."""

    all: Tree
    devices: Mapping[int, Tree]
    damage: Mapping[int, Mapping[str, int]]
    faults: tuple[FaultEntry, ...]

    def with_faults(self, faults: Iterable[FaultEntry]) -> Overrides:
        return self._replace(faults=tuple(sorted(faults, key=_sort_key)))

    def with_layer(self, index: int, layer: Tree) -> Overrides:
        return self._replace(devices=_with_value(self.devices, index, layer))

    def with_damage(self, index: int, counts: Mapping[str, int]) -> Overrides:
        return self._replace(damage=_with_value(self.damage, index, counts))

    def in_force(self, index: int | None = None) -> list[FaultEntry]:
        """Return the faults in force on the node, or those that one GPU has."""
        entries = [entry for entry in self.faults if index is None or entry.gpu in (index, ALL)]
        return [entry for entry in entries if not entry.is_waiting]

    def spreading(self, profile: Profile) -> list[tuple[FaultEntry, Peers]]:
        """Return the faults that affect other GPUs at present, each with how it does."""
        spreading = []
        for entry in self.faults:
            peers = entry.spread(profile) if entry.fault.may_spread else None
            if peers:
                spreading.append((entry, peers))
        return spreading

    @property
    def definitions(self) -> dict[str, Fault]:
        """Return the definitions of its named faults, by digest."""
        return {entry.fault.digest: entry.fault for entry in self.faults if entry.fault.digest}

    @property
    def unknown_faults(self) -> list[FaultEntry]:
        """Return the entries that another release has stored, and that this one cannot show."""
        return [entry for entry in self.faults if isinstance(entry.fault, UnknownFault)]

    def require_known_faults(self) -> None:
        """Raise if the node cannot be shown truly, because one of its faults is unknown."""
        if self.unknown_faults:
            entry = self.unknown_faults[0]
            raise UnknownFaultError(
                f"{entry.fault.description} on GPU {entry.gpu}, which another release of Decaf"
                " added; go back to that release, or delete the entry from overrides.yaml"
            )

    @property
    def indexes(self) -> set[int]:
        """Return the GPUs that it names."""
        with_faults = {entry.gpu for entry in self.faults if entry.gpu != ALL}
        return with_faults.union(self.devices, self.damage)

    def of(self, indexes: Iterable[int]) -> Overrides:
        """Return the part that reaches these GPUs."""
        targets = {ALL, *indexes}
        return Overrides(
            self.all,
            {index: layer for index, layer in self.devices.items() if index in targets},
            {index: counts for index, counts in self.damage.items() if index in targets},
            tuple(entry for entry in self.faults if entry.gpu in targets),
        )

    def document(self) -> Tree:
        """Return its one spelling: versioned, in index order, and with no empty part."""
        damage: Tree = {}
        for index in sorted(self.damage):
            for path, count in self.damage[index].items():
                put(damage, f"{index}.{path}", count)
        parts = {
            "version": 1,
            "all": self.all,
            "devices": {str(index): self.devices[index] for index in sorted(self.devices)},
            "damage": damage,
            "faults": [entry.document() for entry in self.faults],
        }
        return {key: part for key, part in parts.items() if part}


NO_OVERRIDES = Overrides({}, {}, {}, ())


def _with_value(by_index: Mapping[int, _Value], index: int, value: _Value) -> dict[int, _Value]:
    """Return a copy in which one GPU has `value`, or nothing if that is empty."""
    changed = {**by_index, index: value}
    return {gpu: part for gpu, part in changed.items() if part}


def _sort_key(entry: FaultEntry) -> tuple[str, str]:
    return str(entry.gpu).zfill(2), entry.label
