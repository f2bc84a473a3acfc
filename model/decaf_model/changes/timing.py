"""Start and end timed faults. Whoever publishes next does it, so any writer can keep the time.

`node["timers"]` has each timed entry's start and end on the monotonic clock, so that setting the
date moves neither. `node["timers_epoch"]` is that clock's zero as a date, for use after a reboot,
which `node["timers_boot"]` tells.
"""

from __future__ import annotations

import functools
import time

from decaf_model import journal
from decaf_model.base.durations import parse_duration, parse_instant
from decaf_model.base.tree import Tree
from decaf_model.faults import entries
from decaf_model.spec import overrides


def window(node: Tree, entry: Tree, now: float) -> tuple[float, float | None]:
    if known := node.get("timers", {}).get(entries.key_of(entry)):
        return known[0], known[1]
    start = now + parse_duration(entry.get("after", "0"))
    if "at" in entry:
        start += parse_instant(entry["at"]) - time.time()
    return start, start + parse_duration(entry["for"]) if "for" in entry else None


def is_timed(entry: Tree) -> bool:
    return "for" in entry or entries.is_waiting(entry)


def seconds_to_next(node: Tree) -> float | None:
    now, times = time.monotonic(), []
    for entry in filter(is_timed, node.get("overrides", {}).get("faults", ())):
        start, end = window(node, entry, now)
        times.append(start if entries.is_waiting(entry) or end is None else end)
    return min(times) - now if times else None


def is_due(node: Tree) -> bool:
    left = seconds_to_next(node)
    return left is not None and left <= 0


def advance(node: Tree) -> Tree:
    """A fault that starts late is in force for one publish at least, so its Xid is never lost."""
    now, kept, timers, sent = time.monotonic(), [], {}, []
    before = node["overrides"].get("faults", [])
    for entry in before:
        current = entry
        if is_timed(entry):
            start, end = window(node, entry, now)
            if not entries.is_waiting(entry) and end is not None and end <= now:
                continue
            if start <= now and entry["name"] == entries.OCCURRENCES:
                sent.append(entry)
                continue
            current = entries.started(entry) if start <= now else entry
            if is_timed(current):
                timers[entries.key_of(current)] = [start, end]
        kept.append(current)
    node = _with_timers(node, timers)
    if kept == before:
        return node
    document = overrides.tidy({**node["overrides"], "faults": kept})
    return journal.noted({**node, "overrides": document, "unsaved": True}, "timer", sent=sent)


def carried_over(node: Tree, kept: list[Tree]) -> tuple[Tree, list[Tree]]:
    """For a restart, which may be a reboot: the timers, and the entries whose time is not past."""
    now = time.monotonic()
    rebooted = "timers" in node and node.get("timers_boot") != boot_id()
    shift = node["timers_epoch"] - (time.time() - now) if rebooted else 0
    moved = {
        key: [None if instant is None else instant + shift for instant in instants]
        for key, instants in node.get("timers", {}).items()
    }
    node = _with_timers(node, moved)

    def is_past(entry: Tree) -> bool:
        start, end = window(node, entry, now)
        last = start if entry["name"] == entries.OCCURRENCES else end
        return last is not None and last <= now

    return node, [entry for entry in kept if not is_past(entry)]


def _with_timers(node: Tree, timers: Tree) -> Tree:
    rest = {key: value for key, value in node.items() if not key.startswith("timers")}
    if not timers:
        return rest
    epoch = time.time() - time.monotonic()
    return {**rest, "timers": timers, "timers_epoch": epoch, "timers_boot": boot_id()}


@functools.cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
