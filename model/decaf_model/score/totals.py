"""Counts, medians and 95th percentiles of a score's rows."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence

from decaf_model.base.tree import Tree
from decaf_model.node.fault import NO_STEP, RESET
from decaf_model.score import detection, remediation

Rows = Sequence[Tree]


def _spread(rows: Rows, key: str) -> Tree:
    """The percentile is by nearest rank, so it is a time that some fault took."""
    times = sorted(x for row in rows if (x := row.get(key)) is not None)
    if not times:
        return {"median": None, "p95": None}
    p95 = times[math.ceil(len(times) * 95 / 100) - 1]
    return {"median": round(statistics.median(times), 3), "p95": p95}


def of_faults(rows: Rows) -> Tree:
    outcomes = Counter(row["detection"] for row in rows)
    needy = [row for row in rows if row["least_step"] != NO_STEP]
    return {
        "faults": len(rows),
        **{x: outcomes[x] for x in (detection.FOUND, detection.LATE, detection.MISSED)},
        "wrong_gpu": sum(row.get("blame") == detection.WRONG for row in rows),
        "uncleared": sum(row.get("cleared") is False for row in rows),
        "need_repair": len(needy),
        "repaired": sum("step" in row for row in needy),
        "excessive": sum(row["repair"] == remediation.EXCESSIVE for row in rows),
        **{x: _spread(rows, f"time_to_{x}") for x in ("detect", "clear", "repair")},
    }


def of_alerts(rows: Rows) -> Tree:
    false = sum(row["verdict"] == detection.FALSE for row in rows)
    return {"alerts": len(rows), "false_alarms": false}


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
    return {name: of_faults(own) for name, own in _grouped(faults, lambda x: x["fault"]).items()}


def by_alert(alerts: Rows, faults: Rows) -> dict[str, Tree]:
    answered = _grouped([x for x in faults if "alert" in x], lambda x: alerts[x["alert"]]["name"])
    return {
        name: {
            **of_alerts(own),
            "faults": len(answered.get(name, ())),
            **{x: _spread(answered.get(name, ()), f"time_to_{x}") for x in ("detect", "clear")},
        }
        for name, own in _grouped(alerts, lambda x: x["name"]).items()
    }
