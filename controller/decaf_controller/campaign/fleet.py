"""The hosts that a campaign is planned for, and the dice that it is planned with."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

from decaf_model.base.errors import DecafError, nearest
from decaf_model.base.tree import Tree
from decaf_model.faults import format
from decaf_model.node.definition import Fault

Choice = TypeVar("Choice")


class Dice(NamedTuple):
    """Each roll is a hash of what it is for, so no roll depends on an order or on another."""

    key: str

    def of(self, purpose: object) -> Dice:
        return Dice(f"{self.key}\0{purpose}")

    def roll(self, purpose: object) -> float:
        """From 0 up to, but not including, 1."""
        text = f"{self.key}\0{purpose}".encode(errors="surrogatepass")
        return (int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "big") >> 11) / 2**53

    def shuffled(self, choices: Iterable[Choice]) -> list[Choice]:
        return sorted(choices, key=self.roll)

    def choice(self, choices: Iterable[Choice]) -> Choice:
        return min(choices, key=self.roll)


class Fleet(NamedTuple):
    """`surveys` has what `fault survey` said on each host, or None for one that did not answer."""

    surveys: Mapping[str, Tree | None]
    groups: Mapping[str, Collection[str]]

    def definitions(self) -> dict[str, Fault]:
        """Return the faults that its hosts define. Of a name's several, that of the first host."""
        faults: dict[str, Fault] = {}
        for host in sorted(self.surveys):
            for keys in (self.surveys[host] or {}).get("definitions", ()):
                if keys["name"] not in faults:
                    faults[keys["name"]] = format.from_stored(keys, f"the survey of {host}")
        return faults

    def playing(self, faults: Iterable[Fault]) -> Fleet:
        """Return the fleet with each fault unfit on the hosts that do not define it so."""
        surveys = dict(self.surveys)
        for fault in faults:
            for host, survey in surveys.items():
                if survey and fault.document not in survey.get("definitions", ()):
                    reason = f"{fault.name} is not defined, or not as it is on other hosts"
                    surveys[host] = {**survey, "unfit": {**survey["unfit"], fault.name: reason}}
        return Fleet(surveys, self.groups)

    def clique_of(self, host: str) -> int | None:
        survey = self.surveys[host]
        return survey["clique"] if survey else None

    def members(self, group: str) -> set[str]:
        if group not in self.groups:
            hint = nearest(group, self.groups)
            raise DecafError(f"the inventory has no group {group!r}; the nearest is {hint!r}")
        return self.surveys.keys() & self.groups[group]

    def within(self, hosts: set[str], scope: Tree) -> set[str]:
        """Those of `hosts` that are in the `groups` and `cliques` of a block."""
        if "groups" in scope:
            hosts = hosts & set().union(*map(self.members, scope["groups"]))
        if "cliques" in scope:
            wanted = set(scope["cliques"])
            hosts = {host for host in hosts if self.clique_of(host) in wanted}
        if not hosts:
            raise DecafError("no host of the play is in those groups and cliques")
        return hosts

    def silent_in(self, *scopes: Tree) -> set[str]:
        """Return the hosts with no survey that are in the `groups` of all these blocks."""
        hosts = {host for host, survey in self.surveys.items() if not survey}
        for scope in scopes:
            if "groups" in scope:
                hosts &= set().union(*map(self.members, scope["groups"]))
        return hosts

    def check_fit(self, hosts: Iterable[str], faults: Iterable[str]) -> None:
        """Hosts are checked whether chosen or not, so that the outcome holds for any seed."""
        for fault in faults:
            unfit = [x for x in hosts if fault in (self.surveys[x] or {}).get("unfit", ())]
            if unfit:
                reason = (self.surveys[min(unfit)] or {})["unfit"][fault]
                raise DecafError(f"on {min(unfit)}, {reason}; leave such hosts out with groups")
