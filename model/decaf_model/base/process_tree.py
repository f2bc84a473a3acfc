"""The host's processes, and which of them belong to a job.

A job's processes carry its tag, as their soft limit on file locks. Linux has not enforced that
limit since 2.4.25. Every child inherits it, whatever becomes of its parent, its session or its
environment, and unlike a variable it is not passed on to work that the job only asks for.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable

from decaf_model.base.running import Running, stat_of

RLIMIT_LOCKS = 10
FIRST_TAG = 1 << 62  # Far above any limit that somebody would set.
PID_BITS = 22
NO_TAG = 0


def tag_for(first: Running) -> int:
    """Return the tag of the job that starts with this process."""
    return FIRST_TAG | first.started << PID_BITS | first.pid


def take_tag(tag: int) -> None:
    """Tag this process and its future children. A finite hard limit raises ValueError."""
    import resource

    _, hard_limit = resource.getrlimit(RLIMIT_LOCKS)
    resource.setrlimit(RLIMIT_LOCKS, (hard_limit if tag == NO_TAG else tag, hard_limit))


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
        """One that is older than its parent had an earlier process of that pid for a parent."""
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
