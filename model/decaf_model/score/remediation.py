"""The steps that were taken, beside those that the faults needed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterator

from decaf_model.base.tree import Tree
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.fault import (
    ALL,
    BARE_XID,
    LADDER,
    MANAGER_RESTART,
    NO_STEP,
    RELOAD,
    REPLACEMENT,
    RESET,
    RESTART,
)
from decaf_model.node.lifecycle import FABRIC_MANAGER
from decaf_model.score.lanes import lanes_by
from decaf_model.score.truth import Episode, Truth, instant

RIGHT, EXCESSIVE, UNREPAIRED, NOT_NEEDED = "right", "excessive", "unrepaired", "not-needed"
INCIDENTAL = "incidental"  # Cured by a greater step that another fault needed.
CURED, SUPPORT = "cured", "support"
IDLE = REFUSED, NO_EFFECT, NEEDLESS = "refused", "no-effect", "needless"
FOLLOW_UP_SECONDS = 120
_RUNGS = {
    (RESET, None): RESET,
    ("pci-reset", None): RESET,
    ("module-load", "nvidia"): RELOAD,
    ("service-start", FABRIC_MANAGER): MANAGER_RESTART,
    (RESTART, None): RESTART,
}
_STOPS = {("module-unload", "nvidia"): RELOAD, ("service-stop", FABRIC_MANAGER): MANAGER_RESTART}
_DETACHMENTS = ("pci-remove", "pci-unbind")  # Tried as repairs, though they cure nothing.
_ENDINGS = {**{rung: rung for rung in LADDER}, "reset": REPLACEMENT}


def least_step(name: str) -> str:
    """A `fail` needs the least cure of the faults that its mode stands for."""
    if name in FAULTS:
        return FAULTS[name].cure
    cures = [x.cure for x in FAULTS.values() if name.removeprefix("failure:") in x.modes]
    return NO_STEP if name == BARE_XID.name else min(cures, key=LADDER.index, default=RESTART)


class Remediation:
    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._least = {name: least_step(name) for name in {x.name for x in truth.episodes}}
        self._rungs = [_RUNGS.get((x.record["step"], x.record.get("target"))) for x in truth.steps]
        self._cured_by: dict[Episode, int] = {}
        self._needed: dict[int, int] = {}  # For a step, the highest rung that its faults needed.
        self._find_cures()

    def _find_cures(self) -> None:
        """The journal says which rung ended a fault. The step is the nearest one of that rung."""
        steps: dict[Hashable, list[tuple[float, int]]] = {}
        for number, (step, rung) in enumerate(zip(self._truth.steps, self._rungs)):
            if rung and not step.record.get("refused"):
                key = step.host, rung, step.record["gpu"] if rung == RESET else ALL
                steps.setdefault(key, []).append((step.time, number))
        for x in self._truth.episodes:
            rung = x.record["ended_by"]
            if own := steps.get((x.host, rung, x.gpu if rung == RESET else ALL)):
                place = bisect_left(own, (x.ended, 0))
                near = own[max(0, place - 1) : place + 1]
                self._cured_by[x] = number = min((abs(at - x.ended), n) for at, n in near)[1]
                least = LADDER.index(self._least[x.name])
                self._needed[number] = max(least, self._needed.get(number, 0))

    def of(self, episode: Episode) -> Tree:
        least, taken = self._least[episode.name], _ENDINGS.get(episode.record["ended_by"])
        if not taken:
            return {"least_step": least, "repair": NOT_NEEDED if least == NO_STEP else UNREPAIRED}
        if LADDER.index(taken) <= LADDER.index(least):
            verdict = RIGHT
        else:
            needed = self._needed.get(self._cured_by.get(episode, -1), 0)
            verdict = INCIDENTAL if needed >= LADDER.index(taken) else EXCESSIVE
        seconds = round(episode.end - episode.start, 3)
        return {"least_step": least, "repair": verdict, "step": taken, "time_to_repair": seconds}

    def _attempts(self) -> Iterator[bool]:
        """For each step, whether it is a repair by itself, and not a part of one.

        A start is a restart only after a stop, and not if it follows a greater step.
        """
        stopped: dict[str, set[str]] = {}
        previous: dict[str, tuple[float, int]] = {}
        for (time, host, record), rung in zip(self._truth.steps, self._rungs):
            own, level = stopped.setdefault(host, set()), LADDER.index(rung or NO_STEP)
            if (stop := _STOPS.get((record["step"], record.get("target", "")))) is not None:
                own.update(() if record.get("refused") else [stop])
            is_attempt = bool(rung) or record["step"] in _DETACHMENTS
            if rung in _STOPS.values():
                when, greater = previous.get(host, (0, 0))
                is_attempt = rung in own and (greater <= level or time - when > FOLLOW_UP_SECONDS)
            if rung:
                own.difference_update(LADDER[: level + 1])
            if rung and is_attempt:
                previous[host] = time, level
            yield is_attempt

    def steps(self) -> list[Tree]:
        """Those of the drill, each with its verdict."""
        truth, found = self._truth, []
        busy = {step.host for step in truth.steps}
        on_gpus = lanes_by(lambda x: (x.host, x.gpu), (x for x in truth.episodes if x.host in busy))
        for number, (step, is_attempt) in enumerate(zip(truth.steps, self._attempts())):
            if not truth.start <= step.time <= truth.end:
                continue
            if step.record.get("refused"):
                verdict = REFUSED
            elif number in self._needed:
                verdict = CURED
            elif not is_attempt:
                verdict = SUPPORT
            else:
                gpu = step.record["gpu"]
                gpus = [x["index"] for x in truth.gpus[step.host]] if gpu == ALL else [gpu]
                lanes = (lane for x in (*gpus, ALL) for lane in on_gpus.get((step.host, x), ()))
                verdict = NO_EFFECT if any(x.latest(step.time, 0) for x in lanes) else NEEDLESS
            own = {"time": instant(step.time), "rung": self._rungs[number], "verdict": verdict}
            found.append({"host": step.host, **step.record, **own})
        return found
