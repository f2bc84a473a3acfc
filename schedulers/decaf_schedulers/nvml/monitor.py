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
from decaf_schedulers.nvml.reading import GpuReading, read

TICK_SECONDS = 0.25
# Counted in ticks and not in seconds, so that a host that is merely busy has no hung GPUs.
HUNG_TICKS = 6


class GpuState(NamedTuple):
    """`reading` is the last good one. A GPU that has been lost or hung all along has none."""

    index: int  # type: ignore[assignment]
    reading: GpuReading | None
    conditions: frozenset[Condition]
    xids: frozenset[int] = frozenset()

    @property
    def unhealthy_reason(self) -> str:
        """Return why the GPU can take no work, or "" if it can."""
        names = [str(condition) for condition in self.conditions if condition.is_fatal]
        return ", ".join(sorted(names))


class NodeState(NamedTuple):
    driver_version: str | None
    gpus: tuple[GpuState, ...]


class _Poller:
    """Calls a function over and over in a thread, and notices when it stops returning."""

    def __init__(self, poll: Callable[[], None]) -> None:
        self._polls = 0
        self._polls_at_last_tick = 0
        self._idle_ticks = 0
        threading.Thread(target=self._run, args=(poll,), daemon=True).start()

    def _run(self, poll: Callable[[], None]) -> None:
        while True:
            poll()
            self._polls += 1
            time.sleep(TICK_SECONDS)

    def tick(self) -> None:
        """Count the ticks in a row in which no call has returned."""
        if self._polls == self._polls_at_last_tick:
            self._idle_ticks += 1
        else:
            self._idle_ticks = 0
        self._polls_at_last_tick = self._polls

    @property
    def is_hung(self) -> bool:
        return self._idle_ticks >= HUNG_TICKS

    @property
    def has_outcome(self) -> bool:
        return self._polls > 0 or self.is_hung


class _WatchedGpu:
    """One GPU. An Xid is kept until its GPU recovers, or for `xid_seconds` if it stays well."""

    def __init__(self, index: int, handle: Any, event_set: Any) -> None:
        self._index = index
        self._handle = handle
        self._event_set = event_set
        self._is_registered = False
        self._reading: GpuReading | None = None
        self._conditions: frozenset[Condition] = frozenset()
        self.xid_times: dict[int, float] = {}
        self.poller = _Poller(self._poll)

    def _poll(self) -> None:
        try:
            if not self._is_registered:
                nvml.nvmlDeviceRegisterEvents(
                    self._handle, nvml.nvmlEventTypeXidCriticalError, self._event_set
                )
                self._is_registered = True
            self._reading = read(self._handle)
        except nvml.NVMLError:
            self._conditions = frozenset({Condition.LOST})
            return
        has_recovered = self._conditions and not self._reading.conditions
        if has_recovered:
            self.xid_times = {}
        self._conditions = self._reading.conditions

    def state(self, node_conditions: frozenset[Condition], xid_seconds: float) -> GpuState:
        """Forget the Xids that have expired, and return the GPU's state."""
        conditions = self._conditions | node_conditions
        if self.poller.is_hung:
            conditions |= {Condition.HUNG}
        if not self._conditions:
            oldest = time.monotonic() - xid_seconds
            xid_times = self.xid_times.copy()  # Another thread adds to it.
            self.xid_times = {xid: when for xid, when in xid_times.items() if when > oldest}
        return GpuState(self._index, self._reading, conditions, frozenset(self.xid_times))


class Monitor:
    """Make it inside the event loop. `state` gets its first value once every GPU has an outcome."""

    def __init__(self, problems: Problems, xid_seconds: float = 60) -> None:
        self.state: Latest[NodeState] = Latest()
        self._problems = problems
        self._xid_seconds = xid_seconds
        self._gpus_by_handle: dict[bytes, _WatchedGpu] = {}
        self._unreachable_indexes: list[int] = []
        self._event_set: Any = None
        self._driver_version: str | None = None
        self._init_result: int | None = None

    async def run(self) -> None:
        """Start the threads, and update `state` at every tick, for ever."""
        threading.Thread(target=self._follow_driver, daemon=True).start()
        discovery = _Poller(self._discover_gpus)
        while True:
            await asyncio.sleep(TICK_SECONDS)
            pollers = [discovery] + [gpu.poller for gpu in self._watched_gpus()]
            for poller in pollers:
                poller.tick()
            all_have_outcomes = all(poller.has_outcome for poller in pollers)
            if self.state.is_set or (all_have_outcomes and self._init_result is not None):
                self.state.set(self._node_state(self._node_conditions(discovery)))

    def _watched_gpus(self) -> list[_WatchedGpu]:
        """Return a copy of the list of GPUs, which another thread adds to."""
        return list(self._gpus_by_handle.values())

    def _node_conditions(self, discovery: _Poller) -> frozenset[Condition]:
        """Return the conditions that hold for every GPU, and log a driver that does not start."""
        conditions = set()
        problem = None
        init_result = self._init_result
        if init_result:
            problem = f"NVML does not start: {nvml.NVMLError(init_result)}"
            conditions.add(Condition.NO_DRIVER)
        self._problems.report("driver", problem)
        if discovery.is_hung:
            conditions.add(Condition.HUNG)
        return frozenset(conditions)

    def _node_state(self, node_conditions: frozenset[Condition]) -> NodeState:
        gpus = []
        for watched in self._watched_gpus():
            if watched.poller.has_outcome:
                gpus.append(watched.state(node_conditions, self._xid_seconds))
        for index in self._never_seen_indexes(gpus):
            gpus.append(GpuState(index, None, node_conditions | {Condition.LOST}))
        if node_conditions and not gpus:  # The node must not pass for healthy.
            gpus.append(GpuState(0, None, node_conditions))
        gpus.sort(key=lambda gpu: gpu.index)
        return NodeState(self._driver_version, tuple(gpus))

    def _never_seen_indexes(self, known_gpus: list[GpuState]) -> list[int]:
        """Return the indexes of GPUs that were lost before this process first saw them."""
        unreachable = self._unreachable_indexes
        known_indexes = {gpu.index for gpu in known_gpus}
        known_lost = [gpu for gpu in known_gpus if Condition.LOST in gpu.conditions]
        count = max(0, len(unreachable) - len(known_lost))
        return [index for index in unreachable if index not in known_indexes][:count]

    def _follow_driver(self) -> None:
        """Keep driver_check running, and note each result that it prints."""
        command = programs.python("decaf_schedulers.nvml.driver_check")
        while True:
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as check:
                assert check.stdout
                for line in check.stdout:
                    self._init_result = int(line)
            time.sleep(1)

    def _discover_gpus(self) -> None:
        """Open NVML if need be, watch each new GPU, and note those that give no handle."""
        with contextlib.suppress(nvml.NVMLError):
            if not self._event_set:
                nvml.nvmlInit()
                self._event_set = nvml.nvmlEventSetCreate()
                threading.Thread(target=self._follow_events, daemon=True).start()
            self._driver_version = nvml.nvmlSystemGetDriverVersion()
            unreachable = []
            for index in range(nvml.nvmlDeviceGetCount()):
                try:
                    handle = nvml.nvmlDeviceGetHandleByIndex(index)
                except nvml.NVMLError:
                    unreachable.append(index)
                    continue
                key = bytes(handle)
                if key not in self._gpus_by_handle:
                    self._gpus_by_handle[key] = _WatchedGpu(index, handle, self._event_set)
            self._unreachable_indexes = unreachable

    def _follow_events(self) -> None:
        """Note each Xid event on its GPU."""
        while True:
            try:
                event = nvml.nvmlEventSetWait(self._event_set, 1000)
            except nvml.NVMLError:
                time.sleep(0.01)
                continue
            gpu = self._gpus_by_handle.get(bytes(event.device))
            if gpu:
                gpu.xid_times[event.eventData] = time.monotonic()
