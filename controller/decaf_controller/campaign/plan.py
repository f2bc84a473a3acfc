"""What a campaign will do, host by host."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from decaf_controller.campaign.fleet import Dice, Fleet
from decaf_model.base.durations import format_duration, parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.tables import table
from decaf_model.base.tree import Tree
from decaf_model.faults.catalogue import BUILTIN, Catalogue
from decaf_model.node.definition import Fault
from decaf_model.spec.pcie import full_address

MAX_FAULTS = 200_000


class Planned(NamedTuple):
    """`change` is the ctl's, less its start."""

    start: float
    host: str
    change: Tree


class Plan:
    def __init__(
        self, fleet: Fleet, cap: int, known: Catalogue = BUILTIN, carried: Sequence[Fault] = ()
    ) -> None:
        """`carried` are the campaign's own definitions, which hosts get with their schedules."""
        self.known = known
        self.carried = carried
        self.fleet, self.cap = fleet, cap
        self.faults: list[Planned] = []
        self.affected: set[str] = set()
        self.left_out: Counter[str] = Counter()
        self.undelivered: Counter[str] = Counter()  # By host, for those that did not answer.
        self.passed_over: set[str] = set()  # Those that might have had faults, had they answered.

    def admits(self, host: str) -> bool:
        """Count a host as affected, if the cap lets it be."""
        if len(self.affected) < self.cap:
            self.affected.add(host)
        return host in self.affected

    def add(self, start: float, host: str, change: Tree) -> None:
        if len(self.faults) >= MAX_FAULTS:
            raise DecafError(f"the plan would pass its limit of {MAX_FAULTS:,} faults")
        self.faults.append(Planned(round(start, 3), host, change))

    @property
    def seconds(self) -> float:
        ends = (x.start + parse_duration(x.change.get("for", "0")) for x in self.faults)
        return round(max(ends, default=0), 3)

    def digest(self) -> str:
        """Return a word that tells this plan from any other."""
        text = json.dumps(self._in_order(), sort_keys=True)
        text += "".join(fault.digest for fault in self.carried)
        return hashlib.blake2b(text.encode(), digest_size=4).hexdigest()

    def schedules(self) -> dict[str, list[Tree]]:
        """Return each host's changes. Their ids end with the digest, which `digest_in` reads."""
        digest = self.digest()
        schedules: dict[str, list[Tree]] = {}
        for start, host, change in self._in_order():
            scheduled = {
                **change,
                "id": f"{change['id']}@{digest}",
                "after": format_duration(start),
            }
            schedules.setdefault(host, []).append(scheduled)
        return schedules

    def lines(self) -> list[str]:
        return table([_row(*planned) for planned in self._in_order()])

    def _in_order(self) -> list[Planned]:
        return sorted(self.faults, key=lambda x: (x.start, x.host, x.change["id"]))


def digest_in(fault_id: str) -> str:
    """Return the digest of the plan that made a fault, or empty text if its id has none."""
    return fault_id.partition("@")[2]


def _row(start: float, host: str, change: Tree) -> Tree:
    details = (
        f" {key} {change[key]}"
        for key in ("code", "link", "count", "returns_after", "cure")
        if key in change
    )
    return {
        "after": format_duration(start),
        "host": host,
        "gpu": ",".join(map(str, change["gpu"])),
        "fault": change.get("name", "xid") + "".join(details),
        "for": change.get("for"),
    }


def placed(fault: Fault, survey: Tree, dice: Dice, gpus: int, link: int | None = None) -> Tree:
    """Return a change that adds a named fault, on GPUs and a link that the dice pick."""
    change = {"command": "fault", "name": fault.name}
    if fault.whole_node:
        return {**change, "gpu": ["all"]}
    if link is None and "link" in fault.places and survey["links"]:
        link = survey["links"][int(dice.roll("link") * len(survey["links"]))]
    where = {"gpu": chosen_gpus(survey, dice, gpus), **({} if link is None else {"link": link})}
    return {**change, **where}


def named_gpus(survey: Tree, words: list[str]) -> list[int] | None:
    """Return the indexes of GPUs given by index, PCI address or UUID, or None if one is absent."""
    index_of = {str(index): index for index in range(survey["gpus"])}
    for key in ("addresses", "uuids"):
        index_of.update((name.upper(), index) for index, name in enumerate(survey.get(key, ())))
    spelt = [full_address(word) if ":" in word else word.upper() for word in words]
    if not all(word in index_of for word in spelt):
        return None
    return sorted({index_of[word] for word in spelt})


def chosen_gpus(survey: Tree, dice: Dice, count: int) -> list[int]:
    every = range(survey["gpus"])
    return sorted(every if count == len(every) else dice.of("gpu").shuffled(every)[:count])
