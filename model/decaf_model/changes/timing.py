"""Start and end timed faults. Whoever publishes next does it, so any writer can keep the time."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping

from decaf_model.base.durations import parse_duration, parse_instant
from decaf_model.changes import ledger
from decaf_model.node.fault import BARE_XID, FaultEntry, Timer
from decaf_model.node.node import Node


def request_of(entry: FaultEntry) -> str:
    return f"{entry.at or ''} {entry.after or ''}".strip()


def new_timer(entry: FaultEntry, now: float) -> Timer:
    start = now + parse_duration(entry.after or "0")
    if entry.at:
        start += parse_instant(entry.at) - time.time()
    end = start + parse_duration(entry.lasts) if entry.lasts else None
    return Timer(start, end, request_of(entry))


def timer_of(node: Node, entry: FaultEntry, now: float) -> Timer:
    return node.timers.get(entry.key) or new_timer(entry, now)


def seconds_to_next(node: Node) -> float | None:
    now, times = time.monotonic(), []
    for entry in node.overrides.faults:
        if entry.is_timed:
            timer = timer_of(node, entry, now)
            times.append(timer.start if entry.is_waiting or timer.end is None else timer.end)
    return min(times) - now if times else None


def is_due(node: Node) -> bool:
    left = seconds_to_next(node)
    return left is not None and left <= 0


def advance(node: Node) -> Node:
    """A fault that starts late is in force for one publish at least, so its Xid is never lost."""
    now, kept, timers, sent = time.monotonic(), [], {}, []
    for entry in node.overrides.faults:
        if not entry.is_timed and entry.key not in node.timers:
            kept.append(entry)
            continue
        timer = timer_of(node, entry, now)
        if timer.start <= now and entry.fault is BARE_XID:
            sent.append(entry)
        elif entry.is_waiting or timer.end is None or timer.end > now:
            kept.append(entry.started if timer.start <= now else entry)
            timers[kept[-1].key] = timer
    node = _with_timers(node, timers)
    if tuple(kept) == node.overrides.faults:
        return node
    return ledger.noted(node.with_overrides(node.overrides.with_faults(kept)), "timer", sent=sent)


def carried_over(node: Node) -> Node:
    """For a restart, which may be a reboot. Entries whose time has passed meanwhile go."""
    now = time.monotonic()
    if node.clock and node.clock[0] != boot_id():
        shift = node.clock[1] - (time.time() - now)
        moved = {
            key: x._replace(start=x.start + shift, end=None if x.end is None else x.end + shift)
            for key, x in node.timers.items()
        }
        node = _with_timers(node, moved)

    def is_past(entry: FaultEntry) -> bool:
        timer = timer_of(node, entry, now)
        last = timer.start if entry.fault is BARE_XID else timer.end
        return last is not None and last <= now

    kept = (entry for entry in node.overrides.faults if not is_past(entry))
    return node.with_overrides(node.overrides.with_faults(kept))


def _with_timers(node: Node, timers: Mapping[FaultEntry, Timer]) -> Node:
    clock = (boot_id(), time.time() - time.monotonic()) if timers else None
    return node._replace(timers=timers, clock=clock)


@functools.cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
