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
                    for pid in Path(folder, "cgroup.procs").read_text().split():
                        if int(pid):
                            os.kill(int(pid), signal.SIGKILL)
                    os.rmdir(folder)
            time.sleep(0.05)
