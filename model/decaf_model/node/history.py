"""What a publish inherits from the one before it: running counters, and recent events."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from decaf_model.base.clock import Now
from decaf_model.base.tree import Tree
from decaf_model.node.health import FailureMode

RING_SIZE = 1024


class RateCounter(NamedTuple):
    """A counter that climbs by `rate` a second."""

    base: float
    rate: float
    since: int

    def at(self, instant: int) -> float:
        return self.base + self.rate * max(0, instant - self.since) / 1e9


class GpuCounters(NamedTuple):
    """What one GPU's next publish starts from.

    levels:     for each event that a change raises, the values that were last seen, unless all
                were 0. It is empty until the GPU has been published.
    action:     the recovery action that was last announced.
    failure_id: by this, clients tell that `failure` is new.
    accounted:  the accounting records, as the state file has them.
    """

    rate_counters: Mapping[str, RateCounter] = {}
    levels: Mapping[int, list[int]] = {}
    action: int = 0
    failure: FailureMode | None = None
    failure_id: int = 0
    accounted: tuple[Mapping[str, int], ...] = ()
    accounting_cleared_us: int = 0

    def rate_count(self, name: str, now: Now) -> int:
        return int(self.rate_counters[name].at(now.coarse_ns)) if name in self.rate_counters else 0


NO_COUNTERS = GpuCounters()


class Message(NamedTuple):
    """For the kernel log. `what` is an Xid, or the name of a fault that has none.

    `detail` has what its text needs, and `ended` once a cure has cut its repeats short.
    """

    sequence: int
    gpu: int
    what: int | str
    detail: Tree
    repeats: int

    @property
    def is_ended(self) -> bool:
        return "ended" in self.detail


class EventHistory(NamedTuple):
    """The two rings stay encoded, as decoding them would be most of a publish's work.

    `events` are the state file's records, and `ring` has a Message to a line. One series of ids
    numbers both. `origin` is when the driver was loaded, or 0 until that is published.
    """

    gpus: Mapping[int, GpuCounters] = {}
    origin: int = 0
    origin_wall_us: int = 0
    events: bytes = b""
    ring: bytes = b""
    last_id: int = 0
    loaded_after: int = 0
    last_dropped: int = 0
    last_unlogged: int = 0

    def of(self, index: int) -> GpuCounters:
        return self.gpus.get(index, NO_COUNTERS)

    def with_counters(self, index: int, counters: GpuCounters) -> EventHistory:
        return self._replace(gpus={**self.gpus, index: counters})

    @property
    def messages(self) -> list[Message]:
        records = json.loads(b"[" + b",".join(self.ring.splitlines()) + b"]")
        return [_message(record) for record in records]

    def with_storms_ended(self, is_cured: Callable[[Message], bool]) -> EventHistory:
        """Cut short the repeats of the messages whose fault has been cured."""
        if b'"repeats": ' not in self.ring:
            return self
        messages = []
        for message in self.messages:
            if message.repeats > 1 and is_cured(message):
                messages.append(message._replace(detail={**message.detail, "ended": True}))
            else:
                messages.append(message)
        return self._replace(ring=encoded(messages))

    @property
    def after_driver_reload(self) -> EventHistory:
        """Return a history with only the events, for clients that have yet to read them."""
        return EventHistory(
            events=self.events, last_dropped=self.last_dropped, last_id=self.last_id
        )


def encoded(messages: Iterable[Message]) -> bytes:
    """Return a line of JSON for each message. One that does not repeat has no `repeats`."""
    lines = []
    for message in messages:
        record = message._asdict()
        if message.repeats == 1:
            del record["repeats"]
        lines.append(json.dumps(record) + "\n")
    return "".join(lines).encode()


def _message(record: Tree) -> Message:
    detail, repeats = record.get("detail", {}), record.get("repeats", 1)
    return Message(record["sequence"], record["gpu"], record["what"], detail, repeats)
