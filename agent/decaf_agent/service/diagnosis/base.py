"""What every check is given, and what it says."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.service.runfiles import RunFiles
from decaf_model.base import locks
from decaf_model.store import DRIVER_ROOT, Store

OK, SKIPPED, WARN, FAIL = "ok", "skipped", "warn", "fail"
START_SECONDS = 3
INIT_DELAY = "fabric-manager"  # It is pending for as long as the user has asked.
CONFIG_FOLDER = f"{DRIVER_ROOT}/config"
SITE = "run the playbook decaf.gpu.site"


class Verdict(NamedTuple):
    level: str
    text: str
    fix: str = ""


class Finding(NamedTuple):
    check: str
    level: str
    text: str
    mend: str  # The fix. `doctor --json` has it under this key.


class Inspection:
    """The node that is checked, and what is known of its host and its agent.

    has_host:     its config is in a driver tree. Under `exec` it is not, and it has no agent.
    is_this_host: that tree is in this process's own root, and not in a folder.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.programs = HostPrograms("/")
        folder = os.path.realpath(os.path.dirname(store.config))
        self.has_host = folder.endswith(CONFIG_FOLDER)
        self.root = HostRoot(folder.removesuffix(CONFIG_FOLDER))
        self.is_this_host = self.has_host and not self.root.folder
        self.has_systemd = self.has_host and self.root.has_systemd
        run_files = RunFiles(self.root)
        self.status = run_files.read_status() if self.has_host else None
        last_pid = self.status.pid if self.status else None
        self.agent = _agent_process(locks.holder(run_files.lock) or last_pid)
        deadline = time.monotonic() + START_SECONDS
        while self.agent and self._is_starting() and time.monotonic() < deadline:
            time.sleep(0.05)
            self.status = run_files.read_status()

    def _is_starting(self) -> bool:
        return not self.status or any(name != INIT_DELAY for name in self.status.pending)

    def skip_unless_on(self, simulator: str) -> Verdict | None:
        """Return why there is nothing of this simulator's to check, if there is not."""
        if not self.agent or not self.status:
            return Verdict(SKIPPED, "no agent is running")
        if simulator not in self.status.simulators:
            return Verdict(SKIPPED, f"{simulator} is off")
        return None

    @property
    def resync(self) -> str:
        """Return the advice that has the agent check and repair every file."""
        if self.has_systemd or not self.agent:
            return "run `systemctl reload node-agent`"
        return f"run `kill -HUP {self.agent.pid}`"


def problems_or(problems: Sequence[Verdict], otherwise: Verdict) -> Iterator[Verdict]:
    """Yield the problems, or the one verdict if there are none."""
    if problems:
        yield from problems
    else:
        yield otherwise


def _agent_process(pid: int | None) -> psutil.Process | None:
    """Return the process, if it is an agent that was started and not a teardown."""
    if pid:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if "start" in process.cmdline():
                return process
    return None
