"""Put a score together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from decaf_controller.score import (
    baseline,
    cycle_collector,
    fleet_records,
    gate,
    goodput,
    jobs,
    label_mapping,
    totals,
)
from decaf_controller.score.breakage import Breakage
from decaf_controller.score.detection import DetectionGrader
from decaf_controller.score.ground_truth import DrillEpisode, GroundTruth
from decaf_controller.score.records import Reading
from decaf_controller.score.remediation import RepairGrader
from decaf_controller.score.results import (
    HARMLESS,
    HELD,
    MISSED,
    NOT_NEEDED,
    UNREPAIRED,
    AlertResult,
    FaultResult,
    Score,
    Summary,
)
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.service import ServiceGrader


@cycle_collector.paused()
def score(
    truth: GroundTruth,
    readings: Sequence[Reading],
    card: Scorecard,
    *,
    names: Mapping[str, Collection[str]] | None = None,
    earlier: Summary | None = None,
) -> Score:
    """Score a drill. `names` has the inventory's hosts with their other names."""
    names = {**dict.fromkeys(truth.gpus, ()), **(names or {})}
    limit = fleet_records.known_until(readings, truth, card)
    records = fleet_records.combine(readings, truth, names, card)
    truth = truth.until(limit.until)
    has_alerts = any(reading.alerts is not None for reading in readings)
    alerts = [alert for reading in readings for alert in reading.alerts or ()]
    mapped, left_out = label_mapping.map_alerts(alerts, truth, names, card)

    detections = DetectionGrader(truth, mapped, card)
    repairs = RepairGrader(truth, card)
    breakage = Breakage(truth, card)
    service = None
    if records.outages is not None:
        service = ServiceGrader(truth, records.outages, repairs, breakage, card)
    faults = [
        _judge(episode, detections, repairs, service, has_alerts=has_alerts)
        for episode in truth.episodes
        if episode.is_scored
    ]
    awaited = [word for word, source in (("alert", has_alerts), ("drain", service)) if source]
    if awaited:
        advice = f". {limit.how_to_extend}" if limit.how_to_extend else ""
        detections.check_it_is_time(faults, " or ".join(awaited), advice)

    fired = [AlertResult(alert, verdict) for alert, verdict in zip(mapped, detections.verdicts)]
    steps = repairs.steps()
    outages = service.outages() if service else []
    drill_jobs = jobs.gather(records.jobs or (), truth, breakage, card)
    summary = totals.summarize(faults, fired, steps)
    if service:
        summary = summary._replace(service=totals.of_service(faults, outages))
    if drill_jobs or records.jobs is not None:
        summary = summary._replace(jobs=totals.of_jobs(drill_jobs))
    if summary.service or summary.jobs:
        cost = goodput.account(truth, records.outages or {}, drill_jobs, breakage, card)
        summary = summary._replace(cost=cost)

    regressions = baseline.regressions(earlier, summary, card.tolerance) if earlier else None
    return Score(
        start=truth.start,
        end=truth.end,
        gate=gate.checks(card.gate, summary, regressions),
        regressions=regressions,
        summary=summary,
        alerts_left_out=left_out,
        faults_left_out=len(truth.episodes) - len(faults),
        clock_offsets=truth.offsets,
        faults=faults,
        alerts=fired,
        steps=steps,
        outages=outages,
        jobs=drill_jobs,
        baseline=earlier,
    )


def _judge(
    episode: DrillEpisode,
    detections: DetectionGrader,
    repairs: RepairGrader,
    services: ServiceGrader | None,
    *,
    has_alerts: bool,
) -> FaultResult:
    by_alerts = detections.of(episode)
    repair = repairs.of(episode)
    if not services:
        return FaultResult(episode, by_alerts, by_alerts, repair, None)
    service = services.of(episode)
    detection = services.detection(episode, by_alerts, service)
    if not has_alerts and detection.detection == MISSED and service.service == NOT_NEEDED:
        detection = detection._replace(detection=HARMLESS)
    if service.service == HELD and repair.repair == UNREPAIRED:
        repair = repair._replace(repair=HELD)
    return FaultResult(episode, detection, by_alerts, repair, service)
