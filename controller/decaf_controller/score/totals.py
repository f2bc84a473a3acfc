"""Count a score's results, and find the medians and 95th percentiles of their times."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from decaf_controller.score import results
from decaf_controller.score.results import (
    AlertResult,
    AlertTotals,
    Detection,
    FaultResult,
    FaultTotals,
    StepResult,
    StepTotals,
    Summary,
    Times,
)
from decaf_model.node.fault import NO_STEP, RESET

IDLE = (results.REFUSED, results.NO_EFFECT, results.NEEDLESS)


def summarize(
    faults: Sequence[FaultResult], alerts: Sequence[AlertResult], steps: Sequence[StepResult]
) -> Summary:
    faults_by_name: dict[str, list[FaultResult]] = {}
    for fault in faults:
        faults_by_name.setdefault(fault.episode.name, []).append(fault)
    by_fault = {name: _of_faults(faults_by_name[name]) for name in sorted(faults_by_name)}
    return Summary(_of_faults(faults), _of_steps(steps), by_fault, _by_alert(alerts, faults))


def _times(seconds: Sequence[float | None]) -> Times:
    """Rank the times, with None for never last. The p95 is by nearest rank."""
    if not seconds:
        return Times(None, None)
    ranked = sorted(math.inf if time is None else time for time in seconds)
    median = round(statistics.median(ranked), 3)
    p95 = ranked[math.ceil(len(ranked) * 95 / 100) - 1]
    return Times(
        None if median == math.inf else median,
        None if p95 == math.inf else p95,
        ranked.count(math.inf),
    )


def _times_to_detect(detections: Sequence[Detection]) -> Times:
    return _times([detection.time_to_detect for detection in detections])


def _times_to_clear(detections: Sequence[Detection]) -> Times:
    seconds = []
    for detection in detections:
        if detection.time_to_clear is not None or detection.cleared is False:
            seconds.append(detection.time_to_clear)
    return _times(seconds)


def _of_faults(faults: Sequence[FaultResult]) -> FaultTotals:
    detections = [fault.detection for fault in faults]
    outcomes = Counter(detection.detection for detection in detections)
    needed_repairs = [fault.repair for fault in faults if fault.repair.least_step != NO_STEP]
    return FaultTotals(
        faults=len(faults),
        found=outcomes[results.FOUND],
        late=outcomes[results.LATE],
        missed=outcomes[results.MISSED],
        wrong_gpu=sum(detection.blame == results.WRONG for detection in detections),
        uncleared=sum(detection.cleared is False for detection in detections),
        need_repair=len(needed_repairs),
        repaired=sum(repair.step is not None for repair in needed_repairs),
        excessive=sum(fault.repair.repair == results.EXCESSIVE for fault in faults),
        detect=_times_to_detect(detections),
        clear=_times_to_clear(detections),
        repair=_times([repair.time_to_repair for repair in needed_repairs]),
    )


def _of_steps(steps: Sequence[StepResult]) -> StepTotals:
    needless = [step for step in steps if step.verdict == results.NEEDLESS]
    return StepTotals(
        steps=sum(step.verdict != results.SUPPORT for step in steps),
        idle_steps=sum(step.verdict in IDLE for step in steps),
        healthy_resets=sum(step.rung == RESET for step in needless),
    )


def _by_alert(
    alerts: Sequence[AlertResult], faults: Sequence[FaultResult]
) -> dict[str, AlertTotals]:
    fired = Counter(result.alert.kind.name for result in alerts)
    false_alarms = Counter(result.alert.kind.name for result in alerts if result.is_false_alarm)
    answered: dict[str, list[Detection]] = {name: [] for name in sorted(fired)}
    for fault in faults:
        detection = fault.detection
        if detection.detection != results.MISSED and detection.alert is not None:
            answered[alerts[detection.alert].alert.kind.name].append(detection)
    return {
        name: AlertTotals(
            alerts=fired[name],
            false_alarms=false_alarms[name],
            faults=len(detections),
            detect=_times_to_detect(detections),
            clear=_times_to_clear(detections),
        )
        for name, detections in answered.items()
    }
