"""One cgroup per lab host: its systemd needs one, and it lists exactly that host's processes."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from pathlib import Path

from decaf_lab.shell import LabError

MOUNT = Path("/sys/fs/cgroup")


def _groups(name: str) -> list[Path]:
    """Return the cgroup's folders: one under cgroup v2, and two in the hybrid layout."""
    if (MOUNT / "cgroup.controllers").exists():
        return [MOUNT / name]
    return [MOUNT / "unified" / name, MOUNT / "systemd" / name]


def join(name: str) -> None:
    """Create the cgroup and move the calling process into it."""
    for group in _groups(name):
        group.mkdir(parents=True, exist_ok=True)
        (group / "cgroup.procs").write_text("0")


def exists(name: str) -> bool:
    return any(group.exists() for group in _groups(name))


def destroy(name: str) -> None:
    """Kill every process in the cgroup and below it, then remove it."""
    deadline = time.monotonic() + 60
    for group in _groups(name):
        while group.exists():
            if time.monotonic() > deadline:
                raise LabError(f"the processes in {group} did not end")
            for folder, _, _ in os.walk(group, topdown=False):
                with contextlib.suppress(OSError):  # Still busy or already gone: go round again.
                    _kill_processes(Path(folder))
                    os.rmdir(folder)
            time.sleep(0.05)


def _kill_processes(group: Path) -> None:
    for line in (group / "cgroup.procs").read_text().split():
        pid = int(line)
        if pid != 0:  # That is how a process of another PID namespace is listed.
            os.kill(pid, signal.SIGKILL)
