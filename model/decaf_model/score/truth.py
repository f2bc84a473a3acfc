"""What the fleet's journals say happened, on the controller's clock."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from decaf_model.base.durations import format_instant, parse_instant
from decaf_model.base.errors import DecafError, nearest
from decaf_model.base.tree import Tree
from decaf_model.node.fault import Target
from decaf_model.score import collector
from decaf_model.score.scorecard import Scorecard

OPEN = math.inf  # The end of what has not ended.


class Episode:
    """One fault on one GPU. Until `end` it explains alerts and steps, even if it is not scored."""

    __slots__ = ("end", "ended", "gpu", "host", "is_scored", "name", "record", "start")

    def __init__(self, host: str, record: Tree, offset: float) -> None:
        self.host, self.record, self.is_scored = host, record, True
        self.gpu: Target = record["gpu"]
        self.name: str = record["fault"]
        self.start = parse_instant(record["start"]) - offset
        self.end = self.ended = parse_instant(record["end"]) - offset if record["end"] else OPEN


class Taken(NamedTuple):
    """A step that was taken on a host."""

    time: float
    host: str
    record: Tree


class Truth(NamedTuple):
    """The drill ran from `start` to `end`. The journals were read at `now`."""

    gpus: dict[str, list[Tree]]
    episodes: list[Episode]
    steps: list[Taken]
    offsets: dict[str, float]
    start: float
    end: float
    now: float


def instant(seconds: float) -> str | None:
    return None if seconds == OPEN else format_instant(seconds)


def clock_offset(theirs: float, asked: float, answered: float) -> float:
    """How far ahead a clock is that was read just before its answer came. 0 if it may be right."""
    return 0 if asked - 0.001 <= theirs <= answered + 0.001 else round(theirs - answered, 3)


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5:,} more" * (len(names) > 5))


def _check_whole(journals: Mapping[str, Tree]) -> None:
    if silent := [host for host, found in journals.items() if "faults" not in found]:
        cause = journals[min(silent)].get("msg", "no answer")
        raise DecafError(f"no journal from {some(silent)}: {cause}; or leave out with --limit")
    if partial := [host for host, found in journals.items() if not found["complete"]]:
        raise DecafError(
            f"the journal lacks records on {some(partial)}, so a score would be wrong;"
            " leave out with --limit, or uninstall to start a new journal"
        )


@collector.paused()
def gather(
    journals: Mapping[str, Tree],
    card: Scorecard,
    now: float,
    *,
    campaign: str | None = None,
    since: float | None = None,
) -> Truth:
    """`journals` has each host's `history`, and may have its measured `clock_offset`."""
    _check_whole(journals)
    offsets = {
        host: card.clock_offsets.get(host, float(found.get("clock_offset", 0)))
        for host, found in journals.items()
    }
    episodes, steps = list[Episode](), list[Taken]()
    for host, found in journals.items():
        episodes += (Episode(host, x, offsets[host]) for x in found["faults"])
        steps += (
            Taken(parse_instant(x["time"]) - offsets[host], host, x) for x in found.get("steps", ())
        )
    for x in episodes:
        is_chosen = campaign in (None, x.record.get("campaign")) and x.start >= (since or 0)
        x.is_scored = is_chosen and card.of(x.name).is_scored
        if card.of(x.name).is_setting:  # A pinned load must not excuse every later false alarm.
            x.end = min(x.end, x.start + card.deadline)
    episodes.sort(key=lambda x: (x.start, x.host))
    steps.sort(key=lambda x: (x.time, x.host))
    if not (scored := [x for x in episodes if x.is_scored]):
        known = {x.record["campaign"] for x in episodes if "campaign" in x.record}
        if campaign and known and campaign not in known:
            hint = nearest(campaign, known)
            raise DecafError(f"no journal has the campaign {campaign!r}; the nearest is {hint!r}")
        raise DecafError(
            f"there is nothing to score: the journals have {len(episodes):,} faults"
            + ", and the campaign, the time or the scorecard leaves out each" * bool(episodes)
        )
    start = scored[0].start - card.tolerance if since is None else since
    end = min(now, max(x.end + card.grace + card.of(x.name).deadline for x in scored))
    gpus = {host: found["gpus"] for host, found in journals.items()}
    return Truth(gpus, episodes, steps, {x: n for x, n in offsets.items() if n}, start, end, now)
