"""Compare a score with an earlier one."""

from __future__ import annotations

import json

from decaf_controller.score import text_files
from decaf_controller.score.results import (
    VERSION,
    AlertTotals,
    FaultTotals,
    StepTotals,
    Summary,
    Times,
)
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree

MAX_BYTES = 512 << 20
SLOWER = 1.25
_TIMES_KEYS = ("detect", "clear", "repair")


def load(path: str) -> Summary:
    """Return the summary of a score.json."""
    text = text_files.read(path, MAX_BYTES)
    try:
        score = json.loads(text)
        if score["version"] > VERSION:
            cause = f"version {score['version']} is newer than this release of Decaf reads"
            raise DecafError(cause, path)
        return summary_in(score)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DecafError("not a score; give the score.json of an earlier run", path) from None


def summary_in(score: Tree) -> Summary:
    by_fault = {
        name: FaultTotals(**_values(totals, FaultTotals._fields))
        for name, totals in score["by_fault"].items()
    }
    by_alert = {
        name: AlertTotals(**_values(totals, AlertTotals._fields))
        for name, totals in score["by_alert"].items()
    }
    faults = FaultTotals(**_values(score["totals"], FaultTotals._fields))
    steps = StepTotals(**_values(score["totals"], StepTotals._fields))
    return Summary(faults, steps, by_fault, by_alert)


def _values(totals: Tree, keys: tuple[str, ...]) -> Tree:
    """Return those keys of stored totals, each with its type."""
    return {key: _times(totals[key]) if key in _TIMES_KEYS else int(totals[key]) for key in keys}


def _times(stored: Tree) -> Times:
    median = None if stored["median"] is None else float(stored["median"])
    p95 = None if stored["p95"] is None else float(stored["p95"])
    return Times(median, p95, int(stored.get("never", 0)))


def regressions(old: Summary, new: Summary, noise: float) -> list[str]:
    """Say what got worse, of the faults that both drills played. A time must grow by `noise`."""
    played_in_both = [name for name in new.by_fault if name in old.by_fault]
    if not played_in_both:
        raise DecafError("the baseline has none of this drill's faults, so nothing can be compared")
    worse = []
    for name in played_in_both:
        for change in _of_fault(old.by_fault[name], new.by_fault[name], noise):
            worse.append(f"{name}: {change}")
    for name, totals in new.by_alert.items():
        before = old.by_alert[name].false_alarms if name in old.by_alert else 0
        if totals.false_alarms > before:
            worse.append(f"{name}: {totals.false_alarms} false alarms, was {before}")
    for words, before, now in (
        ("wrong GPUs blamed", old.faults.wrong_gpu, new.faults.wrong_gpu),
        ("alerts that did not clear", old.faults.uncleared, new.faults.uncleared),
        ("excessive repairs", old.faults.excessive, new.faults.excessive),
        ("steps that did nothing", old.steps.idle_steps, new.steps.idle_steps),
        ("resets of healthy GPUs", old.steps.healthy_resets, new.steps.healthy_resets),
    ):
        if now > before:
            worse.append(f"{words}: {now}, was {before}")
    return worse


def _of_fault(old: FaultTotals, new: FaultTotals, noise: float) -> list[str]:
    worse = []
    if new.found * old.faults < old.found * new.faults:
        worse.append(f"found {new.found} of {new.faults}, was {old.found} of {old.faults}")
    if new.repaired * old.need_repair < old.repaired * new.need_repair:
        was = f"{old.repaired} of {old.need_repair}"
        worse.append(f"repaired {new.repaired} of {new.need_repair}, was {was}")
    has_lower_share = bool(worse)
    for verb, before, now in (
        ("detect", old.detect, new.detect),
        ("clear", old.clear, new.clear),
        ("repair", old.repair, new.repair),
    ):
        if before.median is None:
            continue
        if now.median is None:
            if now.never and not has_lower_share:
                worse.append(f"median time to {verb} never, was {before.median:.1f} s")
        elif now.median > max(before.median * SLOWER, before.median + noise):
            worse.append(f"median time to {verb} {now.median:.1f} s, was {before.median:.1f} s")
    return worse
