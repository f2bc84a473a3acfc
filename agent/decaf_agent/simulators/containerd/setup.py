"""Change containerd's config, restart it, and roll back if it does not come up.

The agent's unit is ordered before containerd's. A restart of containerd therefore waits until the
agent is up, or down, so it runs in the background when starting and is only queued when stopping.
"""

from __future__ import annotations

import contextlib
import threading

from decaf_agent.core.simulator import Context
from decaf_agent.simulators.containerd import config, toolkit
from decaf_agent.simulators.containerd.commands import RESTART_SECONDS, Commands
from decaf_agent.simulators.containerd.edits import Edits
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree

DROP_IN_NAME = "50-mokka.toml"


class Setup:
    def __init__(self, context: Context) -> None:
        chosen, self._root, self._wake = context.settings, context.root, context.wake
        drop_in = f"{chosen.container_runtime_config_dir}/{DROP_IN_NAME}"
        self._paths = config.Paths(chosen.container_runtime_config, drop_in)
        self._nri = chosen.container_runtime_nri_socket
        self._unit = chosen.container_runtime_systemd_unit
        self._how = {"how": chosen.container_runtime_restart, "unit": self._unit}
        self._commands = Commands(chosen.host_fs if self._root.folder else "/")
        self._edits, self._editing = Edits(self._root), threading.Lock()
        self._tried: object = None
        self.restarting = False
        self.failure: str | None = None

    def converge(self) -> bool:
        """Says whether the host has containerd. A plan that failed is not tried twice."""
        if not (release := self._commands.release()):
            return False
        paths, edits = self._paths, self._edits
        if edits.record.get("paths", list(paths)) != list(paths):
            self.revert()
        plan = config.plan(self._root, paths, edits.original(paths), release, self._nri)
        toolkit.install(self._root, plan.runc)
        in_force = edits.has(paths, plan) and edits.record["running"]
        if not in_force and not (self.failure and self._tried == (plan, release)):
            self._tried, self.failure = (plan, release), None
            self._try(plan)
        return True

    def _try(self, plan: config.Plan) -> None:
        try:
            self._edits.write(self._paths, plan, self._how)
            dump = self._commands.run("containerd", "--config", self._paths.main, "config", "dump")
            if config.default_handler(dump) != config.HANDLER:
                raise DecafError(f"a file imported after {DROP_IN_NAME} overrides it; rename that")
            state = self._state(self._how)
        except DecafError as error:
            self._edits.undo()
            self.failure = f"containerd's config is left as it was: {error}"
            return
        except OSError:
            self._edits.undo()
            raise
        if state == "stopped":
            self._note_running()
            log.info("containerd takes up the nvidia handler when it is next started")
        else:
            self.restarting = True
            verb = "restart" if state == "active" else "start"
            threading.Thread(target=self._restart, args=(verb,), daemon=True).start()

    def _state(self, restart: Tree) -> str:
        by_systemd = restart["how"] == "systemd"
        return self._commands.unit_state(restart["unit"]) if by_systemd else "stopped"

    def _note_running(self) -> None:
        with self._editing:
            if record := self._edits.record:
                self._edits.save({**record, "running": True})

    def _restart(self, verb: str) -> None:
        try:
            self._systemctl(verb, self._unit)
            self._note_running()
            log.info("containerd runs with the nvidia handler")
        except (DecafError, OSError) as error:
            outcome = "its old config is back, and it runs again"
            try:
                with self._editing:
                    self._edits.undo()
                self._systemctl("restart", self._unit)
            except (DecafError, OSError) as again:
                outcome = f"nor did it come back after a rollback: {explain(again)}"
            self.failure = f"containerd did not come back: {explain(error)}; {outcome}"
        finally:
            self.restarting = False
            self._wake()

    def _systemctl(self, verb: str, unit: str, *flags: str) -> None:
        with contextlib.suppress(DecafError):  # So that earlier restarts do not use up its limit.
            self._commands.run("systemctl", "reset-failed", "--", unit)
        self._commands.run("systemctl", verb, *flags, "--", unit, seconds=RESTART_SECONDS)

    def revert(self) -> None:
        with self._editing:
            restart = self._edits.record.get("restart")
            self._edits.undo()
        if restart and self._state(restart) == "active":
            self._systemctl("try-restart", restart["unit"], "--no-block")
