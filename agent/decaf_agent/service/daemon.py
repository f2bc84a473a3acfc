"""The agent's life: check, start, follow changes, and tear down."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import threading
import time

import sdnotify

from decaf_agent.core.context import AgentContext
from decaf_agent.core.hostroot import MOCK_ROOT, HostRoot
from decaf_agent.core.inputs import DesiredState, Inputs
from decaf_agent.core.reconciler import STATE, Reconciler
from decaf_agent.service import probes, sync_socket
from decaf_agent.service.runfiles import RunFiles
from decaf_agent.service.wakeups import HAND_OVER, STOP_SIGNALS, Wakeups
from decaf_agent.simulators import registry
from decaf_model import __version__
from decaf_model.base import logs
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.base.tree import Tree
from decaf_model.spec.agent_settings import AgentSettings
from decaf_model.store import DRIVER_ROOT, is_due, seconds_to_next

POLL_SECONDS = 5.0
RETRY_SECONDS = 0.25
# What `nvml-mock-ctl doctor` needs to know. Anyone may read the status.
SETTINGS_IN_STATUS = (
    "container_runtime_config",
    "container_runtime_systemd_unit",
    "host_fs",
    "kernel_log",
)


def prepare(settings: AgentSettings) -> Service:
    logs.configure(settings.log_level, settings.log_format)
    os.umask(0o022)
    return Service(settings)


def _reconciler(agent: AgentContext) -> Reconciler:
    return Reconciler(agent, registry.build(agent))


class Service:
    """Making one checks all that can be checked without changing the host."""

    def __init__(self, settings: AgentSettings) -> None:
        self._wakeups = Wakeups()
        self._settings, root = settings, HostRoot(settings.host_root)
        _check_paths(settings, root)
        registry.check_disabled(settings.disable)
        self._inputs, self._files = Inputs(settings), RunFiles(root)
        self._crashed = self._files.crashed
        self._reconciler = _reconciler(
            AgentContext(settings, root, self._wakeups.wake, crashed=self._crashed)
        )
        self._wanted = self._read(
            self._reconciler.supervisor.staged_before() if self._crashed else None
        )
        self._notifier = (
            sdnotify.SystemdNotifier(debug=True) if os.environ.get("NOTIFY_SOCKET") else None
        )
        self._said = ""
        self._writers = sync_socket.SyncSocket(
            self._reconciler.supervisor.store, is_supervised=bool(self._notifier)
        )
        self._socket_problems = Problems(logging.WARNING)

    def run(self) -> None:
        with self._files.sole_agent():
            if self._settings.health_addr:
                probes.Server(self._settings.health_addr, self._reconciler).start()
            after = " after a crash or a rollout, keeping the faults" if self._crashed else ""
            log.info("node-agent %s starts%s", __version__, after)
            if HAND_OVER in self._follow():
                log.info("handing over to the next agent, with the node as it is")
            else:
                self._stop()

    def _read(self, last_good: DesiredState | None) -> DesiredState:
        try:
            wanted = self._inputs.read()
        except (DecafError, OSError) as error:
            if last_good is None:
                raise
            self._reconciler.refused.report(
                "profile", f"keeping the last good one: {explain(error)}"
            )
            return last_good
        self._reconciler.refused.report("profile", None)
        if last_good and wanted != last_good:
            log.info("the profile or the topology has changed")
        return wanted

    def _follow(self) -> set[int]:
        """Run passes as they fall due, and return the signals that have ended that."""
        resync = self._settings.resync_interval or float("inf")
        watchdog = int(os.environ.get("WATCHDOG_USEC") or 0) / 3e6 or POLL_SECONDS
        supervisor = self._reconciler.supervisor
        store = supervisor.store
        due, full_resync, resync_at = True, True, time.monotonic() + resync
        backoff = RETRY_SECONDS
        self._listen()
        while True:
            if due or full_resync:
                self._reconcile(full_resync=full_resync)
            watched = [*self._inputs.digests, store.config, store.overrides_path, store.state]
            watched += [path for x in self._reconciler.simulators for path in x.watched]
            # What changed before its folder was watched raised no event.
            missed = self._wakeups.watch(watched)
            self._notify("WATCHDOG=1")
            stuck = bool(
                self._reconciler.errors.current
                or self._reconciler.waiting
                or supervisor.needs_flush
            )
            backoff = min(2 * backoff, POLL_SECONDS) if stuck else RETRY_SECONDS
            pause = backoff if stuck else POLL_SECONDS
            pause = 0 if missed else min(pause, watchdog, resync_at - time.monotonic())
            if supervisor.node and (left := seconds_to_next(supervisor.node)) is not None:
                pause = min(pause, max(left, RETRY_SECONDS if stuck and left <= 0 else 0))
            if STATE in self._reconciler.errors.current or supervisor.needs_flush:
                self._wakeups.forget()  # A publish that fails touches the state file too.
            signals, touched = self._wakeups.sleep(pause, self._writers.descriptors)
            if signals & {*STOP_SIGNALS, HAND_OVER}:
                return signals
            touched |= self._writers.accept(self._reconciler.poll)
            full_resync = signal.SIGHUP in signals or time.monotonic() >= resync_at
            if full_resync:
                resync_at = time.monotonic() + resync
            # A refused profile may extend a file that has appeared since.
            retry = full_resync and "profile" in self._reconciler.refused.current
            if edited := retry or self._inputs.changed:
                self._wanted = self._read(self._wanted)
            touched |= supervisor.has_lost_its_file
            is_time = bool(supervisor.node and is_due(supervisor.node))
            due = missed or touched or edited or stuck or is_time

    def _reconcile(self, *, full_resync: bool) -> None:
        mark = None
        if not self._reconciler.driver_loaded:
            mark = self._files.as_file({**self._status(), "driver_loaded": True})
        self._reconciler.reconcile(self._wanted, mark, full_resync=full_resync)
        self._listen()
        self._report()
        if not self._reconciler.is_settling:
            self._writers.answer(self._reconciler.surface_errors, self._reconciler.omissions)

    def _listen(self) -> None:
        try:
            self._writers.listen()
        except OSError as error:
            self._socket_problems.report("sync", f"writers cannot wait for it: {explain(error)}")
        else:
            self._socket_problems.report("sync", None)

    def _status(self) -> Tree:
        reconciler = self._reconciler
        return {
            "driver_loaded": reconciler.driver_loaded,
            "ready": reconciler.ready,
            "errors": reconciler.errors.current,
            "pending": {name: why for name, why in reconciler.pending.items() if why},
            "warnings": reconciler.warnings,
            "ended": reconciler.supervisor.ended,
            "refused": reconciler.refused.current,
            "inputs": self._inputs.digests,
            "simulators": [simulator.name for simulator in reconciler.simulators],
            "settings": {
                "expose": sorted(self._settings.expose),
                "disable": sorted(self._settings.disable),
                **{name: getattr(self._settings, name) for name in SETTINGS_IN_STATUS},
            },
            "rollout": os.environ.get("DECAF_ROLLOUT"),
        }

    def _report(self) -> None:
        reconciler = self._reconciler
        self._files.write_status(status := self._status())
        waiting = next((f"{name}: {why}" for name, why in status["pending"].items()), "")
        trouble = str(reconciler.errors) or waiting or str(reconciler.refused)
        well = f"Simulating {len(self._wanted.profile['devices'])} GPUs"
        said = f"STATUS={trouble or well}"
        if said != self._said:
            # Once staged, and no later: containerd, whose restart may be pending, waits for this.
            self._notify(f"READY=1\n{said}" if reconciler.staged else said)
            log.info("%s: %s", "ready" if reconciler.ready else "not ready", waiting or well)
        self._said = said

    def _notify(self, message: str) -> None:
        try:
            if self._notifier:
                self._notifier.notify(message.encode("ascii", "backslashreplace").decode())
        except OSError as error:
            log.warning("cannot reach systemd: %s", explain(error))

    def _stop(self) -> None:
        log.info("stopping")
        self._notify("STOPPING=1")
        _tear_down(self._settings, self._files, self._reconciler)


def clear_up(settings: AgentSettings) -> None:
    logs.configure(settings.log_level, settings.log_format)
    root = HostRoot(settings.host_root)
    with (run_files := RunFiles(root)).sole_agent():
        _tear_down(settings, run_files, _reconciler(AgentContext(settings, root)))


def _tear_down(settings: AgentSettings, run_files: RunFiles, reconciler: Reconciler) -> None:
    # First, so that a stop which is cut short is not taken for a crash.
    run_files.clear()
    with contextlib.suppress(OSError):  # On a read-only disk, nobody writes or waits.
        sync_socket.remove(reconciler.supervisor.store)
    problems: list[str] = []
    worker = threading.Thread(target=lambda: problems.extend(reconciler.tear_down()), daemon=True)
    worker.start()
    worker.join(settings.shutdown_timeout)
    if worker.is_alive():
        raise DecafError("teardown ran out of time; raise --shutdown-timeout")
    if problems:
        raise DecafError(f"teardown left something behind: {'; '.join(problems)}")


def _check_paths(settings: AgentSettings, root: HostRoot) -> None:
    for flag, path, folder in (
        ("--staging-lock-path", settings.staging_lock_path, MOCK_ROOT),
        ("--config", settings.config, DRIVER_ROOT),
        ("--topology", settings.topology, DRIVER_ROOT),
        ("--staged-driver", settings.staged_driver, DRIVER_ROOT),
        ("--faults", settings.faults, DRIVER_ROOT),
        ("--nvidia-smi", settings.nvidia_smi, DRIVER_ROOT),
    ):
        if path and root.holds(folder, path):
            raise DecafError(f"{flag} is inside {root.path(folder)}, which the agent owns; move it")
    if settings.nvidia_smi and not os.path.isfile(settings.nvidia_smi):
        raise DecafError(f"--nvidia-smi: {settings.nvidia_smi} is no file; give the program's path")
