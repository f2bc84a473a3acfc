"""A score in a few lines, for a terminal."""

from __future__ import annotations

from decaf_controller.score import detection
from decaf_model.base.errors import one_line
from decaf_model.base.tables import table
from decaf_model.base.tree import Tree

MOST_LISTED = 10


def place(row: Tree) -> str:
    return str(row["host"]) + (f" GPU {row['gpu']}" if row["gpu"] not in (None, "all") else "")


def misses(score: Tree) -> list[Tree]:
    return [x for x in score["faults"] if x["detection"] != detection.FOUND]


def false_alarms(score: Tree) -> list[Tree]:
    return [x for x in score["alerts"] if x["verdict"] in detection.FALSE_ALARMS]


def failure(check: Tree) -> str:
    return f"{check['check']} is {check['limit']}, got {check['value']}"


def verdict(score: Tree) -> str:
    if score["passed"] is None:
        return "No gate is set."
    failed = "; ".join(failure(x) for x in score["gate"] if not x["passed"])
    return f"The gate failed: {failed}." if failed else "The gate passed."


def _times(spread: Tree) -> str | None:
    if spread["median"] is None:
        return "never" if spread["never"] else None
    if spread["p95"] is None:
        return f"{spread['median']:.1f} s/never"
    return f"{spread['median']:.1f}/{spread['p95']:.1f} s"


def _row(name: str, own: Tree) -> Tree:
    return {
        "fault": name,
        "found": f"{own['found']}/{own['faults']}",
        "detect_p50/p95": _times(own["detect"]),
        "clear": _times(own["clear"]),
        "repaired": f"{own['repaired']}/{own['need_repair']}",
        "repair": _times(own["repair"]),
    }


def _listed(heading: str, items: list[str]) -> list[str]:
    more = [f"and {len(items) - MOST_LISTED:,} more"] * (len(items) > MOST_LISTED)
    return [one_line(f"{heading}: {x}") for x in items[:MOST_LISTED] + more]


def _advice(score: Tree) -> list[str]:
    """Say why a score may be lower than its reader expects."""
    if not score["alerts"]:
        left_out = score["alerts_left_out"].items()
        reasons = [f"{count:,} {why.replace('_', ' ')}" for why, count in left_out if count]
        detail = f" ({', '.join(reasons)})" if reasons else ""
        return [f"The source has no alert of this drill{detail}."]
    hosts = {row["host"] for row in misses(score)}
    related = [row for row in score["alerts"] if row["verdict"] == detection.RELATED]
    names = sorted({row["name"] for row in related if row["host"] in hosts})
    return _listed("Fired beside a fault, but answers it only if `expect` says so", names)


def lines(score: Tree) -> list[str]:
    sums = score["totals"]
    return [
        *table([*(_row(*x) for x in score["by_fault"].items()), _row("all", sums)]),
        f"Wrong GPU: {sums['wrong_gpu']}. False alarms: {sums['false_alarms']}."
        f" Excessive repairs: {sums['excessive']}. Steps that did nothing: {sums['idle_steps']}."
        f" Healthy GPUs reset: {sums['healthy_resets']}.",
        *_listed("Not found in time", [f"{x['fault']} on {place(x)}" for x in misses(score)]),
        *_listed("False alarm", [f"{x['name']} on {place(x)}" for x in false_alarms(score)]),
        *_advice(score),
        *_listed("Regression", score["regressions"] or []),
        verdict(score),
    ]
