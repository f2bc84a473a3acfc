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
from typing import Any

from ._host import RUN_FOLDER, ManagedHost, TaskError, read_text

UNIT = "node-agent.service"
UNIT_PATH = f"/etc/systemd/system/{UNIT}"
HAND_OVER_SECONDS = 10


def is_running(host: ManagedHost) -> bool:
    """A running agent holds this lock."""
    try:
        with open(host.path(f"{RUN_FOLDER}/agent.lock"), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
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


def last_complaint(log: str) -> str:
    """The agent's last error, in either log format."""
    for line in reversed(log.splitlines()):
        if line.startswith("node-agent: "):
            return line
        if '"level": "ERROR"' in line:
            return str(json.loads(line)["msg"])
        if line.split(" ")[1:2] == ["ERROR"]:
            return line.split(" ", 2)[2]
    return log.strip().rpartition("\n")[2]


def journal_of(module: Any, unit: str, since: float) -> str:
    words = ["journalctl", "--output=cat", f"--since=@{int(since)}", f"--unit={unit}"]
    return str(module.run_command(words)[1])


class Systemd:
    def __init__(self, module: Any) -> None:
        self._module, self._since = module, time.time()

    def _systemctl(self, *words: str) -> bool:
        return not self._module.run_command(["systemctl", *words])[0]

    @property
    def enabled(self) -> bool:
        return os.path.exists(f"/etc/systemd/system/multi-user.target.wants/{UNIT}")

    def enable(self) -> None:
        """A refresh has to follow."""
        code, _out, error = self._module.run_command(["systemctl", "enable", "--no-reload", UNIT])
        if code:
            raise TaskError(f"cannot enable {UNIT}: {error.strip()}")

    def _main_pid(self) -> int:
        words = ["systemctl", "show", "--property=MainPID", "--value", UNIT]
        return int(self._module.run_command(words)[1].strip() or 0)

    def hand_over(self) -> None:
        """systemd starts the next agent half a second later, with the files as they are then."""
        self.refresh()
        if pid := self._main_pid():
            hand_over(pid, lambda: self._main_pid() != pid)

    def start(self, environment: dict[str, str]) -> bool:
        return self._systemctl("start", UNIT)

    def stop(self) -> None:
        if os.path.exists(UNIT_PATH):
            self._systemctl("disable", "--now", UNIT)

    def refresh(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("reset-failed", UNIT)

    def log(self) -> str:
        return journal_of(self._module, UNIT, self._since)


class Process:
    enabled = True

    def __init__(self, host: ManagedHost) -> None:
        self._host, self._log = host, host.path(f"{RUN_FOLDER}/agent.log")

    def enable(self) -> None:
        """Nothing starts a node in a folder at boot."""

    def hand_over(self) -> None:
        if is_running(self._host) and (pid := self._host.agent_status.get("pid")):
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
            lambda: agent.poll() is not None or self._host.agent_status.get("pid") == agent.pid, 60
        )
        return agent.poll() is None

    def stop(self) -> None:
        if is_running(self._host) and (pid := self._host.agent_status.get("pid")):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        if not wait_until(lambda: not is_running(self._host), 60):
            raise TaskError(f"the agent of {self._host.root} does not stop; see {self._log}")

    def refresh(self) -> None:
        """There is no unit to read again."""

    def log(self) -> str:
        return read_text(self._log) or ""
