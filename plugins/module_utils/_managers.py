# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Two ways to run the agent: under systemd, or as a plain process for a node in a folder."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable

from ._host import RUN_FOLDER, ManagedHost, TaskError, last_line, read_text

UNIT = "node-agent.service"
UNIT_PATH = f"/etc/systemd/system/{UNIT}"
HAND_OVER_SECONDS = 10


def run_command(*words: str) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, and capture its output."""
    return subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )


def systemctl(*words: str) -> bool:
    """Run systemctl, and say whether it succeeded."""
    return run_command("systemctl", *words).returncode == 0


def is_running(host: ManagedHost) -> bool:
    """Say whether an agent runs, by the lock that it holds."""
    try:
        with open(host.path(f"{RUN_FOLDER}/agent.lock"), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Wait for a condition, and say whether it came in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def hand_over(pid: int, has_ended: Callable[[], bool]) -> None:
    """End an agent with no teardown, so that the next takes the node over with its faults.

    SIGTERM would stand for a reboot. An agent that does not handle SIGUSR1 dies of it, which
    leaves the node as it is too.
    """
    for number in (signal.SIGUSR1, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        if wait_until(has_ended, HAND_OVER_SECONDS):
            return
    raise TaskError(f"node-agent, pid {pid}, does not end")


def last_error(log: str) -> str:
    """Return the agent's last error, in either log format."""
    for line in reversed(log.splitlines()):
        if line.startswith("node-agent: "):
            return line
        if '"level": "ERROR"' in line:
            return str(json.loads(line)["msg"])
        after_time = line.partition(" ")[2]
        if after_time.startswith("ERROR "):
            return after_time.removeprefix("ERROR ")
    return last_line(log)


def journal_of(unit: str, since: float) -> str:
    """Return what a unit has logged since that time."""
    return run_command(
        "journalctl", "--output=cat", f"--since=@{int(since)}", f"--unit={unit}"
    ).stdout


class Systemd:
    def __init__(self) -> None:
        self._since = time.time()

    @property
    def enabled(self) -> bool:
        return os.path.exists(f"/etc/systemd/system/multi-user.target.wants/{UNIT}")

    def enable(self) -> None:
        """Enable the unit. With --root that only makes the link, and calls for no reload."""
        result = run_command("systemctl", "--root=/", "enable", UNIT)
        if result.returncode:
            raise TaskError(f"cannot enable {UNIT}: {result.stderr.strip()}")

    def _is_up_to_date_and_stopped(self) -> bool:
        expected = {"LoadState=loaded", "NeedDaemonReload=no", "ActiveState=inactive"}
        names = "LoadState,NeedDaemonReload,ActiveState"
        result = run_command("systemctl", "show", f"--property={names}", UNIT)
        return set(result.stdout.split()) == expected

    def _main_pid(self) -> int:
        result = run_command("systemctl", "show", "--property=MainPID", "--value", UNIT)
        return int(result.stdout.strip() or 0)

    def hand_over(self) -> None:
        """End the agent. In half a second systemd starts the next, on the files of that time."""
        if self._is_up_to_date_and_stopped():
            return  # systemd reads a new unit by itself, and a reload costs as much as the agent.
        self.refresh()
        pid = self._main_pid()
        if pid:
            hand_over(pid, lambda: self._main_pid() != pid)

    def start(self, environment: dict[str, str]) -> bool:
        return systemctl("start", UNIT)

    def stop(self) -> None:
        if os.path.exists(UNIT_PATH):
            systemctl("disable", "--now", UNIT)

    def refresh(self) -> None:
        systemctl("daemon-reload")
        systemctl("reset-failed", UNIT)

    def log(self) -> str:
        return journal_of(UNIT, self._since)


class Process:
    enabled = True

    def __init__(self, host: ManagedHost) -> None:
        self._host = host
        self._log = host.path(f"{RUN_FOLDER}/agent.log")

    def enable(self) -> None:
        """Do nothing, as nothing starts a node in a folder at boot."""

    def _running_pid(self) -> int | None:
        return self._host.agent_status().pid if is_running(self._host) else None

    def hand_over(self) -> None:
        pid = self._running_pid()
        if pid:
            hand_over(pid, lambda: not is_running(self._host))

    def start(self, environment: dict[str, str]) -> bool:
        os.makedirs(os.path.dirname(self._log), exist_ok=True)
        with open(self._log, "wb") as log:
            agent = subprocess.Popen(
                [self._host.command("node-agent"), "start"],
                env={"PATH": os.defpath, **environment},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(
            lambda: agent.poll() is not None or self._host.agent_status().pid == agent.pid, 60
        )
        return agent.poll() is None

    def stop(self) -> None:
        pid = self._running_pid()
        if pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        if not wait_until(lambda: not is_running(self._host), 60):
            raise TaskError(f"the agent of {self._host.root} does not stop; see {self._log}")

    def refresh(self) -> None:
        """Do nothing, as there is no unit to read again."""

    def log(self) -> str:
        return read_text(self._log) or ""
