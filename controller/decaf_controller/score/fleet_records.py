"""Combine what the sources say of nodes and jobs, on the drill's hosts."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from decaf_controller.score.alerts import OPEN
from decaf_controller.score.ground_truth import GroundTruth
from decaf_controller.score.host_labels import HostNames
from decaf_controller.score.records import JobRun, Outage, Reading
from decaf_controller.score.scorecard import Scorecard
from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError, some_of

# Some of Slurm's records have no fraction, and a busy slurmctld logs a start after it has set it.
SAME_START_SECONDS = 5


class HostOutage:
    """One unbroken time out of service. `drained_at` is None if nobody took the host out."""

    __slots__ = ("drained_at", "end", "host", "reason", "start")

    def __init__(self, host: str, first: Outage) -> None:
        self.host = host
        self.start = first.start
        self.end = first.end
        self.reason = first.reason
        self.drained_at = first.start if first.is_drain else None

    def extend(self, overlapping: Outage) -> None:
        self.end = max(self.end, overlapping.end)
        if self.drained_at is None and overlapping.is_drain:
            self.drained_at = overlapping.start
            self.reason = overlapping.reason


class FleetRecords(NamedTuple):
    """Each host's outages, by their start, and the jobs. Either is None if no source has them.

    A job's `nodes` are hosts of the drill, and its `gpus` are those on each.
    """

    outages: dict[str, list[HostOutage]] | None = None
    jobs: list[JobRun] | None = None


def known_until(readings: Sequence[Reading], truth: GroundTruth, card: Scorecard) -> Reading:
    """Return the reading that limits how far the drill can be scored.

    Any source of outages can speak for the others, and so can any of jobs.
    """
    limits = [reading for reading in readings if reading.alerts is not None]
    last_event = _last_event(truth)
    of_outages = [reading for reading in readings if reading.outages is not None]
    of_jobs = [reading for reading in readings if reading.jobs is not None]
    for group in filter(None, (of_outages, of_jobs)):
        latest = max(group, key=lambda reading: reading.until)
        if latest.until < last_event - card.tolerance:
            advice = f". {latest.how_to_extend}" if latest.how_to_extend else ""
            raise DecafError(
                f"it ends at {format_instant(latest.until)}, but the drill went on to"
                f" {format_instant(last_event)}; get it again, or check the scorecard's"
                f" timezone{advice}",
                latest.origin,
            )
        limits.append(latest)
    return min(limits, key=lambda reading: reading.until)


def _last_event(truth: GroundTruth) -> float:
    """Return the time of the drill's last fault or repair step."""
    times = [episode.start for episode in truth.episodes if episode.is_scored]
    times += [step.time for step in truth.steps if step.time <= truth.end]
    return max(times)


def combine(
    readings: Sequence[Reading],
    truth: GroundTruth,
    names: Mapping[str, Collection[str]],
    card: Scorecard,
) -> FleetRecords:
    of_outages = [reading for reading in readings if reading.outages is not None]
    of_jobs = [reading for reading in readings if reading.jobs is not None]
    if len(of_outages) == 1 and of_outages[0].doubts:
        raise DecafError(of_outages[0].doubts[0], of_outages[0].origin)
    hosts = _Hosts(truth, names, card)
    outages = _outages(of_outages, truth, hosts) if of_outages else None
    jobs = _jobs(of_jobs, truth, hosts) if of_jobs else None
    if hosts.unknown and not card.ignores_other_hosts:
        raise DecafError(
            f"the scheduler's records name {some_of(hosts.unknown)}, which the inventory lacks;"
            " in a scorecard, give hosts or ignore_other_hosts"
        )
    return FleetRecords(outages, jobs)


class _Hosts:
    """From a scheduler's name for a node to a host of the drill."""

    def __init__(
        self, truth: GroundTruth, names: Mapping[str, Collection[str]], card: Scorecard
    ) -> None:
        self._names = HostNames(names, card.hosts)
        self._in_drill = truth.gpus
        self.unknown: set[str] = set()

    def find(self, node: str) -> str | None:
        host = self._names.find(node)
        if not host:
            self.unknown.add(node)
        return host if host in self._in_drill else None


def _outages(
    readings: Sequence[Reading], truth: GroundTruth, hosts: _Hosts
) -> dict[str, list[HostOutage]]:
    records = []
    until = min(truth.now, max(reading.until for reading in readings))
    for reading in readings:
        for outage in reading.outages or ():
            end = outage.end
            if end == OPEN and reading.until < until:
                end = reading.until  # A later source tells the rest.
            elif end > truth.now:
                end = OPEN
            if end >= truth.start and outage.start <= truth.now:
                records.append(
                    Outage(outage.node, outage.start, end, outage.reason, outage.is_drain)
                )
    records.sort(key=lambda outage: outage.start)

    by_host: dict[str, list[HostOutage]] = {}
    for outage in records:
        host = hosts.find(outage.node)
        if not host:
            continue
        merged = by_host.setdefault(host, [])
        if merged and outage.start <= merged[-1].end:
            merged[-1].extend(outage)
        else:
            merged.append(HostOutage(host, outage))
    return by_host


def _jobs(readings: Sequence[Reading], truth: GroundTruth, hosts: _Hosts) -> list[JobRun]:
    runs: list[JobRun] = []
    for reading in readings:
        runs = _merged(runs, reading.jobs or [])
    placed = []
    for run in runs:
        if run.end < truth.start or run.start > truth.now or run.gpus == 0:
            continue
        drill_hosts = tuple(filter(None, map(hosts.find, run.nodes)))
        if drill_hosts:
            on_each = None if run.gpus is None else run.gpus / len(run.nodes)
            placed.append(JobRun(run.job, drill_hosts, run.start, run.end, run.state, on_each))
    placed.sort(key=lambda run: run.start)
    return placed


def _merged(known: list[JobRun], more: list[JobRun]) -> list[JobRun]:
    """Return the runs of two sources, with those that both have once."""
    runs = list(known)
    positions: dict[str, list[int]] = {}
    for position, run in enumerate(runs):
        positions.setdefault(run.job, []).append(position)
    for run in dict.fromkeys(more):
        unmatched = positions.get(run.job, [])
        gaps = [(abs(runs[position].start - run.start), position) for position in unmatched]
        gap, nearest = min(gaps, default=(OPEN, 0))
        if gap <= SAME_START_SECONDS:
            unmatched.remove(nearest)
            runs[nearest] = _fuller(runs[nearest], run)
        else:
            runs.append(run)
    return runs


def _fuller(one: JobRun, other: JobRun) -> JobRun:
    """Return one run from two records of it: that which saw its end, with either's GPUs."""
    run = other if one.end == OPEN else one
    start = max(one.start, other.start)  # The earlier has lost its fraction.
    gpus = other.gpus if one.gpus is None else one.gpus
    return run._replace(start=start, end=max(start, run.end), gpus=gpus)
