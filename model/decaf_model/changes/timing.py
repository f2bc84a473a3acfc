"""Start and end timed faults. Whoever publishes next does it, so any writer can keep the time."""

from __future__ import annotations

import zlib
from collections.abc import Mapping

from decaf_model.base.clock import Now
from decaf_model.base.durations import (
    format_duration,
    format_instant,
    parse_duration,
    parse_instant,
)
from decaf_model.base.errors import DecafError
from decaf_model.changes import recording
from decaf_model.node.fault import ALL, BARE_XID, FaultEntry, Timer
from decaf_model.node.node import Node

# No timer runs, but a client may cure a fault that comes back. Somebody must be there to see it.
WATCH_SECONDS = 3600.0
# How late an Xid may be sent, and a fault that is shorter than this may start.
LATE_SECONDS = 5.0
MAX_PLAYED = 1000


def request_of(entry: FaultEntry) -> str:
    return f"{entry.at or ''} {entry.after or ''}".strip()


def new_timer(entry: FaultEntry, now: Now) -> Timer:
    start = now.monotonic + parse_duration(entry.after or "0")
    if entry.at:
        start += parse_instant(entry.at) - now.wall
    end = start + parse_duration(entry.lasts) if entry.lasts else None
    return _present_turn(entry, Timer(start, end, None if entry.pause else request_of(entry)), now)


def _present_turn(entry: FaultEntry, timer: Timer, now: Now) -> Timer:
    """Move the timer of an intermittent fault, on its beat, to the first turn that is not over."""
    if not entry.every or timer.end is None or timer.end > now.monotonic:
        return timer
    period = parse_duration(entry.every)
    shift = period * ((now.monotonic - timer.end) // period + 1)
    return timer._replace(start=timer.start + shift, end=timer.end + shift)


def _last_moment(entry: FaultEntry, timer: Timer) -> float | None:
    """Return when a turn is over, or None if it has no end."""
    return timer.start if entry.fault is BARE_XID else timer.end


def is_over(entry: FaultEntry, now: Now) -> bool:
    """Return whether an entry names a date, and all of its time has passed."""
    if not entry.at:
        return False
    last = _last_moment(entry, new_timer(entry, now))
    allowance = LATE_SECONDS if entry.fault is BARE_XID else 0
    return last is not None and last + allowance <= now.monotonic


def require_in_time(entry: FaultEntry, now: Now) -> None:
    """Refuse a new entry whose time has passed, as it could only happen at another time."""
    if is_over(entry, now):
        what = f"Xid {entry.code}" if entry.fault is BARE_XID else entry.fault.name
        raise DecafError(
            f"the time of {what} from {entry.at} has passed, as this host's clock says"
            f" {format_instant(now.wall)}; give a later time, or leave out at"
        )


def _checksum(entry: FaultEntry) -> int:
    return zlib.crc32(entry._replace(episode=None).label.encode())


def was_played(node: Node, entry: FaultEntry) -> bool:
    """Return whether this very entry has already started at the date that it names."""
    return bool(entry.at) and _checksum(entry) in node.played


def timer_of(node: Node, entry: FaultEntry, now: Now) -> Timer:
    return node.timers.get(entry.key) or new_timer(entry, now)


def _needs_timer(entry: FaultEntry) -> bool:
    return entry.is_timed or entry.is_in_onset


def seconds_to_next(node: Node, now: Now) -> float | None:
    times = []
    for entry in node.overrides.faults:
        if entry.returns_after:
            times.append(now.monotonic + WATCH_SECONDS)
        if not _needs_timer(entry):
            continue
        if not (timer := node.timers.get(entry.key)):
            return 0.0  # A publish starts it.
        if entry.is_waiting:
            times.append(timer.start)
        else:
            times += [x for x in (timer.end, _next_repeat(entry, timer)) if x is not None]
    return min(times) - now.monotonic if times else None


def _next_repeat(entry: FaultEntry, timer: Timer) -> float | None:
    if not (onset := entry.fault.onset) or not entry.is_in_onset:
        return None
    return timer.start + onset.seconds_apart * (1 + (entry.repeated or 0))


def is_due(node: Node, now: Now) -> bool:
    left = seconds_to_next(node, now)
    return left is not None and left <= 0


def advance(node: Node, now: Now) -> Node:
    """Start and end what is due.

    A fault that starts a little late is in force for one publish at least, so its Xid is not lost.
    One whose whole time passed while nobody ran the timers does not happen.
    """
    kept, timers, sent = [], {}, []
    played = list(node.played)
    for entry in node.overrides.faults:
        if not _needs_timer(entry) and entry.key not in node.timers:
            kept.append(_with_load(node, entry))
            continue
        timer = timer_of(node, entry, now)
        if _was_missed(entry, timer, now):
            if not entry.every:
                continue
            timer = _present_turn(entry, timer, now)
        if entry.at and timer.start <= now.monotonic:
            played.append(_checksum(entry))
        if timer.start <= now.monotonic and entry.fault is BARE_XID:
            sent.append(entry)
        elif later := _moved_on(entry, timer, now):
            kept.append(_with_load(node, later[0]))
            timers[later[0].key] = later[1]
    node = _with_timers(node, timers, now)._replace(played=tuple(played[-MAX_PLAYED:]))
    if tuple(kept) == node.overrides.faults:
        return node
    had_spread = {entry.key for entry in node.overrides.faults if entry.under_load}
    spread = [entry for entry in kept if entry.under_load and entry.key not in had_spread]
    node = node.with_overrides(node.overrides.with_faults(kept))
    return recording.record_changes(node, "timer", now, sent=sent, spread=spread)


def _was_missed(entry: FaultEntry, timer: Timer, now: Now) -> bool:
    last = _last_moment(entry, timer)
    return entry.is_waiting and last is not None and last + LATE_SECONDS <= now.monotonic


def _moved_on(entry: FaultEntry, timer: Timer, now: Now) -> tuple[FaultEntry, Timer] | None:
    """None once it is over."""
    if entry.is_waiting:
        return entry.started if timer.start <= now.monotonic else entry, timer
    if timer.end is None or timer.end > now.monotonic:
        while (due := _next_repeat(entry, timer)) is not None and due <= now.monotonic:
            entry = entry._replace(repeated=(entry.repeated or 0) + 1)
        return entry, timer
    if not entry.every:
        return None
    pause = parse_duration(entry.every) - (timer.end - timer.start)
    return entry.paused(format_duration(pause)), _present_turn(entry, timer, now)


def _with_load(node: Node, entry: FaultEntry) -> FaultEntry:
    """Note that a GPU has been lost while it computed, as its processes will not last."""
    is_loss = entry.fault.symptoms.lost and entry.fault.action != "none" and not entry.is_waiting
    if not is_loss or entry.under_load or entry.gpu == ALL or entry.gpu not in node.profile.indexes:
        return entry
    computes = any(process.is_compute for process in node.overridden(entry.gpu).processes)
    return entry._replace(under_load=True) if computes else entry


def carried_over(node: Node, now: Now) -> Node:
    """For a restart, which may be a reboot. Entries whose time has passed meanwhile go."""
    if node.clock and node.clock[0] != now.boot_id:
        shift = node.clock[1] - now.booted_at
        moved = {
            key: x._replace(start=x.start + shift, end=None if x.end is None else x.end + shift)
            for key, x in node.timers.items()
        }
        node = _with_timers(node, moved, now)

    def is_past(entry: FaultEntry) -> bool:
        last = _last_moment(entry, timer_of(node, entry, now))
        return last is not None and last <= now.monotonic and not entry.every

    kept = (entry for entry in node.overrides.faults if not is_past(entry))
    return node.with_overrides(node.overrides.with_faults(kept))


def _with_timers(node: Node, timers: Mapping[FaultEntry, Timer], now: Now) -> Node:
    clock = (now.boot_id, now.booted_at) if timers else None
    return node._replace(timers=timers, clock=clock)
