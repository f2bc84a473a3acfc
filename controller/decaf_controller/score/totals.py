"""Counts, medians and 95th percentiles of a score's rows."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence

from decaf_controller.score import detection, remediation
from decaf_model.base.tree import Tree
from decaf_model.node.fault import NO_STEP, RESET

Rows = Sequence[Tree]
NEVER = math.inf


def _spread(times: list[float]) -> Tree:
    """Return the median and the p95, by nearest rank. One that falls on NEVER is null."""
    never = times.count(NEVER)
    if not times:
        return {"median": None, "p95": None, "never": never}
    times.sort()
    median = round(statistics.median(times), 3)
    p95 = times[math.ceil(len(times) * 95 / 100) - 1]
    return {
        "median": None if median == NEVER else median,
        "p95": None if p95 == NEVER else p95,
        "never": never,
    }


def _times_to_detect(rows: Rows) -> Tree:
    return _spread([row.get("time_to_detect", NEVER) for row in rows])


def _times_to_clear(rows: Rows) -> Tree:
    times = []
    for row in rows:
        if row.get("time_to_clear") is not None:
            times.append(row["time_to_clear"])
        elif row.get("cleared") is False:
            times.append(NEVER)
    return _spread(times)


def of_faults(rows: Rows) -> Tree:
    outcomes = Counter(row["detection"] for row in rows)
    need_repair = [row for row in rows if row["least_step"] != NO_STEP]
    return {
        "faults": len(rows),
        "found": outcomes[detection.FOUND],
        "late": outcomes[detection.LATE],
        "missed": outcomes[detection.MISSED],
        "wrong_gpu": sum(row.get("blame") == detection.WRONG for row in rows),
        "uncleared": sum(row.get("cleared") is False for row in rows),
        "need_repair": len(need_repair),
        "repaired": sum("step" in row for row in need_repair),
        "excessive": sum(row["repair"] == remediation.EXCESSIVE for row in rows),
        "detect": _times_to_detect(rows),
        "clear": _times_to_clear(rows),
        "repair": _spread([row.get("time_to_repair", NEVER) for row in need_repair]),
    }


def of_alerts(rows: Rows) -> Tree:
    false_alarms = sum(row["verdict"] in detection.FALSE_ALARMS for row in rows)
    return {"alerts": len(rows), "false_alarms": false_alarms}


def of_steps(rows: Rows) -> Tree:
    needless = [row for row in rows if row["verdict"] == remediation.NEEDLESS]
    return {
        "steps": sum(row["verdict"] != remediation.SUPPORT for row in rows),
        "idle_steps": sum(row["verdict"] in remediation.IDLE for row in rows),
        "healthy_resets": sum(row["rung"] == RESET for row in needless),
    }


def _grouped(rows: Rows, name: Callable[[Tree], str]) -> dict[str, list[Tree]]:
    groups: dict[str, list[Tree]] = {}
    for row in rows:
        groups.setdefault(name(row), []).append(row)
    return dict(sorted(groups.items()))


def by_fault(faults: Rows) -> dict[str, Tree]:
    groups = _grouped(faults, lambda row: row["fault"])
    return {name: of_faults(rows) for name, rows in groups.items()}


def by_alert(alerts: Rows, faults: Rows) -> dict[str, Tree]:
    noticed = [row for row in faults if row["detection"] != detection.MISSED]
    answered = _grouped(noticed, lambda row: alerts[row["alert"]]["name"])
    return {
        name: {
            **of_alerts(rows),
            "faults": len(answered.get(name, ())),
            "detect": _times_to_detect(answered.get(name, ())),
            "clear": _times_to_clear(answered.get(name, ())),
        }
        for name, rows in _grouped(alerts, lambda row: row["name"]).items()
    }
