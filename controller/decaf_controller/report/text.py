"""A score in a few lines, for a terminal."""

from __future__ import annotations

from decaf_controller.score import results
from decaf_controller.score.results import Check, Cost, FaultTotals, Score, Times
from decaf_model.base.errors import one_line, some_of
from decaf_model.base.tables import table
from decaf_model.node.fault import ALL, Target

MOST_LISTED = 10
_VERDICTS = {
    results.RETURNED_BROKEN: "Returned broken",
    results.NEVER_DRAINED: "Never drained",
    results.STILL_OUT: "Left out of service",
}
_HEALTHY = "Healthy host drained"
_UNTESTED = "Resumed with no test"
_AGAIN = "Failed again"
_ON_BROKEN = "Job started on a broken GPU"


def place(host: str, gpu: Target | None) -> str:
    return host if gpu in (None, ALL) else f"{host} GPU {gpu}"


def failure(check: Check) -> str:
    return f"{check.check} is {check.limit}, got {check.value}"


def verdict(score: Score) -> str:
    if score.passed is None:
        return "No gate is set."
    failed = "; ".join(failure(check) for check in score.gate if not check.passed)
    return f"The gate failed: {failed}." if failed else "The gate passed."


def lines(score: Score) -> list[str]:
    summary = score.summary
    rows = [_row(name, totals) for name, totals in summary.by_fault.items()]
    rows.append(_row("all", summary.faults))
    counts = (
        f"Wrong GPU: {summary.faults.wrong_gpu}. False alarms: {summary.false_alarms}."
        f" Excessive repairs: {summary.faults.excessive}."
        f" Steps that did nothing: {summary.steps.idle_steps}."
        f" Healthy GPUs reset: {summary.steps.healthy_resets}."
    )
    misses = [fault.episode for fault in score.faults if fault.detection.is_a_miss]
    false_alarms = [result.alert for result in score.alerts if result.is_false_alarm]
    return [
        *table(rows),
        counts,
        *_of_the_loop(score),
        *_listed(
            "Not found in time",
            [f"{episode.name} on {place(episode.host, episode.gpu)}" for episode in misses],
        ),
        *_listed(
            "False alarm",
            [f"{alert.kind.name} on {place(alert.host, alert.gpu)}" for alert in false_alarms],
        ),
        *_advice(score, {episode.host for episode in misses}),
        *_listed("Regression", score.regressions or []),
        verdict(score),
    ]


def mistakes(score: Score) -> dict[str, list[str]]:
    """Return each kind of mistake with drains and jobs that the sources show, the gravest first."""
    by_kind: dict[str, list[str]] = {}
    if score.summary.service:
        by_kind = {heading: [] for heading in (*_VERDICTS.values(), _HEALTHY, _UNTESTED, _AGAIN)}
    for episode, *_, service in score.faults:
        if not service:
            continue
        headings = [_VERDICTS[service.service]] if service.service in _VERDICTS else []
        if service.tested is False:
            headings.append(_UNTESTED)
        if service.failed_again:
            headings.append(_AGAIN)
        for heading in headings:
            by_kind[heading].append(f"{episode.name} on {place(episode.host, episode.gpu)}")
    for outage, verdict, _ in score.outages:
        if verdict == results.HEALTHY:
            by_kind[_HEALTHY].append(f"{outage.host} ({outage.reason or 'no reason given'})")
    if score.summary.jobs:
        started = [job for job in score.jobs if job.broken_on]
        by_kind[_ON_BROKEN] = [f"{job.name} on {some_of(job.broken_on)}" for job in started]
    return by_kind


def _of_the_loop(score: Score) -> list[str]:
    summary = score.summary
    texts = []
    if summary.service:
        service = summary.service
        texts.append(
            f"Drains: {service.drains}. Resumed: {service.resumed}."
            f" Held for replacement: {service.held}."
            f" To drain: {_times(service.drain) or '-'}."
            f" To resume: {_times(service.resume) or '-'}."
        )
    if summary.cost:
        texts += _of_cost(summary.cost)
    unknown = sum(not job.ranks and not job.gpus for job in score.jobs)
    if unknown:
        texts.append(
            f"{unknown:,} of {len(score.jobs):,} jobs do not say how many GPUs they had, so their"
            " time is not counted as useful; set jobs.gpus_per_node in the scorecard."
        )
    for heading, places in mistakes(score).items():
        texts += _listed(heading, places)
    return texts


def _of_cost(cost: Cost) -> list[str]:
    hours = cost.hours
    goodput = "unknown, with no job to go by," if cost.goodput is None else f"{cost.goodput:g}%"
    lost = []
    for part, amount in hours._asdict().items():
        if part != "useful" and amount:
            lost.append(f"{part.replace('_', ' ')} {_hours(amount)}")
    lines = [f"Goodput: {goodput} of {_hours(hours.total)} GPU-hours."]
    return [*lines, f"GPU-hours lost: {', '.join(lost)}."] if lost else lines


def _hours(amount: float) -> str:
    return f"{amount:,.1f}" if amount >= 10 else f"{amount:.3f}"


def _row(name: str, totals: FaultTotals) -> dict[str, str | None]:
    return {
        "fault": name,
        "found": f"{totals.found}/{totals.judged}",
        "detect_p50/p95": _times(totals.detect),
        "clear": _times(totals.clear),
        "repaired": f"{totals.repaired}/{totals.need_repair}",
        "repair": _times(totals.repair),
    }


def _times(times: Times) -> str | None:
    if times.median is None:
        return "never" if times.never else None
    if times.p95 is None:
        return f"{times.median:.1f} s/never"
    return f"{times.median:.1f}/{times.p95:.1f} s"


def _listed(heading: str, texts: list[str]) -> list[str]:
    shown = texts[:MOST_LISTED]
    if len(texts) > MOST_LISTED:
        shown.append(f"and {len(texts) - MOST_LISTED:,} more")
    return [one_line(f"{heading}: {text}") for text in shown]


def _advice(score: Score, hosts_with_misses: set[str]) -> list[str]:
    """Say why a score may be lower than its reader expects."""
    if not score.alerts and score.summary.service:
        return []
    if not score.alerts:
        left_out = score.alerts_left_out.items()
        reasons = [f"{count:,} {why.replace('_', ' ')}" for why, count in left_out if count]
        detail = f" ({', '.join(reasons)})" if reasons else ""
        return [f"The source has no alert of this drill{detail}."]
    related = [result.alert for result in score.alerts if result.verdict == results.RELATED]
    names = sorted({alert.kind.name for alert in related if alert.host in hosts_with_misses})
    return _listed("Fired beside a fault, but answers it only if `expect` says so", names)
