"""Compare a score with an earlier one."""

from __future__ import annotations

import json
from collections.abc import Iterator

from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree

VERSION = 1
MAX_BYTES = 512 << 20
SLOWER = 1.25
_COUNTS = {
    "wrong_gpu": "wrong GPUs blamed",
    "uncleared": "alerts that did not clear",
    "excessive": "excessive repairs",
    "idle_steps": "steps that did nothing",
    "healthy_resets": "resets of healthy GPUs",
}


def load(path: str) -> Tree:
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", path)
    try:
        score: Tree = json.loads(document.decode(data))
        if score["version"] > VERSION:
            cause = f"version {score['version']} is newer than this release of Decaf reads"
            raise DecafError(cause, path)
        regressions(score, score, 0)  # It reads all that a comparison needs.
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DecafError("not a score; give the score.json of an earlier run", path) from None
    return score


def _of_fault(old: Tree, new: Tree, noise: float) -> Iterator[str]:
    shares = []
    for part, whole in (("found", "faults"), ("repaired", "need_repair")):
        if new[part] * old[whole] < old[part] * new[whole]:
            shares.append(f"{part} {new[part]} of {new[whole]}, was {old[part]} of {old[whole]}")
    yield from shares
    for key in ("detect", "clear", "repair"):
        before, now = old[key]["median"], new[key]["median"]
        if before is None:
            continue
        if now is None and new[key].get("never") and not shares:
            yield f"median time to {key} never, was {before:.1f} s"
        elif now is not None and now > max(before * SLOWER, before + noise):
            yield f"median time to {key} {now:.1f} s, was {before:.1f} s"


def regressions(old: Tree, new: Tree, noise: float) -> list[str]:
    """Only faults that both drills played are compared. A time must grow by over `noise`."""
    if old["by_fault"].keys().isdisjoint(new["by_fault"]):
        raise DecafError("the baseline has none of this drill's faults, so nothing can be compared")
    found = [
        f"{name}: {change}"
        for name, own in new["by_fault"].items()
        if name in old["by_fault"]
        for change in _of_fault(old["by_fault"][name], own, noise)
    ]
    for name, own in new["by_alert"].items():
        if own["false_alarms"] > (before := old["by_alert"].get(name, {}).get("false_alarms", 0)):
            found.append(f"{name}: {own['false_alarms']} false alarms, was {before}")
    for key, words in _COUNTS.items():
        if new["totals"][key] > old["totals"][key]:
            found.append(f"{words}: {new['totals'][key]}, was {old['totals'][key]}")
    return found
