"""The checks of the service, the state and the faults in force."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterator

import psutil

from decaf_agent.commands import registry
from decaf_agent.commands.base import Installation
from decaf_agent.service.diagnosis.base import (
    FAIL,
    INIT_DELAY,
    OK,
    SITE,
    SKIPPED,
    WARN,
    Patient,
    Verdict,
)
from decaf_model.base import locks
from decaf_model.base.errors import DecafError
from decaf_model.statefile import file
from decaf_model.store import Store, read_clock

UNIT = "node-agent.service"
LEAST_FREE_BYTES = 1 << 20
REBUILD = "run `echo [] | nvml-mock-ctl apply -`, which changes nothing but publishes again"
# The agent carries on after these warnings, but a part of the node that is switched on is missing.
BREAKING = re.compile(
    r"(^|; )(kernel-log|pci-control|commands|selinux|links|fabric|\S+/lib(cuda|nvidia-ml)\.so): "
)


def service(patient: Patient) -> Iterator[Verdict]:
    agent, status = patient.agent, patient.status
    if not patient.has_host:
        yield Verdict(SKIPPED, "this node has no agent")
        return
    if not agent:
        is_installed = patient.has_systemd and os.path.exists(f"/etc/systemd/system/{UNIT}")
        start = "run `systemctl start node-agent`; `journalctl -u node-agent` says why it ended"
        text = "node-agent has crashed" if status else "node-agent is not running"
        yield Verdict(FAIL, text, start if is_installed else f"{SITE}, or `node-agent start`")
        return
    found = [*_complaints(patient), *_missing_commands(patient)]
    if agent.status() == psutil.STATUS_STOPPED:
        found.append(Verdict(FAIL, "node-agent is frozen", f"run `kill -CONT {agent.pid}`"))
    if patient.has_systemd:
        shown = patient.commands.run("systemctl", "show", "--property=UnitFileState", UNIT)
        if "=enabled" not in shown:
            fix = f"run `systemctl enable node-agent`, or {SITE}"
            found.append(Verdict(WARN, "node-agent will not start at boot", fix))
    yield from found or [Verdict(OK, "node-agent is running and ready")]


def _complaints(patient: Patient) -> Iterator[Verdict]:
    status = patient.status or {"pending": {"state": "starting"}}
    for name, text in status.get("errors", {}).items():
        yield Verdict(FAIL, f"{name}: {text}", "fix that; the agent tries again within 5 s")
    if text := status.get("refused", {}).get("profile"):
        yield Verdict(FAIL, f"profile: {text}", "correct the file; the agent follows it")
    pending = {text: name for name, text in status.get("pending", {}).items()}
    for text, name in pending.items():
        level = WARN if name == INIT_DELAY else FAIL
        yield Verdict(level, f"not ready: {text}", "wait, and run this again")
    for text in status.get("warnings", ()):
        if BREAKING.search(text):
            yield Verdict(FAIL, text, "fix that, or switch this part off in node_agent_disable")
        else:
            yield Verdict(WARN, text, "the rest of the node works; fix that if you need this part")


def _missing_commands(patient: Patient) -> Iterator[Verdict]:
    """Yield a failure for each host command that the agent has linked and that cannot be run."""
    node = patient.store.published()
    if not node or not patient.status.get("ready"):
        return
    settings = patient.status["settings"]
    gpus = [node.health(index).gpu for index in node.profile.indexes]
    installation = Installation(
        settings["expose"], settings.get("disable", ()), patient.has_systemd, gpus
    )
    for path in registry.linked(installation):
        is_runnable = os.access(patient.root.path(path), os.X_OK)
        if not is_runnable:
            yield Verdict(FAIL, f"{path} is missing, or cannot be run", patient.resync)


def state(patient: Patient) -> Iterator[Verdict]:
    store = patient.store
    if not os.path.exists(store.config):
        yield Verdict(FAIL, f"{store.config} is missing", "start node-agent, or give --config")
        return
    found = [*_disk(store), *_lock(store), *_contents(store)]
    yield from found or [Verdict(OK, f"{store.state} is whole and up to date")]


def _disk(store: Store) -> Iterator[Verdict]:
    folder = os.path.dirname(os.path.abspath(store.state))
    disk = os.statvfs(folder)
    if disk.f_flag & os.ST_RDONLY:
        yield Verdict(FAIL, f"{folder} is read-only", "mount it for writing")
    elif disk.f_bfree * disk.f_frsize < LEAST_FREE_BYTES or (disk.f_files and not disk.f_ffree):
        yield Verdict(FAIL, f"the disk is full, at {folder}", "free some room")
    modes = {folder: 0o755, store.state: 0o644, store.overrides_path: 0o644, store.lock: 0o600}
    for path, wanted in modes.items():
        mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else wanted
        fix = f"run `chmod {wanted:o} {path}`"
        if mode & ~wanted & 0o066:
            yield Verdict(FAIL, f"{path} lets other users change or block the node", fix)
        elif ~mode & wanted & 0o005:
            yield Verdict(WARN, f"{path} keeps other users from reading the GPUs", fix)


def _lock(store: Store) -> Iterator[Verdict]:
    """A writer needs some milliseconds, so one that is still there a second later is stuck."""
    if pid := locks.holder(store.lock):
        touched = os.stat(store.lock).st_mtime_ns
        time.sleep(1)
        if (pid, touched) == (locks.holder(store.lock), os.stat(store.lock).st_mtime_ns):
            yield Verdict(FAIL, f"process {pid} keeps the writers' lock", "continue or end it")


def _contents(store: Store) -> Iterator[Verdict]:
    try:
        kept = file.read(store.state, read_clock())
    except file.DamagedError as error:
        yield Verdict(FAIL, str(error), REBUILD)
        return
    if not kept:
        yield Verdict(FAIL, f"{store.state} is missing", REBUILD)
        return
    try:
        if store.read_overrides(kept.node).overrides != kept.node.overrides:
            yield Verdict(FAIL, f"clients do not see the edit of {store.overrides_path}", REBUILD)
    except DecafError as error:
        yield Verdict(FAIL, str(error), "correct the file, or run `nvml-mock-ctl reset`")


def faults(patient: Patient) -> Iterator[Verdict]:
    """They are no mistake, but they may be why someone asks."""
    node = patient.store.published()
    named = (
        [f"{each.fault} on GPU {each.gpu}" for each in node.journal_state.in_force] if node else []
    )
    if named:
        text = ", ".join(named[:5]) + f" and {len(named) - 5} more" * (len(named) > 5)
        yield Verdict(WARN, f"injected: {text}", "`nvml-mock-ctl reset` heals the node")
    else:
        yield Verdict(OK, "none is in force")
