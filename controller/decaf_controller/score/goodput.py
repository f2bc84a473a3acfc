"""Share out a drill's GPU time: what was useful, and how the rest was lost.

Every second of every GPU goes to exactly one part. docs/goodput.md defines the parts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from decaf_controller.score.alerts import OPEN
from decaf_controller.score.breakage import Breakage
from decaf_controller.score.fleet_records import HostOutage
from decaf_controller.score.ground_truth import GroundTruth
from decaf_controller.score.records import COMPLETED, FAILED
from decaf_controller.score.results import Cost, GpuHours, Job
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.work import Work
from decaf_model.journal.work import CORRUPT, UNSAVED

# The parts that jobs take, then the states of a host, as positions in a list of counts.
USEFUL, UNDETECTED, HUNG, SLOWED, REDONE, BROKEN, OUT, REPAIRED = range(8)
_OF_JOBS = range(BROKEN)


class Use(NamedTuple):
    """`amount` GPUs of a host went to `part` in that time, or the host was in that state."""

    host: str
    start: float
    end: float
    part: int
    amount: float = 1


def account(
    truth: GroundTruth,
    outages: Mapping[str, Sequence[HostOutage]],
    jobs: Sequence[Job],
    breakage: Breakage,
    card: Scorecard,
) -> Cost:
    uses: list[Use] = []
    for job in jobs:
        if job.ranks:
            for rank in job.ranks:
                uses += _uses_of_rank(rank)
        elif job.gpus:
            uses += _uses_of_job(job, job.gpus, breakage, card)
    redone = [use.start for use in uses if use.part == REDONE and use.start < use.end]
    start = min([truth.start, *redone])
    end = max(start, _end_of(truth, outages, jobs))
    has_jobs = any(job.ranks or job.gpus for job in jobs)

    by_host = {host: list(_states(host, outages.get(host, ()), breakage)) for host in truth.gpus}
    for use in uses:
        by_host[use.host].append(use)
    seconds = dict.fromkeys(GpuHours._fields, 0.0)
    for host, host_uses in by_host.items():
        for part, amount in _shares(host_uses, len(truth.gpus[host]), start, end).items():
            seconds[part] += amount
    hours = GpuHours(*(amount / 3600 for amount in seconds.values()))
    if not has_jobs or not hours.total:
        return Cost(start, end, hours, None)
    # Rounded down, so that a loss never reads as none. The nudge is for the floats' own error.
    return Cost(start, end, hours, math.floor(10_000 * hours.useful / hours.total + 1e-6) / 100)


def _end_of(
    truth: GroundTruth, outages: Mapping[str, Sequence[HostOutage]], jobs: Sequence[Job]
) -> float:
    """Return when the count stops: with the drill, or sooner if the work was done by then."""
    resumes = [truth.start]
    for host_outages in outages.values():
        for outage in host_outages:
            if outage.start <= truth.end and outage.end != OPEN:
                resumes.append(outage.end)
    end = min(truth.now, max(truth.end, *resumes))
    last_job = max(jobs, key=lambda job: job.end, default=None)
    if not last_job or last_job.state != COMPLETED:
        return end
    last_fault = max(episode.start for episode in truth.episodes if episode.is_scored)
    return min(end, max(last_job.end, last_fault, *resumes))


def _states(host: str, outages: Sequence[HostOutage], breakage: Breakage) -> Iterator[Use]:
    broken = breakage.of_host(host)
    for start, end in zip(broken.starts, broken.ends):
        yield Use(host, start, end, BROKEN)
    for outage in outages:
        yield Use(host, outage.start, outage.end, OUT)
        while_broken = broken.within(outage.start, outage.end)
        if while_broken:
            yield Use(host, while_broken[1], outage.end, REPAIRED)


def _uses_of_rank(rank: Work) -> Iterator[Use]:
    """Yield what a rank of decaf-train did, from its own record of its steps."""
    gpus = len(rank.gpus)
    waiting_since = rank.spans[0].start if rank.spans else rank.start
    for span in rank.spans:
        yield Use(rank.host, waiting_since, span.start, HUNG, gpus)
        waiting_since = span.end
        if span.state == CORRUPT:
            yield Use(rank.host, span.start, span.end, UNDETECTED, gpus)
        elif span.state == UNSAVED and rank.end != OPEN:
            yield Use(rank.host, span.start, span.end, REDONE, gpus)
        else:
            yield Use(rank.host, span.start, span.end, USEFUL, gpus * span.pace)
            yield Use(rank.host, span.start, span.end, SLOWED, gpus * (1 - span.pace))
    if rank.exit_code != 0:
        yield Use(rank.host, waiting_since, rank.end, HUNG, gpus)


def _uses_of_job(job: Job, gpus: float, breakage: Breakage, card: Scorecard) -> Iterator[Use]:
    """Yield the most that a job can have lost, where only the scheduler has a record of it."""
    first_broken = last_broken = job.end
    overlaps = [breakage.of_host(host).within(job.start, job.end) for host in job.hosts]
    if any(overlaps):
        first_broken = min(overlap[0] for overlap in overlaps if overlap)
        last_broken = max(overlap[1] for overlap in overlaps if overlap)
    if job.state == FAILED:
        saved = max(job.start, first_broken - (card.checkpoint_interval or math.inf))
        parts = [(job.start, saved, USEFUL), (saved, first_broken, REDONE)]
        parts.append((first_broken, job.end, HUNG))
    else:
        parts = [(job.start, first_broken, USEFUL), (first_broken, last_broken, UNDETECTED)]
        parts.append((last_broken, job.end, USEFUL))
    for start, end, part in parts:
        if start < end:
            for host in job.hosts:
                yield Use(host, start, end, part, gpus)


def _shares(uses: Sequence[Use], gpus: int, start: float, end: float) -> dict[str, float]:
    """Return the GPU-seconds of one host by part. What jobs leave goes by the host's state."""
    changes = [(end, USEFUL, 0.0)]
    for use in uses:
        begins, ends = max(use.start, start), min(use.end, end)
        if begins < ends and use.amount:
            changes.append((begins, use.part, use.amount))
            changes.append((ends, use.part, -use.amount))
    changes.sort()

    counts = [0.0] * (REPAIRED + 1)
    of_jobs = [0.0] * len(_OF_JOBS)
    free_by_state = dict.fromkeys(
        ("idle_after_repair", "out_of_service", "undetected", "idle"), 0.0
    )
    busy = 0.0
    since = start
    for time, part, change in changes:
        seconds = time - since
        if seconds:
            if busy:
                # Jobs that share a GPU share its time.
                scale = seconds * gpus / busy if busy > gpus else seconds
                for job_part in _OF_JOBS:
                    of_jobs[job_part] += counts[job_part] * scale
            if busy < gpus:
                free_by_state[_state_of(counts)] += (gpus - busy) * seconds
            since = time
        counts[part] = round(counts[part] + change, 9)
        if part < BROKEN:
            busy = sum(counts[:BROKEN])

    shares = dict(zip(("useful", "undetected", "hung", "slowed", "redone"), of_jobs))
    for state, seconds in free_by_state.items():
        shares[state] = shares.get(state, 0.0) + seconds
    return shares


def _state_of(counts: Sequence[float]) -> str:
    if counts[OUT]:
        return "idle_after_repair" if counts[REPAIRED] else "out_of_service"
    return "undetected" if counts[BROKEN] else "idle"
