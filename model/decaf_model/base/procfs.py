"""Read from /proc which processes live, and which of them belong to a job."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from decaf_model.base.running import FIRST_TAG, NO_TAG, Running

# The places of some fields of /proc/PID/stat, counted from the one after the name.
STATE, PARENT, THREADS, STARTED, IGNORED_SIGNALS = 0, 1, 17, 19, 30


class Stat(NamedTuple):
    """`ignored_signals` has bit N - 1 set for signal N."""

    running: Running
    parent: int
    ignored_signals: int


def stat_of(pid: int) -> Stat | None:
    """Read /proc/PID/stat, or return None if the process has ended."""
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            pid_and_name, _, rest = file.read().rpartition(")")
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = rest.split()
    if fields[STATE] in "ZX" and fields[THREADS] in ("0", "1"):
        return None
    name = pid_and_name.partition("(")[2]
    running = Running(pid, int(fields[STARTED]), name)
    return Stat(running, int(fields[PARENT]), int(fields[IGNORED_SIGNALS]))


def process_of(pid: int) -> Running | None:
    """Return the process with this pid, or None once it has ended, even as a zombie."""
    stat = stat_of(pid)
    return stat.running if stat else None


def is_alive(process: Running) -> bool:
    current = process_of(process.pid)
    return current is not None and current.started == process.started


def tag_of(pid: int) -> int:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/limits") as limits:
        match = re.search(r"(?m)^Max file locks +(\d+)", limits.read())
        if match and int(match[1]) >= FIRST_TAG:
            return int(match[1])
    return NO_TAG


def oldest_first(processes: Iterable[Running]) -> list[Running]:
    return sorted(processes, key=lambda process: (process.started, process.pid))


class ProcessTree:
    """The living processes, as /proc had them when this was made."""

    def __init__(self) -> None:
        self.processes: dict[int, Running] = {}
        self._children: dict[int, list[Running]] = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(PermissionError):  # /proc hides other users' processes.
                stat = stat_of(int(name))
                if stat:
                    self.processes[stat.running.pid] = stat.running
                    self._children.setdefault(stat.parent, []).append(stat.running)

    def children(self, parent: Running) -> list[Running]:
        """Return its children. One that is older belongs to an earlier process of that pid."""
        children = self._children.get(parent.pid, [])
        return oldest_first(child for child in children if child.started >= parent.started)

    def members(self, first: Running, tag: int) -> list[Running]:
        """Return a job's processes, oldest first: its first, those with its tag, and descendants.

        A descendant that has started a job of its own is left to that job.
        """
        waiting = []
        current = self.processes.get(first.pid)
        if current and current.started == first.started:
            waiting.append(current)
        if tag != NO_TAG:
            waiting += [process for pid, process in self.processes.items() if tag_of(pid) == tag]
        own_tags = {NO_TAG, tag or tag_of(first.pid)}
        members = set()
        while waiting:
            process = waiting.pop()
            if process not in members:
                members.add(process)
                children = self.children(process)
                waiting += [child for child in children if tag_of(child.pid) in own_tags]
        return oldest_first(members)
