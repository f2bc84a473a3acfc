"""Put a score together. It is the document that score.json holds."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping

from decaf_controller.score import baseline, collector, gate, placing, totals
from decaf_controller.score.alerts import Alert
from decaf_controller.score.detection import Detection
from decaf_controller.score.remediation import Remediation
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.truth import Episode, Truth, instant
from decaf_model.base.tree import Tree

# A quote that a letter follows opens a string, so this is never inside one.
_NEXT_ROW = re.compile(r'\}, \{"(?=[a-z])')


def _times(episode: Episode, truth: Truth) -> Tree:
    is_shifted = episode.host in truth.offsets
    return {"start": instant(episode.start), "end": instant(episode.end)} if is_shifted else {}


@collector.paused()
def score(
    truth: Truth,
    alerts: Collection[Alert],
    card: Scorecard,
    *,
    names: Mapping[str, Collection[str]] | None = None,
    earlier: Tree | None = None,
) -> Tree:
    placed, left_out = placing.place(alerts, truth, names or {}, card)
    detection, remediation = Detection(truth, placed, card), Remediation(truth, card)
    faults = [
        {"host": x.host, **x.record, **_times(x, truth), **detection.of(x), **remediation.of(x)}
        for x in truth.episodes
        if x.is_scored
    ]
    fired = [
        {
            "name": x.kind.name,
            "host": x.host,
            "gpu": x.gpu,
            "start": instant(x.fired),
            "end": instant(x.ended),
            "verdict": verdict,
            "labels": x.labels,
        }
        for x, verdict in zip(placed, detection.verdicts)
    ]
    steps = remediation.steps()
    sums: Tree = {
        "totals": {**totals.of_faults(faults), **totals.of_alerts(fired), **totals.of_steps(steps)},
        "by_fault": totals.by_fault(faults),
        "by_alert": totals.by_alert(fired, faults),
    }
    worse = baseline.regressions(earlier, sums, card.tolerance) if earlier else None
    sums["totals"]["regressions"] = None if worse is None else len(worse)
    checks = gate.checks(card.gate, sums["totals"])
    return {
        "version": baseline.VERSION,
        "passed": all(x["passed"] for x in checks) if checks else None,
        "start": instant(truth.start),
        "end": instant(truth.end),
        "gate": checks,
        "regressions": worse,
        **sums,
        "alerts_left_out": left_out,
        "faults_left_out": len(truth.episodes) - len(faults),
        "clock_offsets": truth.offsets,
        "faults": faults,
        "alerts": fired,
        "steps": steps,
    }


def as_json(score: Tree) -> str:
    """A row to a line, which diffs well and is many times quicker to write than indented JSON."""

    def lines(value: object) -> str:
        if isinstance(value, list) and value:
            rows = _NEXT_ROW.sub('},\n  {"', json.dumps(value, check_circular=False)[1:-1])
            return f"[\n  {rows}\n ]"
        return json.dumps(value, indent=1).replace("\n", "\n ")

    return "{\n" + ",\n".join(f' "{key}": {lines(x)}' for key, x in score.items()) + "\n}\n"
