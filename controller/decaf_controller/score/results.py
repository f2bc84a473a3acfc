"""A score, as types. `document` gives what score.json holds of each."""

from __future__ import annotations

from typing import NamedTuple

from decaf_controller.score.ground_truth import DrillEpisode, RepairStep, instant
from decaf_controller.score.label_mapping import MappedAlert
from decaf_model.base.tree import Tree

VERSION = 1

# A fault's detection, and the GPU that was blamed for it.
FOUND, LATE, MISSED = "found", "late", "missed"
RIGHT, HOST_ONLY, WRONG = "right", "host-only", "wrong"
# An alert's verdict.
TRUE, RELATED, WRONG_GPU, FALSE, EARLIER = "true", "related", "wrong-gpu", "false", "earlier"
# A fault's repair, which may also be RIGHT. INCIDENTAL is by a step that another fault needed.
EXCESSIVE, INCIDENTAL = "excessive", "incidental"
UNREPAIRED, NOT_NEEDED = "unrepaired", "not-needed"
# A step's verdict.
CURED, SUPPORT = "cured", "support"
REFUSED, NO_EFFECT, NEEDLESS = "refused", "no-effect", "needless"


class Detection(NamedTuple):
    """`alert` is an index among the score's alerts. `cleared` is None while that is undecided."""

    detection: str
    alert: int | None = None
    blame: str | None = None
    shared: bool = False
    already_firing: bool = False
    time_to_detect: float | None = None
    cleared: bool | None = None
    time_to_clear: float | None = None

    def document(self) -> Tree:
        if self.detection != MISSED:
            return self._asdict()
        if self.blame:
            return {"detection": MISSED, "alert": self.alert, "blame": self.blame}
        return {"detection": MISSED}


class Repair(NamedTuple):
    least_step: str
    repair: str
    step: str | None = None
    time_to_repair: float | None = None

    def document(self) -> Tree:
        if self.step:
            return self._asdict()
        return {"least_step": self.least_step, "repair": self.repair}


class FaultResult(NamedTuple):
    episode: DrillEpisode
    detection: Detection
    repair: Repair

    def document(self) -> Tree:
        document = {"host": self.episode.host, **self.episode.record}
        if self.episode.clock_offset:
            document.update(start=instant(self.episode.start), end=instant(self.episode.end))
        document.update(self.detection.document())
        document.update(self.repair.document())
        return document


class AlertResult(NamedTuple):
    alert: MappedAlert
    verdict: str

    @property
    def is_false_alarm(self) -> bool:
        return self.verdict in (FALSE, WRONG_GPU)

    def document(self) -> Tree:
        return {
            "name": self.alert.kind.name,
            "host": self.alert.host,
            "gpu": self.alert.gpu,
            "start": instant(self.alert.fired),
            "end": instant(self.alert.ended),
            "verdict": self.verdict,
            "labels": self.alert.labels,
        }


class StepResult(NamedTuple):
    """`rung` is its place on the recovery ladder, if it has one."""

    step: RepairStep
    rung: str | None
    verdict: str

    def document(self) -> Tree:
        judged = {"time": instant(self.step.time), "rung": self.rung, "verdict": self.verdict}
        return {"host": self.step.host, **self.step.record, **judged}


class Times(NamedTuple):
    """Seconds. One is None if there are no times, or if it falls on those that are `never`."""

    median: float | None
    p95: float | None
    never: int = 0


class FaultTotals(NamedTuple):
    faults: int
    found: int
    late: int
    missed: int
    wrong_gpu: int
    uncleared: int
    need_repair: int
    repaired: int
    excessive: int
    detect: Times
    clear: Times
    repair: Times


class AlertTotals(NamedTuple):
    """`faults` counts those that the alerts were the first to answer."""

    alerts: int
    false_alarms: int
    faults: int
    detect: Times
    clear: Times


class StepTotals(NamedTuple):
    steps: int
    idle_steps: int
    healthy_resets: int


class Summary(NamedTuple):
    faults: FaultTotals
    steps: StepTotals
    by_fault: dict[str, FaultTotals]
    by_alert: dict[str, AlertTotals]

    @property
    def false_alarms(self) -> int:
        return sum(totals.false_alarms for totals in self.by_alert.values())


class Check(NamedTuple):
    """One threshold of the gate, in words."""

    check: str
    limit: str
    value: str
    passed: bool


class Score(NamedTuple):
    """`regressions` is None with no baseline."""

    start: float
    end: float
    gate: list[Check]
    regressions: list[str] | None
    summary: Summary
    alerts_left_out: dict[str, int]
    faults_left_out: int
    clock_offsets: dict[str, float]
    faults: list[FaultResult]
    alerts: list[AlertResult]
    steps: list[StepResult]

    @property
    def passed(self) -> bool | None:
        """None with no gate."""
        return all(check.passed for check in self.gate) if self.gate else None

    def totals(self) -> Tree:
        return {
            **_document_of(self.summary.faults),
            "alerts": len(self.alerts),
            "false_alarms": self.summary.false_alarms,
            **_document_of(self.summary.steps),
            "regressions": None if self.regressions is None else len(self.regressions),
        }

    def document(self) -> Tree:
        by_fault, by_alert = self.summary.by_fault, self.summary.by_alert
        return {
            "version": VERSION,
            "passed": self.passed,
            "start": instant(self.start),
            "end": instant(self.end),
            "gate": [check._asdict() for check in self.gate],
            "regressions": self.regressions,
            "totals": self.totals(),
            "by_fault": {name: _document_of(totals) for name, totals in by_fault.items()},
            "by_alert": {name: _document_of(totals) for name, totals in by_alert.items()},
            "alerts_left_out": self.alerts_left_out,
            "faults_left_out": self.faults_left_out,
            "clock_offsets": self.clock_offsets,
            "faults": [result.document() for result in self.faults],
            "alerts": [result.document() for result in self.alerts],
            "steps": [result.document() for result in self.steps],
        }


def _document_of(totals: FaultTotals | AlertTotals | StepTotals) -> Tree:
    document = totals._asdict()
    for key, value in document.items():
        if isinstance(value, Times):
            document[key] = value._asdict()
    return document
