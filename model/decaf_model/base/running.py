"""A running process, told from a later one with the same pid."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple


class Running(NamedTuple):
    """`started` is in ticks since the boot. `name` is the kernel's, of up to 15 characters."""

    pid: int
    started: int
    name: str

    @classmethod
    def of(cls, pid: int) -> Running | None:
        """None once it has ended, though its parent may have yet to notice."""
        stat = stat_of(pid)
        return stat.running if stat else None

    @property
    def is_alive(self) -> bool:
        now = self.of(self.pid)
        return bool(now and now.started == self.started)

    def kill(self) -> None:
        import signal  # Every ctl command imports this module, and few kill anything.

        with contextlib.suppress(ProcessLookupError):
            if self.is_alive:
                os.kill(self.pid, signal.SIGKILL)


class Stat(NamedTuple):
    """`ignored_signals` has bit N - 1 set for signal N."""

    running: Running
    parent: int
    ignored_signals: int


def stat_of(pid: int) -> Stat | None:
    """Read /proc/PID/stat, or return None if the process has ended."""
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            head, _, rest = file.read().rpartition(")")
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = rest.split()
    state, parent, threads, started, ignored = (fields[place] for place in (0, 1, 17, 19, 30))
    if state in "ZX" and threads in ("0", "1"):
        return None
    return Stat(Running(pid, int(started), head.partition("(")[2]), int(parent), int(ignored))


def wait_until(has_ended: Callable[[], bool], seconds: float) -> None:
    """Wait, but not for ever, for the end of processes that are no children of this one."""
    deadline = time.monotonic() + seconds
    while not has_ended() and time.monotonic() < deadline:
        time.sleep(0.001)
