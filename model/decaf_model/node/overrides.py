"""All that overrides.yaml holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from decaf_model.base.tree import Tree, put
from decaf_model.node.fault import ALL, FaultEntry, UnknownFault, UnknownFaultError

_Part = TypeVar("_Part")


class Overrides(NamedTuple):
    """`all` and `devices` are buckets of device keys. `damage` adds to counters, by their paths."""

    all: Tree
    devices: Mapping[int, Tree]
    damage: Mapping[int, Mapping[str, int]]
    faults: tuple[FaultEntry, ...]

    def with_faults(self, faults: Iterable[FaultEntry]) -> Overrides:
        return self._replace(faults=tuple(sorted(faults, key=_place)))

    def with_layer(self, index: int, layer: Tree) -> Overrides:
        return self._replace(devices=_with(self.devices, index, layer))

    def with_damage(self, index: int, counts: Mapping[str, int]) -> Overrides:
        return self._replace(damage=_with(self.damage, index, counts))

    def in_force(self, index: int | None = None) -> list[FaultEntry]:
        """The faults of the node, or those that reach one GPU."""
        reaching = (x for x in self.faults if index is None or x.gpu in (index, ALL))
        return [entry for entry in reaching if not entry.is_waiting]

    @property
    def unknown_faults(self) -> list[FaultEntry]:
        """The entries that another release has stored, and that this one has no definition for."""
        return [entry for entry in self.faults if isinstance(entry.fault, UnknownFault)]

    def require_known_faults(self) -> None:
        """Raise if the node cannot be shown truly, because one of its faults is unknown."""
        if self.unknown_faults:
            entry = self.unknown_faults[0]
            raise UnknownFaultError(
                f"{entry.fault.about} on GPU {entry.gpu}, which another release of Decaf added;"
                " go back to that release, or delete the entry from overrides.yaml"
            )

    @property
    def needs_reboot(self) -> bool:
        """Whether one GPU's fault makes all of them ask for that."""
        return any(entry.under_load and not entry.is_waiting for entry in self.faults)

    @property
    def indexes(self) -> set[int]:
        """The GPUs that it names."""
        return {*self.devices, *self.damage, *(x.gpu for x in self.faults if x.gpu != ALL)}

    def of(self, indexes: Iterable[int]) -> Overrides:
        """What reaches these GPUs."""
        kept = {*indexes, ALL}
        return Overrides(
            self.all,
            {index: own for index, own in self.devices.items() if index in kept},
            {index: own for index, own in self.damage.items() if index in kept},
            tuple(entry for entry in self.faults if entry.gpu in kept),
        )

    def document(self) -> Tree:
        """The one spelling of it: versioned, in index order, and with no empty part."""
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


def _with(by_index: Mapping[int, _Part], index: int, own: _Part) -> dict[int, _Part]:
    return {n: part for n, part in {**by_index, index: own}.items() if part}


def _place(entry: FaultEntry) -> tuple[str, str]:
    return str(entry.gpu).zfill(2), entry.label
