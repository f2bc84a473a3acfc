"""What every check is given, and what it says."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

import psutil

from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.service.runfiles import RunFiles
from decaf_model.base import locks
from decaf_model.base.tree import Tree
from decaf_model.store import DRIVER_ROOT, Store

OK, SKIPPED, WARN, FAIL = "ok", "skipped", "warn", "fail"
PATIENCE_SECONDS = 3
INIT_DELAY = "fabric-manager"  # It is pending for as long as the user has asked.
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


class Patient:
    """A node whose config is not in a driver tree, as under `exec`, has no agent and no host."""

    def __init__(self, store: Store) -> None:
        self.store, self.commands = store, HostPrograms("/")
        folder, usual = os.path.realpath(os.path.dirname(store.config)), f"{DRIVER_ROOT}/config"
        self.has_host = folder.endswith(usual)
        self.root = HostRoot(folder.removesuffix(usual))
        self.is_whole = self.has_host and not self.root.folder
        self.has_systemd = self.is_whole and os.path.isdir("/run/systemd/system")
        run_files = RunFiles(self.root)
        self.status: Tree = run_files.status if self.has_host else {}
        self.agent = _agent(locks.holder(run_files.lock) or self.status.get("pid"))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.agent and self._is_starting() and time.monotonic() < deadline:
            time.sleep(0.05)
            self.status = run_files.status

    def _is_starting(self) -> bool:
        return not self.status or bool(set(self.status.get("pending", ())) - {INIT_DELAY})

    def why_not(self, simulator: str) -> Verdict | None:
        """Why there is nothing of this simulator's to check."""
        if not self.agent or not self.status:
            return Verdict(SKIPPED, "no agent is running")
        is_on = simulator in self.status.get("simulators", ())
        return None if is_on else Verdict(SKIPPED, f"{simulator} is off")

    @property
    def resync(self) -> str:
        by_signal = f"run `kill -HUP {self.agent and self.agent.pid}`"
        return "run `systemctl reload node-agent`" if self.has_systemd else by_signal


def _agent(pid: int | None) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        if pid and "start" in (process := psutil.Process(pid)).cmdline():
            return process
    return None
