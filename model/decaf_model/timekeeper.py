"""CONFIG OVERRIDES DESCRIPTOR: keep a node's timed faults and real processes where no agent does.

Whoever keeps the time holds a shared record lock on the writers' lock file. That is apart from the
flock that writers take.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import sys
import time

from decaf_model.base.errors import DecafError, ignore
from decaf_model.base.running import Running, wait_until
from decaf_model.changes import timing
from decaf_model.node.lifecycle import Job
from decaf_model.node.node import Node
from decaf_model.store import Store, is_due, read_clock

POLL_SECONDS = 0.05
EXIT_SECONDS = 1.0
_FLOCK = struct.Struct("hhqqi4x")


def _lock(descriptor: int, command: int, kind: int) -> int:
    answer = fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, 0, 0, 0))
    return int(_FLOCK.unpack(answer)[0])


def seconds_to_next(node: Node) -> float | None:
    """Until it is time to look at the node again."""
    waits = (
        timing.seconds_to_next(node, read_clock()),
        POLL_SECONDS if node.driver_state.jobs else None,
    )
    return min((wait for wait in waits if wait is not None), default=None)


def kill_the_doomed(node: Node) -> None:
    """Kill every process of the jobs that a fault has struck, and wait for them to end."""
    for job in node.driver_state.jobs:
        if job.pending_kill:
            _kill(job)


def _kill(job: Job) -> None:
    """The oldest goes first, so that no script sees its workers die and carries on."""
    from decaf_model.base.process_tree import ProcessTree
    from decaf_model.changes import jobs

    if not jobs.is_of_this_boot(job, read_clock()):
        return
    tried = {os.getpid()}
    killed: list[Running] = []
    while True:  # A worker may have forked since the last look.
        members = ProcessTree().members(job.running, job.tag)
        untried = [process for process in members if process.pid not in tried]
        killed_before = len(killed)
        for process in untried:
            tried.add(process.pid)
            with contextlib.suppress(PermissionError):  # It has become another user's since.
                process.kill()
                killed.append(process)
        if len(killed) == killed_before:
            break
    wait_until(lambda: not any(process.is_alive for process in killed), EXIT_SECONDS)


def claim(store: Store) -> int:
    """Say that this process keeps the time, for as long as the descriptor is open."""
    descriptor = os.open(store.lock, os.O_RDWR | os.O_NOFOLLOW)
    _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
    return descriptor


def _is_shared(descriptor: int) -> bool:
    return _lock(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK


def is_kept(store: Store) -> bool:
    """Whether an agent or a timekeeper is at work on this node."""
    with open(store.lock, "rb") as lock:
        return _is_shared(lock.fileno())


def ensure(store: Store, published: Node) -> None:
    """Call it after publishing, so that a timekeeper that is just leaving sees the new timers."""
    if seconds_to_next(published) is None:
        return
    descriptor = claim(store)
    try:
        if not _is_shared(descriptor):
            import subprocess

            from decaf_model.base import programs

            paths = map(os.path.abspath, (store.config, store.overrides_path))
            command = [*programs.python(__name__), *paths, str(descriptor)]
            # Through a shell that ends at once, so that the timekeeper is no child of the caller's.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *command],
                pass_fds=[descriptor],
                start_new_session=True,
                cwd="/",
                check=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
    finally:
        os.close(descriptor)


def _catch_up(store: Store) -> None:
    with store.locked():
        if node := store.published():
            with contextlib.suppress(DecafError):  # A bad edit keeps the last good overrides.
                node = store.read_overrides(node)
            store.publish(node)


def _seconds_left(store: Store) -> float | None:
    node = store.published()
    if not node:
        return None
    kill_the_doomed(node)
    return 0 if is_due(node) else seconds_to_next(node)


def main() -> None:
    from decaf_model.base import process_tree

    process_tree.take_tag(process_tree.NO_TAG)  # The ctl that has started it may be a job's.
    config, overrides_path, claimed = sys.argv[1:]
    store, descriptor = Store(config, overrides_path, ignore), int(claimed)
    while True:
        left = _seconds_left(store)
        if left is None:
            _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
            if _seconds_left(store) is None:
                return
            _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
        elif left > 0:
            time.sleep(min(left, POLL_SECONDS))
        else:
            try:
                _catch_up(store)
            except (DecafError, OSError):
                time.sleep(POLL_SECONDS)  # A stuck writer or a full disk may pass.
