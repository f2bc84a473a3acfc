"""What a publish inherits from the one before it: running counters, faults and recent events."""

from __future__ import annotations

import time
from typing import Any

from decaf_model.tree import Tree, get

RING_SIZE = 1024
SINGLE_BIT_ECC, DOUBLE_BIT_ECC, PSTATE, XID, CLOCK = 0x1, 0x2, 0x4, 0x8, 0x10
LOG_ONLY = 0  # An Xid for the kernel log, which no event set takes.
CLOCK_MONOTONIC_COARSE = 6
ECC_WATCHES = {
    SINGLE_BIT_ECC: ("ecc.errors.volatile.single_bit", "ecc.sram.volatile.correctable"),
    DOUBLE_BIT_ECC: ("ecc.errors.volatile.double_bit", "ecc.sram.volatile.uncorrectable"),
}


def now() -> int:
    """The library's clock. Setting the date does not move it."""
    return time.clock_gettime_ns(CLOCK_MONOTONIC_COARSE)


class History:
    """Built up during one compile, from the `export()` of the last."""

    def __init__(self, previous: Tree, instant: int) -> None:
        self._previous, self._now = previous, instant
        self.origin: int = previous.get("origin", instant)
        self.origin_wall_us: int = previous.get("origin_wall_us", time.time_ns() // 1000)
        self.events: list[Tree] = list(previous.get("events", []))
        self.last_dropped: int = previous.get("last_dropped", 0)
        # Ids start from the clock, so they keep rising even if the file is lost and made again.
        self.last_id: int = previous.get("last_id", instant)
        self._loaded_after = previous.get("loaded_after", self.last_id)
        self._kept: Tree = {}

    def export(self) -> Tree:
        return {
            "origin": self.origin,
            "origin_wall_us": self.origin_wall_us,
            "events": self.events,
            "last_dropped": self.last_dropped,
            "last_id": self.last_id,
            "loaded_after": self._loaded_after,
            "kept": self._kept,
        }

    def accrual(self, key: str, rate: float) -> list[float]:
        """A counter that climbs by `rate` a second from where it stood. Rate 0 clears it."""
        if not rate:
            return [0.0, 0.0, 0]
        base, old_rate, since = self.recall(key) or (0.0, rate, self._now)
        if old_rate != rate:
            base, since = base + old_rate * max(0, self._now - since) / 1e9, self._now
        self._kept[key] = [base, rate, since]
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
                self._emit(gpu, XID if at_once else LOG_ONLY, xid)
            if at_once and failure["mode"] == "ecc_uncorrectable":
                self._emit(gpu, DOUBLE_BIT_ECC)
        self._kept[key] = [signature, fault_id]
        return int(fault_id)

    def watch(self, gpu: int, event: int, values: list[float], *, rising: bool = False) -> None:
        """Raise an event when `values` differ from last time or, with `rising`, when one grew."""
        key = f"{gpu}/event{event}"
        before = self.recall(key) or values
        if any(new > old if rising else new != old for old, new in zip(before, values)):
            self._emit(gpu, event)
        self._kept[key] = values

    def keep(self, key: str, value: Any) -> None:
        if value:
            self._kept[key] = value

    def recall(self, key: str) -> Any:
        return self._previous.get("kept", {}).get(key)

    def _next_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _emit(self, gpu: int, event: int, data: int = 0) -> None:
        self.events.append({"sequence": self._next_id(), "gpu": gpu, "type": event, "data": data})
        if len(self.events) > RING_SIZE:
            self.last_dropped = self.events.pop(0)["sequence"]


def after_driver_reload(previous: Tree) -> Tree:
    """Counters and faults start afresh. Events stay, for clients that have not read them yet."""
    return {key: previous[key] for key in ("events", "last_dropped", "last_id") if key in previous}
