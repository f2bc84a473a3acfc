"""Change containerd's config, restart it, and roll back if it does not come up.

The agent's unit is ordered before containerd's. A restart of containerd therefore waits until the
agent is up, or down, so it runs in the background when starting and is only queued when stopping.
"""

from __future__ import annotations

import contextlib
import os
import threading

from decaf_agent.core.context import AgentContext
from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.simulators.containerd import config, dumps, toolkit
from decaf_agent.simulators.containerd.edits import Edits, RestartMethod
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree

DROP_IN_NAME = "50-mokka.toml"
MAX_NAMED = 3
RESTART_SECONDS = 120


class Setup:
    def __init__(self, agent: AgentContext) -> None:
        settings = agent.settings
        self._root = agent.root
        self._wake = agent.wake
        drop_in = f"{settings.container_runtime_config_dir}/{DROP_IN_NAME}"
        self._paths = config.Paths(settings.container_runtime_config, drop_in)
        self._nri = settings.container_runtime_nri_socket
        self._unit = settings.container_runtime_systemd_unit
        self._restart_method = RestartMethod(settings.container_runtime_restart, self._unit)
        self._programs = HostPrograms(settings.host_fs if self._root.folder else "/")
        self._edits = Edits(self._root)
        self._editing = threading.Lock()
        self._last_attempt: object = None
        self.restarting = False
        self.failure: str | None = None

    def converge(self) -> None:
        """Bring the config up to date. What has failed is not tried again until a file changes."""
        release = dumps.version(self._programs)
        if not release:
            raise DecafError(
                "no containerd on the host's PATH; install it, or leave --container-runtime unset"
            )
        paths = self._paths
        record = self._edits.record
        if record and record.paths != paths:
            self.revert()
        self._check_config_path()
        main = config.MainFile(self._edits.original(paths), paths, release)
        goal = config.Goal(dumps.of_the_site(self._programs, paths), self._nri)
        toolkit.install(self._root, goal.runc)
        record = self._edits.record
        is_running = record and record.running and record.restart == self._restart_method
        if is_running and not goal.differences(dumps.in_effect(self._programs, paths)):
            self.failure = None
            return
        attempt = goal.site["plugins"], main.as_it_is, release, self._other_drop_ins()
        if not self.failure or attempt != self._last_attempt:
            self._last_attempt = attempt
            self.failure = None
            self._try(main, goal)

    def _check_config_path(self) -> None:
        if self._restart_method.how != "systemd":
            return
        path = dumps.config_of_unit(self._programs, self._unit)
        if path and self._root.path(path) != self._root.path(self._paths.main):
            raise DecafError(
                f"unit {self._unit} reads {path}, not {self._paths.main};"
                " give that with --container-runtime-config"
            )

    def _other_drop_ins(self) -> dict[str, int]:
        """Return when each of the site's files beside Decaf's was changed."""
        folder = self._root.path(os.path.dirname(self._paths.drop_in))
        times = {}
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name != DROP_IN_NAME:
                times[name] = os.lstat(f"{folder}/{name}").st_mtime_ns
        return times

    def _write(self, main: config.MainFile, goal: config.Goal) -> None:
        """Write the smallest change with which containerd dumps the goal, or raise."""
        main_text = main.as_it_is
        drop_in = goal.drop_in(main.version)
        dump = self._dump_with(main_text, drop_in)
        if not goal.has_handler(dump):
            main_text = main.with_import
            dump = self._dump_with(main_text, drop_in)
        if goal.differences(dump):
            dump = self._dump_with(main_text, goal.whole_drop_in(main.version, dump))
        differences = goal.differences(dump)
        if differences:
            raise DecafError(
                f"containerd would get {', '.join(differences[:MAX_NAMED])} wrong; if a file"
                f" imported after {DROP_IN_NAME} overrides it, rename that"
            )

    def _dump_with(self, main_text: str, drop_in: str) -> Tree:
        self._edits.write(self._paths, config.ConfigTexts(main_text, drop_in), self._restart_method)
        return dumps.in_effect(self._programs, self._paths)

    def _try(self, main: config.MainFile, goal: config.Goal) -> None:
        try:
            self._write(main, goal)
            state = self._state(self._restart_method)
        except DecafError as error:
            self._edits.undo()
            self.failure = f"containerd's config is left as it was: {error}"
            return
        except OSError:
            self._edits.undo()
            raise
        if state == "stopped":
            self._mark_running()
            log.info("containerd takes up the nvidia handler when it is next started")
        else:
            self.restarting = True
            verb = "restart" if state == "active" else "start"
            threading.Thread(target=self._restart, args=(verb,), daemon=True).start()

    def _state(self, restart: RestartMethod) -> str:
        """Return the unit's state. One that is not Decaf's to restart counts as stopped."""
        return self._programs.unit_state(restart.unit) if restart.how == "systemd" else "stopped"

    def _mark_running(self) -> None:
        with self._editing:
            record = self._edits.record
            if record:
                self._edits.save(record._replace(running=True))

    def _restart(self, verb: str) -> None:
        try:
            self._systemctl(verb, self._unit)
            self._mark_running()
            log.info("containerd runs with the nvidia handler")
        except (DecafError, OSError) as error:
            outcome = "its old config is back, and it runs again"
            try:
                with self._editing:
                    self._edits.undo()
                self._systemctl("restart", self._unit)
            except (DecafError, OSError) as rollback_error:
                outcome = f"nor did it come back after a rollback: {explain(rollback_error)}"
            self.failure = f"containerd did not come back: {explain(error)}; {outcome}"
        finally:
            self.restarting = False
            self._wake()

    def _systemctl(self, verb: str, unit: str, *flags: str) -> None:
        with contextlib.suppress(DecafError):  # So that earlier restarts do not use up its limit.
            self._programs.run("systemctl", "reset-failed", "--", unit)
        self._programs.run("systemctl", verb, *flags, "--", unit, seconds=RESTART_SECONDS)

    def revert(self) -> None:
        """Put the site's config back, and queue a restart if containerd runs."""
        with self._editing:
            record = self._edits.record
            self._edits.undo()
        if record and self._state(record.restart) == "active":
            self._systemctl("try-restart", record.restart.unit, "--no-block")
