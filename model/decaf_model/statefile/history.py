"""What a publish inherits from the one before it: running counters, faults and recent events."""

from __future__ import annotations

import json
import time
from typing import Any

from decaf_model.base.tree import Tree, get
from decaf_model.faults.catalogue import FAULTS
from decaf_model.statefile.layout import EVENT

RING_SIZE = 1024
SINGLE_BIT_ECC, DOUBLE_BIT_ECC, PSTATE, XID, CLOCK = 0x1, 0x2, 0x4, 0x8, 0x10
RECOVERY_ACTION, ACTION_CHANGED = 0x8000, 154  # An event, and its Xid in the kernel log.
CLOCK_MONOTONIC_COARSE = 6
ECC_WATCHES = {
    SINGLE_BIT_ECC: ("ecc.errors.volatile.single_bit", "ecc.sram.volatile.correctable"),
    DOUBLE_BIT_ECC: ("ecc.errors.volatile.double_bit", "ecc.sram.volatile.uncorrectable"),
}


def now() -> int:
    """The library's clock. Setting the date does not move it."""
    return time.clock_gettime_ns(CLOCK_MONOTONIC_COARSE)


class History:
    """Built up during one compile, from the `export()` of the last.

    The two rings stay encoded, as decoding them would be most of a publish's work. `events` are
    packed EVENT records. A message, which is for the kernel log, is a line of JSON.
    """

    def __init__(self, previous: Tree, instant: int) -> None:
        self._previous, self._now = previous, instant
        self.origin: int = previous.get("origin", instant)
        self.origin_wall_us: int = previous.get("origin_wall_us", time.time_ns() // 1000)
        self.events: bytes = previous.get("events", b"")
        self._messages: bytes = previous.get("messages", b"")
        self._last_unsaid: int = previous.get("last_unsaid", 0)
        self.last_dropped: int = previous.get("last_dropped", 0)
        # Ids start from the clock, so they keep rising even if the file is lost and made again.
        self.last_id: int = previous.get("last_id", instant)
        self._loaded_after = previous.get("loaded_after", self.last_id)
        self.kept: Tree = {}

    def export(self) -> Tree:
        return {
            "origin": self.origin,
            "origin_wall_us": self.origin_wall_us,
            "events": self.events,
            "messages": self._messages,
            "last_unsaid": self._last_unsaid,
            "last_dropped": self.last_dropped,
            "last_id": self.last_id,
            "loaded_after": self._loaded_after,
            "kept": self.kept,
        }

    def accrual(self, key: str, rate: float) -> list[float]:
        """A counter that climbs by `rate` a second from where it stood. Rate 0 clears it."""
        if not rate:
            return [0.0, 0.0, 0]
        base, old_rate, since = self.recall(key) or (0.0, rate, self._now)
        if old_rate != rate:
            base, since = base + old_rate * max(0, self._now - since) / 1e9, self._now
        self.kept[key] = [base, rate, since]
        return [base, rate, since]

    def fault(self, gpu: int, failure: Tree) -> int:
        """An id for a failure: 0 for none, and a new one whenever it differs from the last."""
        if failure.get("mode", "healthy") == "healthy":
            return 0
        triggers = [failure.get(key) or 0 for key in ("after_calls", "probability", "seed")]
        xid = get(failure, "xid.code") or 0
        signature, key = [failure["mode"], xid, *triggers], f"{gpu}/fault"
        known, fault_id = self.recall(key) or (None, 0)
        if known != signature:
            fault_id = self._next_id()
            # With a trigger, the library raises these itself, in the process that trips it.
            at_once = not any(triggers[:2])
            if xid:
                self._say(gpu, xid)
            if xid and at_once:
                self._emit(gpu, XID, xid)
            if at_once and failure["mode"] == "ecc_uncorrectable":
                self._emit(gpu, DOUBLE_BIT_ECC)
        self.kept[key] = [signature, fault_id]
        return int(fault_id)

    def watch(self, gpu: int, event: int, values: list[float], *, rising: bool = False) -> None:
        """Raise an event when `values` differ from last time or, with `rising`, when one grew."""
        key = f"{gpu}/event{event}"
        before = self.recall(key) or values
        if any(new > old if rising else new != old for old, new in zip(before, values)):
            self._emit(gpu, event)
        self.kept[key] = values

    def watch_action(self, gpu: int, action: int) -> None:
        key = f"{gpu}/action"
        (before,) = self.recall(key) or [action]
        if action != before:
            self._emit(gpu, RECOVERY_ACTION, action)
        if action not in (0, before):
            self._say(gpu, ACTION_CHANGED, {"actions": [before, action]})
        self.kept[key] = [action]

    def announce(self, record: Tree) -> None:
        """Raise the Xids of a journal record: a named fault that has started, or bare ones."""
        name, xid, count = record["fault"], record.get("xid"), record.get("count", 1)
        if name in FAULTS and xid == ACTION_CHANGED:
            return  # It comes with the change of action.
        gpu = record["gpu"] if isinstance(record["gpu"], int) else 0
        self._say(gpu, xid or name, {"link": record["link"]} if "link" in record else {}, count)
        if xid:
            self._emit(gpu, XID, xid, count)

    def keep(self, key: str, value: Any) -> None:
        if value:
            self.kept[key] = value

    def recall_by_gpu(self) -> dict[int, Tree]:
        found: dict[int, Tree] = {}
        for key, value in self._previous.get("kept", {}).items():
            found.setdefault(int(key.partition("/")[0]), {})[key] = value
        return found

    def recall(self, key: str) -> Any:
        return self._previous.get("kept", {}).get(key)

    def _next_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _emit(self, gpu: int, event: int, data: int = 0, count: int = 1) -> None:
        self.last_id += max(0, count - RING_SIZE - 1)
        for _ in range(min(count, RING_SIZE + 1)):
            self.events += EVENT.struct.pack(self._next_id(), gpu, event, data)
        if (over := len(self.events) - RING_SIZE * EVENT.struct.size) > 0:
            self.last_dropped = EVENT.struct.unpack_from(self.events, over - EVENT.struct.size)[0]
            self.events = self.events[over:]

    def _say(self, gpu: int, what: int | str, detail: Tree | None = None, count: int = 1) -> None:
        message = json.dumps([self._next_id(), gpu, what, detail or {}, count])
        self._messages += message.encode() + b"\n"
        if self._messages.count(b"\n") > RING_SIZE:
            oldest, _, self._messages = self._messages.partition(b"\n")
            self._last_unsaid = json.loads(oldest)[0]


def messages(past: Tree) -> list[tuple[int, int, int | str, Tree, int]]:
    """Each has its sequence, its GPU, an Xid or the name of a fault that has none, what its text
    needs, and how often it is said.
    """
    return list(json.loads(b"[%b]" % b",".join(past["messages"].splitlines())))


def accrued(past: Tree, key: str) -> int:
    base, rate, since = past.get("kept", {}).get(key) or (0, 0, 0)
    return int(base + rate * max(0, now() - since) / 1e9)


def after_driver_reload(previous: Tree) -> Tree:
    """Counters and faults start afresh. Events stay, for clients that have not read them yet."""
    return {key: previous[key] for key in ("events", "last_dropped", "last_id") if key in previous}
