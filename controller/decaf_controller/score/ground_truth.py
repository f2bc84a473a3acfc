"""What the fleet's journals say happened, on the controller's clock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from decaf_controller.score import cycle_collector, fault_kinds
from decaf_controller.score.alerts import OPEN
from decaf_controller.score.fault_kinds import FAILURE, OVERRIDE
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.work import Work
from decaf_model.base import document
from decaf_model.base.durations import (
    DURATION,
    INSTANT,
    format_instant,
    parse_duration,
    parse_instant,
)
from decaf_model.base.errors import DecafError, nearest, some_of
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree, flatten
from decaf_model.faults import format
from decaf_model.faults.catalogue import BUILTIN
from decaf_model.node.definition import Fault
from decaf_model.node.fault import BARE_XID, LADDER, NO_STEP, REBOOT, RESET, Target, greatest
from decaf_model.spec.fields import VOLATILE

_VOLATILE_PATHS = frozenset(field.path for field in VOLATILE)


class DrillEpisode:
    """One fault on one GPU. It explains alerts and steps even if it is not scored.

    definition:   for a named fault, the one that it began with.
    record:       as the journal has it, to be passed on to the score's files.
    ended_by:     the journal's word for what ended it.
    least_step:   the lowest step of the ladder that cures it.
    end:          when its record ends, or OPEN.
    shows_until:  when a monitor could last see it.
    answer_until: the latest that an alert of it can start.
    """

    __slots__ = (
        "answer_until",
        "clock_offset",
        "definition",
        "end",
        "ended_by",
        "gpu",
        "host",
        "is_scored",
        "kind",
        "least_step",
        "name",
        "record",
        "shows_until",
        "start",
    )

    def __init__(
        self,
        host: str,
        record: Tree,
        offset: float,
        hca: int | None,
        card: Scorecard,
        definition: Fault | None,
    ) -> None:
        self.host = host
        self.record = record
        self.clock_offset = offset
        self.is_scored = False
        self.ended_by: str | None = record["ended_by"]
        self.gpu: Target = record["gpu"]
        self.name: str = record["fault"]
        self.definition = definition
        if definition:
            peers = tuple(record.get("peers", ()))
            hca = record.get("hca", hca)
            as_chosen = definition.with_options(tuple(sorted(record.get("options", {}).items())))
            self.kind = fault_kinds.of_definition(as_chosen, record.get("xid"), hca, peers)
        else:
            self.kind = fault_kinds.of_name(self.name, record.get("xid"))
        self.start = parse_instant(record["start"]) - offset if record["start"] else 0.0
        self.end = parse_instant(record["end"]) - offset if record["end"] else OPEN

        self.least_step = _least_step(self)

        expected = card.of(self.name)
        self.shows_until = self.start if self.kind.is_momentary else self.end
        if expected.is_setting:  # A pinned load must not excuse every later false alarm.
            self.shows_until = min(self.end, self.start + expected.deadline)
        self.answer_until = self.shows_until + expected.grace
        if self.kind.is_logged:
            self.answer_until = max(self.answer_until, self.start + expected.deadline)


def _least_step(episode: DrillEpisode) -> str:
    name = episode.name
    if name == BARE_XID.name:
        return NO_STEP
    if name.startswith(FAILURE):
        return min((fault.cure for fault in fault_kinds.with_mode(name)), key=LADDER.index)
    if name.startswith(OVERRIDE):
        block = name.removeprefix(OVERRIDE)
        paths = flatten({block: episode.record.get("values")})
        return RESET if block == "nvlink_error" or _VOLATILE_PATHS.issuperset(paths) else REBOOT
    assert episode.definition
    return greatest([episode.definition.cure, episode.record.get("cure", NO_STEP)])


class RepairStep(NamedTuple):
    """Something done to a driver. `record` is as the journal has it, for the score's files."""

    time: float
    host: str
    name: str
    gpu: Target
    target: str | None
    is_refused: bool
    record: Tree

    @classmethod
    def read(cls, host: str, record: Tree, offset: float) -> RepairStep:
        time = parse_instant(record["time"]) - offset
        is_refused = bool(record.get("refused"))
        return cls(
            time, host, record["step"], record["gpu"], record.get("target"), is_refused, record
        )


class GroundTruth(NamedTuple):
    """The drill ran from `start` to `end`. Nothing is known of the time after `now`."""

    gpus: dict[str, list[Tree]]
    episodes: list[DrillEpisode]
    steps: list[RepairStep]
    offsets: dict[str, float]
    start: float
    end: float
    now: float
    work: Sequence[Work] = ()

    def until(self, now: float) -> GroundTruth:
        """Return it as far as `now`, for a source that lags."""
        return self._replace(now=min(self.now, now))


def instant(seconds: float) -> str | None:
    return None if seconds == OPEN else format_instant(seconds)


def clock_offset(theirs: float, asked: float, answered: float) -> float:
    """Return how far ahead a clock is that was read just before its answer, or 0 if unsure."""
    return 0 if asked - 0.001 <= theirs <= answered + 0.001 else round(theirs - answered, 3)


def parse_since(text: str, now: float) -> float:
    """Return an instant, or the time a duration before `now`, in seconds since 1970."""
    if ":" in text:
        return parse_instant(INSTANT.read(document.wrap(text), "since", Reader()))
    return now - parse_duration(DURATION.read(document.wrap(text), "since", Reader()))


@cycle_collector.paused()
def gather(
    journals: Mapping[str, Tree],
    card: Scorecard,
    now: float,
    *,
    campaign: str | None = None,
    since: float | None = None,
) -> GroundTruth:
    """Return the drill in `journals`, which has what module drill_info gave for each host."""
    _check_all_answered(journals)
    offsets: dict[str, float] = {}
    gpus: dict[str, list[Tree]] = {}
    definitions: dict[str, Fault] = {}
    episodes: list[DrillEpisode] = []
    steps: list[RepairStep] = []
    work: list[Work] = []
    for host, journal in journals.items():
        offset = card.clock_offsets.get(host, float(journal.get("clock_offset", 0)))
        offsets[host] = offset
        devices = {device["index"]: device for device in journal.get("devices", ())}
        gpus[host] = [{**devices.get(gpu["index"], {}), **gpu} for gpu in journal["gpus"]]
        adapters = {index: device["hca"] for index, device in devices.items()}
        for digest, stored in journal.get("definitions", {}).items():
            if digest not in definitions:
                definitions[digest] = format.from_stored(stored, f"the journal of {host}")
        for record in journal["faults"]:
            digest = record.get("definition")
            hca = adapters.get(record["gpu"])
            # Releases up to 0.2.0 recorded no definitions, and had only built-in faults.
            definition = definitions.get(digest) or BUILTIN.find(record["fault"])
            episodes.append(DrillEpisode(host, record, offset, hca, card, definition))
        for record in journal.get("steps", ()):
            steps.append(RepairStep.read(host, record, offset))
        work += [Work.read(host, record, offset) for record in journal.get("work", ())]
    work.sort(key=lambda process: process.start)
    episodes.sort(key=lambda episode: (episode.start, episode.host))
    steps.sort(key=lambda step: (step.time, step.host))

    fault_names = {episode.name for episode in episodes}
    for journal in journals.values():
        fault_names.update(journal.get("defined", ()))
    card.check_fault_names(fault_names.union(fault_kinds.standard_names()))

    for episode in episodes:
        is_chosen = campaign in (None, episode.record.get("campaign"))
        is_chosen = is_chosen and episode.start >= (since or 0)
        episode.is_scored = is_chosen and card.of(episode.name).is_scored
    scored = [episode for episode in episodes if episode.is_scored]
    first_fault = scored[0].start if campaign and scored else 0
    _check_complete(journals, offsets, first_fault if since is None else since)
    if not scored:
        raise DecafError(_why_nothing_is_scored(episodes, campaign))

    start = scored[0].start - card.tolerance if since is None else since
    end = start
    for episode in scored:
        expected = card.of(episode.name)
        end = max(end, episode.end + expected.grace + expected.deadline)
    shifted = {host: offset for host, offset in offsets.items() if offset}
    return GroundTruth(gpus, episodes, steps, shifted, start, min(now, end), now, work)


def _check_all_answered(journals: Mapping[str, Tree]) -> None:
    silent = [host for host, journal in journals.items() if "faults" not in journal]
    if silent:
        cause = journals[min(silent)].get("msg", "no answer")
        raise DecafError(f"no journal from {some_of(silent)}: {cause}; or leave out with --limit")


def _check_complete(journals: Mapping[str, Tree], offsets: dict[str, float], start: float) -> None:
    """Refuse a journal, or a record of work, that lacks records from `start` on."""
    journal_gaps: dict[str, float] = {}
    work_gaps: dict[str, float] = {}
    for host, journal in journals.items():
        if journal.get("read_since", 0) > start:
            raise DecafError(f"the journal of {host} was read from a later time than is scored")
        if journal.get("missing_until"):
            journal_gaps[host] = parse_instant(journal["missing_until"]) - offsets[host]
        elif not journal["complete"]:
            journal_gaps[host] = OPEN
        if journal.get("work_missing_until"):
            work_gaps[host] = parse_instant(journal["work_missing_until"]) - offsets[host]
    _refuse_gaps("the journal lacks records", journal_gaps, start)
    _refuse_gaps("records of tests and jobs are lost", work_gaps, start)


def _refuse_gaps(cause: str, gaps: dict[str, float], start: float) -> None:
    """Raise an error if some host's last gap is not before `start`."""
    partial = {host: gap for host, gap in gaps.items() if gap >= start}
    if partial:
        last_gap = instant(max(partial.values()))
        fix = f"set decaf_report_since to a time after {last_gap}" if last_gap else "run site"
        raise DecafError(
            f"{cause} on {some_of(partial)}, so a score would be wrong;"
            f" {fix}, or leave out with --limit"
        )


def _why_nothing_is_scored(episodes: list[DrillEpisode], campaign: str | None) -> str:
    campaigns = {episode.record["campaign"] for episode in episodes if "campaign" in episode.record}
    if campaign and campaigns and campaign not in campaigns:
        hint = nearest(campaign, campaigns)
        return f"no journal has the campaign {campaign!r}; the nearest is {hint!r}"
    cause = f"there is nothing to score: the journals have {len(episodes):,} faults"
    if episodes:
        cause += ", and the campaign, the time or the scorecard leaves out each"
    return cause
