"""Follow the node's GPUs. Every NVML call is in a thread, so that one that hangs blocks nothing."""

from __future__ import annotations

import asyncio
import contextlib
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import pynvml as nvml

from decaf_model.base import programs
from decaf_model.base.logs import Problems
from decaf_schedulers.latest import Latest
from decaf_schedulers.nvml.conditions import Condition
from decaf_schedulers.nvml.reading import Reading, read

TICK = 0.25
# Counted in ticks and not in seconds, so that a host that is merely busy has no hung GPUs.
HUNG_TICKS = 6


class Gpu(NamedTuple):
    """`reading` is the last good one. A GPU that has been lost or hung all along has none."""

    index: int  # type: ignore[assignment]
    reading: Reading | None
    conditions: frozenset[Condition]
    xids: frozenset[int] = frozenset()

    @property
    def trouble(self) -> str:
        """Why it can take no work. Empty if it can."""
        return ", ".join(sorted(str(x) for x in self.conditions if x.is_fatal))


class State(NamedTuple):
    driver_version: str | None
    gpus: tuple[Gpu, ...]


class _Poller:
    """Calls a function over and over, in a thread."""

    def __init__(self, poll: Callable[[], None]) -> None:
        self.polls = self._polls_seen = self._idle_ticks = 0
        threading.Thread(target=self._run, args=(poll,), daemon=True).start()

    def _run(self, poll: Callable[[], None]) -> None:
        while True:
            poll()
            self.polls += 1
            time.sleep(TICK)

    def tick(self) -> None:
        self._idle_ticks = self._idle_ticks + 1 if self.polls == self._polls_seen else 0
        self._polls_seen = self.polls

    @property
    def is_hung(self) -> bool:
        return self._idle_ticks >= HUNG_TICKS

    @property
    def has_outcome(self) -> bool:
        return self.polls > 0 or self.is_hung


class _Watched:
    """One GPU. An Xid is kept until its GPU recovers, or for `xid_seconds` if it stays well."""

    def __init__(self, index: int, handle: Any, events: Any) -> None:
        self.index, self._handle, self._events = index, handle, events
        self._reading: Reading | None = None
        self._conditions: frozenset[Condition] = frozenset()
        self.xids: dict[int, float] = {}
        self.poller = _Poller(self._poll)

    def _poll(self) -> None:
        try:
            if self._events:
                nvml.nvmlDeviceRegisterEvents(
                    self._handle, nvml.nvmlEventTypeXidCriticalError, self._events
                )
                self._events = None
            self._reading = read(self._handle)
        except nvml.NVMLError:
            self._conditions = frozenset({Condition.LOST})
            return
        now = self._reading.conditions
        width, widest = self._reading.values["current_width"], self._reading.values["link_width"]
        if width and widest and width < widest:
            now |= {Condition.PCIE_DEGRADED}
        if self._conditions and not now:
            self.xids = {}
        self._conditions = now

    def seen(self, more: set[Condition], xid_seconds: float) -> Gpu:
        conditions = self._conditions | more | ({Condition.HUNG} if self.poller.is_hung else set())
        oldest = -1 if self._conditions else time.monotonic() - xid_seconds
        self.xids = {xid: when for xid, when in list(self.xids.items()) if when > oldest}
        return Gpu(self.index, self._reading, conditions, frozenset(self.xids))


class Monitor:
    """Make it inside the event loop. `state` gets its first value once every GPU has an outcome."""

    def __init__(self, problems: Problems, xid_seconds: float = 60) -> None:
        self.state: Latest[State] = Latest()
        self._problems, self._xid_seconds = problems, xid_seconds
        self._watched: dict[bytes, _Watched] = {}
        self._unreachable: list[int] = []
        self._events: Any = None
        self._driver_version: str | None = None
        self._init_result: int | None = None

    async def run(self) -> None:
        threading.Thread(target=self._check_driver, daemon=True).start()
        finder = _Poller(self._find)
        while True:
            await asyncio.sleep(TICK)
            pollers = [finder, *(gpu.poller for gpu in list(self._watched.values()))]
            for poller in pollers:
                poller.tick()
            ready = self._init_result is not None and all(x.has_outcome for x in pollers)
            if ready or self.state.is_set:
                self.state.set(self._state(is_stuck=finder.is_hung))

    def _state(self, *, is_stuck: bool) -> State:
        failure = (
            f"NVML does not start: {nvml.NVMLError(self._init_result)}"
            if self._init_result
            else None
        )
        self._problems.report("driver", failure)
        more = {
            x for x, holds in ((Condition.NO_DRIVER, failure), (Condition.HUNG, is_stuck)) if holds
        }
        watched = [x for x in list(self._watched.values()) if x.poller.has_outcome]
        gpus = [x.seen(more, self._xid_seconds) for x in watched]
        # Those that were lost before this process first saw them are known only by their number.
        known = sum(Condition.LOST in gpu.conditions for gpu in gpus)
        unknown = [n for n in self._unreachable if all(gpu.index != n for gpu in gpus)]
        lost = frozenset({Condition.LOST, *more})
        gpus += [Gpu(n, None, lost) for n in unknown[: max(0, len(self._unreachable) - known)]]
        if more and not gpus:
            gpus = [Gpu(0, None, frozenset(more))]
        return State(self._driver_version, tuple(sorted(gpus, key=lambda gpu: gpu.index)))

    def _check_driver(self) -> None:
        command, pipe = programs.python("decaf_schedulers.nvml.driver_check"), subprocess.PIPE
        while True:
            with subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            ) as check:
                for line in check.stdout or ():
                    self._init_result = int(line)
            time.sleep(1)

    def _find(self) -> None:
        with contextlib.suppress(nvml.NVMLError):
            if not self._events:
                nvml.nvmlInit()
                self._events = nvml.nvmlEventSetCreate()
                threading.Thread(target=self._follow_events, daemon=True).start()
            self._driver_version, unreachable = nvml.nvmlSystemGetDriverVersion(), []
            for index in range(nvml.nvmlDeviceGetCount()):
                try:
                    handle = nvml.nvmlDeviceGetHandleByIndex(index)
                except nvml.NVMLError:
                    unreachable.append(index)
                    continue
                if bytes(handle) not in self._watched:
                    self._watched[bytes(handle)] = _Watched(index, handle, self._events)
            self._unreachable = unreachable

    def _follow_events(self) -> None:
        while True:
            try:
                event = nvml.nvmlEventSetWait(self._events, 1000)
            except nvml.NVMLError:
                time.sleep(0.01)
            else:
                if gpu := self._watched.get(bytes(event.device)):
                    gpu.xids[event.eventData] = time.monotonic()
