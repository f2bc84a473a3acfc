"""The hosts that a campaign is planned for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from decaf_controller.campaign.campaign import Scope
from decaf_model.base.errors import DecafError, nearest
from decaf_model.base.tree import Tree
from decaf_model.faults import format
from decaf_model.node.definition import Fault
from decaf_model.spec.pcie import full_address


class Survey(NamedTuple):
    """What `fault survey` said on a host.

    links:     those that are active on every GPU.
    unfit:     why it cannot have a fault, by the fault's name. `unfit_xids` is by the code.
    room:      how many more faults it can hold.
    campaigns: those that it has faults of.
    """

    gpus: int
    addresses: list[str]
    uuids: list[str]
    links: list[int]
    clique: int | None
    unfit: dict[str, str]
    unfit_xids: dict[str, str]
    room: int
    campaigns: list[str]
    definitions: list[Tree]

    @classmethod
    def read(cls, answer: Tree) -> Survey:
        return cls(
            gpus=answer["gpus"],
            addresses=answer.get("addresses", []),
            uuids=answer.get("uuids", []),
            links=answer["links"],
            clique=answer["clique"],
            unfit=answer["unfit"],
            unfit_xids=answer.get("unfit_xids", {}),
            room=answer["room"],
            campaigns=answer["campaigns"],
            definitions=answer.get("definitions", []),
        )

    def indexes_of(self, gpu_names: list[str]) -> list[int] | None:
        """Return the GPUs given by index, PCI address or UUID, or None if one is absent."""
        index_of = {str(index): index for index in range(self.gpus)}
        for names in (self.addresses, self.uuids):
            index_of.update((name.upper(), index) for index, name in enumerate(names))
        spelt = [full_address(name) if ":" in name else name.upper() for name in gpu_names]
        if not all(name in index_of for name in spelt):
            return None
        return sorted({index_of[name] for name in spelt})


class Fleet(NamedTuple):
    """A host that did not answer has None for its survey."""

    surveys: Mapping[str, Survey | None]
    groups: Mapping[str, Collection[str]]

    @classmethod
    def read(
        cls, answers: Mapping[str, Tree | None], groups: Mapping[str, Collection[str]]
    ) -> Fleet:
        surveys = {
            host: Survey.read(answer) if answer else None for host, answer in answers.items()
        }
        return cls(surveys, groups)

    def answering(self, hosts: Iterable[str]) -> dict[str, Survey]:
        """Return the surveys of those hosts that answered, in the same order."""
        surveys = {host: self.surveys[host] for host in hosts}
        return {host: survey for host, survey in surveys.items() if survey}

    def definitions(self) -> dict[str, Fault]:
        """Return the faults that its hosts define. Of a name's several, that of the first host."""
        faults: dict[str, Fault] = {}
        for host, survey in self.answering(sorted(self.surveys)).items():
            for stored in survey.definitions:
                if stored["name"] not in faults:
                    faults[stored["name"]] = format.from_stored(stored, f"the survey of {host}")
        return faults

    def playing(self, faults: Iterable[Fault]) -> Fleet:
        """Return the fleet with each fault unfit on the hosts that do not define it so."""
        surveys = dict(self.surveys)
        for fault in faults:
            reason = f"{fault.name} is not defined, or not as it is on other hosts"
            for host, survey in surveys.items():
                if survey and fault.document not in survey.definitions:
                    surveys[host] = survey._replace(unfit={**survey.unfit, fault.name: reason})
        return Fleet(surveys, self.groups)

    def clique_of(self, host: str) -> int | None:
        survey = self.surveys[host]
        return survey.clique if survey else None

    def members(self, *groups: str) -> set[str]:
        """Return the play's hosts that are in any of these groups."""
        hosts: set[str] = set()
        for group in groups:
            if group not in self.groups:
                hint = nearest(group, self.groups)
                raise DecafError(f"the inventory has no group {group!r}; the nearest is {hint!r}")
            hosts |= self.surveys.keys() & self.groups[group]
        return hosts

    def within(self, hosts: set[str], scope: Scope) -> set[str]:
        """Return those of `hosts` that are in the scope, of which there must be some."""
        if scope.groups is not None:
            hosts = hosts & self.members(*scope.groups)
        if scope.cliques is not None:
            cliques = set(scope.cliques)
            hosts = {host for host in hosts if self.clique_of(host) in cliques}
        if not hosts:
            raise DecafError("no host of the play is in those groups and cliques")
        return hosts

    def silent_in(self, *scopes: Scope) -> set[str]:
        """Return the hosts with no survey that are in the groups of all these scopes."""
        hosts = {host for host, survey in self.surveys.items() if not survey}
        for scope in scopes:
            if scope.groups is not None:
                hosts &= self.members(*scope.groups)
        return hosts

    def check_fit(self, hosts: Iterable[str], faults: Iterable[str]) -> None:
        """Refuse a fault that any of the hosts cannot have, so that no seed can pick that host."""
        surveys = self.answering(sorted(hosts))
        for fault in faults:
            for host, survey in surveys.items():
                if fault in survey.unfit:
                    reason = survey.unfit[fault]
                    raise DecafError(f"on {host}, {reason}; leave such hosts out with groups")
