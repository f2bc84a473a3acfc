"""Put a score together."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from decaf_controller.score import baseline, cycle_collector, gate, label_mapping, totals
from decaf_controller.score.alerts import Alert
from decaf_controller.score.detection import DetectionGrader
from decaf_controller.score.ground_truth import GroundTruth
from decaf_controller.score.remediation import RepairGrader
from decaf_controller.score.results import AlertResult, FaultResult, Score, Summary
from decaf_controller.score.scorecard import Scorecard


@cycle_collector.paused()
def score(
    truth: GroundTruth,
    alerts: Collection[Alert],
    card: Scorecard,
    *,
    names: Mapping[str, Collection[str]] | None = None,
    earlier: Summary | None = None,
) -> Score:
    """Score a drill. `names` has the inventory's hosts with their other names."""
    mapped, left_out = label_mapping.map_alerts(alerts, truth, names or {}, card)
    detections = DetectionGrader(truth, mapped, card)
    repairs = RepairGrader(truth, card)
    faults = [
        FaultResult(episode, detections.of(episode), repairs.of(episode))
        for episode in truth.episodes
        if episode.is_scored
    ]
    fired = [AlertResult(alert, verdict) for alert, verdict in zip(mapped, detections.verdicts)]
    steps = repairs.steps()
    summary = totals.summarize(faults, fired, steps)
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
    )
