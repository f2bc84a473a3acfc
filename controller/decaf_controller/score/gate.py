"""Hold a score's totals against a scorecard's thresholds."""

from __future__ import annotations

import math

from decaf_model.base.durations import format_duration, parse_duration
from decaf_model.base.tree import Tree

_SHARES = {"min_detected": ("found", "faults"), "min_repaired": ("repaired", "need_repair")}


def _check(key: str, limit: str | float, totals: Tree) -> tuple[str, str, bool]:
    name = key.partition("_")[2]
    if key in _SHARES:
        part, whole = (totals[x] for x in _SHARES[key])
        share = 100 * part / whole if whole else 100
        # Rounded down, so that one miss in a million does not read as 100%.
        return f"{limit}%", f"{math.floor(share * 10) / 10:g}%", share >= float(limit)
    if isinstance(limit, str):
        times = totals[name.removesuffix("_p95")]
        if times["p95"] is None:  # What never happened was not in time.
            return limit, "never" if times["never"] else "none", not times["never"]
        return limit, format_duration(times["p95"]), times["p95"] <= parse_duration(limit)
    return str(limit), str(totals[name]), totals[name] <= limit


def checks(gate: Tree, totals: Tree) -> list[Tree]:
    """`max_regressions` is checked only where there is a baseline."""
    return [
        {"check": key, **dict(zip(("limit", "value", "passed"), _check(key, limit, totals)))}
        for key, limit in gate.items()
        if key != "max_regressions" or totals["regressions"] is not None
    ]
