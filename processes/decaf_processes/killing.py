"""Kill the jobs that a fault has struck."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable

from decaf_model.base import procfs
from decaf_model.base.running import Running
from decaf_model.node.lifecycle import Job
from decaf_model.node.node import Node
from decaf_model.store import read_clock

EXIT_SECONDS = 1.0


def kill_struck_jobs(node: Node) -> None:
    """Kill every process of the jobs that are marked `pending_kill`, and wait for them to end."""
    now = read_clock()
    for job in node.driver_state.jobs:
        if job.pending_kill and job.is_of_boot(now.boot_id):
            _kill_job(job)


def _kill_job(job: Job) -> None:
    """Kill the oldest process first, so that no script sees its workers die and carries on."""
    tried = {os.getpid()}
    killed: list[Running] = []
    while True:  # A worker may have forked since the last look.
        members = procfs.ProcessTree().members(job.running, job.tag)
        untried = [process for process in members if process.pid not in tried]
        killed_before = len(killed)
        for process in untried:
            tried.add(process.pid)
            with contextlib.suppress(PermissionError):  # It has become another user's since.
                kill(process)
                killed.append(process)
        if len(killed) == killed_before:
            break
    wait_until(lambda: not any(map(procfs.is_alive, killed)), EXIT_SECONDS)


def kill(process: Running) -> None:
    """Send SIGKILL, unless the process has ended and another may have its pid."""
    with contextlib.suppress(ProcessLookupError):
        if procfs.is_alive(process):
            os.kill(process.pid, signal.SIGKILL)


def wait_until(has_ended: Callable[[], bool], seconds: float) -> None:
    """Wait, but not for ever, for the end of processes that are no children of this one."""
    deadline = time.monotonic() + seconds
    while not has_ended() and time.monotonic() < deadline:
        time.sleep(0.001)
