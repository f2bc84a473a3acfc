"""Hold a score's totals against a scorecard's thresholds."""

from __future__ import annotations

import math
from collections.abc import Mapping

from decaf_controller.score.results import Check, Summary, Times
from decaf_model.base.durations import format_duration, parse_duration


def checks(
    thresholds: Mapping[str, str | float], summary: Summary, regressions: list[str] | None
) -> list[Check]:
    """Return a check for each threshold. With no baseline, `max_regressions` has none."""
    faults = summary.faults
    shares = {
        "min_detected": (faults.found, faults.faults),
        "min_repaired": (faults.repaired, faults.need_repair),
    }
    times = {
        "max_detect_p95": faults.detect,
        "max_clear_p95": faults.clear,
        "max_repair_p95": faults.repair,
    }
    counts = {
        "max_wrong_gpu": faults.wrong_gpu,
        "max_false_alarms": summary.false_alarms,
        "max_uncleared": faults.uncleared,
        "max_excessive": faults.excessive,
        "max_idle_steps": summary.steps.idle_steps,
        "max_healthy_resets": summary.steps.healthy_resets,
        "max_regressions": None if regressions is None else len(regressions),
    }
    made = []
    for name, limit in thresholds.items():
        if name in shares:
            made.append(_check_share(name, float(limit), *shares[name]))
        elif name in times:
            made.append(_check_p95(name, str(limit), times[name]))
        else:
            count = counts[name]
            if count is not None:
                made.append(Check(name, str(limit), str(count), count <= int(limit)))
    return made


def _check_share(name: str, limit: float, part: int, whole: int) -> Check:
    share = 100 * part / whole if whole else 100
    shown = math.floor(share * 10) / 10  # So that one miss in a million does not read as 100%.
    return Check(name, f"{limit:.10g}%", f"{shown:g}%", share >= limit)


def _check_p95(name: str, limit: str, times: Times) -> Check:
    if times.p95 is not None:
        return Check(name, limit, format_duration(times.p95), times.p95 <= parse_duration(limit))
    if times.never:
        return Check(name, limit, "never", passed=False)
    return Check(name, limit, "none", passed=True)
