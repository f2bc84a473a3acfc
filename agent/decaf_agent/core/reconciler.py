"""Bring every simulator in line with the wanted node, and take them all down again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial

from decaf_agent.core.inputs import Wanted
from decaf_agent.core.simulator import DEVICE_WARNING, Context, Pass, Simulator
from decaf_agent.core.supervisor import Supervisor
from decaf_model.base import files, locks
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile
from decaf_model.store import Writes, has_ended_jobs
from decaf_processes.killing import kill_struck_jobs

STATE = "state"
LOCK_WAIT = 1.0
UNITS = "services"  # The simulator that systemd follows in its own time.
RUNTIME = "container-runtime"  # It shows nothing of the node, so its errors hide no change.


class Reconciler:
    """`errors` are those of the last pass. `refused` are edits that left the last good state."""

    def __init__(self, context: Context, simulators: Sequence[Simulator]) -> None:
        self.errors, self.refused = Problems(), Problems()
        self.supervisor = Supervisor(context.root, self.refused)
        self._settings, self._desk, self._all = context.settings, context.desk, simulators
        self.simulators = [simulator for simulator in self._all if simulator.is_on]
        self.waiting: str | None = "starting"
        self.staged = False
        self.driver_loaded = context.crashed
        self.passes = 0
        self._thorough = True
        self._has_killed_jobs = False

    @property
    def pending(self) -> dict[str, str | None]:
        """Every component, with why it is not ready yet though nothing is wrong with it."""
        own = {x.name: self.waiting or x.pending for x in self.simulators}
        return {STATE: self.waiting, **own}

    @property
    def ready(self) -> bool:
        return not any(self.pending.values()) and not self.errors.current

    @property
    def warnings(self) -> list[str]:
        own = (str(x.warnings) for x in self.simulators if x.warnings.current)
        lacks_devices = DEVICE_WARNING.current and "dev" in self._settings.expose
        return [*self.supervisor.warnings, *own, *([str(DEVICE_WARNING)] if lacks_devices else [])]

    @property
    def is_settling(self) -> bool:
        """Whether another pass is on its way, without which the last change is not fully shown."""
        if self.waiting:
            return True
        return not self.unshown and bool(self._has_killed_jobs or self.pending.get(UNITS))

    @property
    def unshown(self) -> str | None:
        """Why some surface may not show the node, after the last pass."""
        errors = self.errors.current
        return "; ".join(f"{name}: {errors[name]}" for name in errors if name != RUNTIME) or None

    @property
    def omissions(self) -> str:
        return "; ".join(filter(None, (simulator.omission for simulator in self.simulators)))

    def look_for_news(self) -> bool:
        return any(simulator.look_for_news() for simulator in self.simulators)

    def reconcile(self, wanted: Wanted, reload_mark: Writes | None, *, thorough: bool) -> None:
        """Stage collects every error, and apply runs only when there was none."""
        self._thorough |= thorough
        try:
            with self._staging_lock(LOCK_WAIT):
                outcomes = self._converge(wanted, reload_mark)
        except locks.LockTimeoutError as error:
            if self.waiting != str(error):
                log.warning("waiting to stage: %s", error)
            self.waiting = str(error)
            return
        self._desk.answer(outcomes[STATE])
        self.passes += 1
        for name, problem in outcomes.items():
            self.errors.report(name, problem)
        self.waiting, self._thorough = None, any(outcomes.values())

    def _converge(self, wanted: Wanted, reload_mark: Writes | None) -> dict[str, str | None]:
        driver, profile = DriverSetup(staged=wanted.staged_driver), Profile(wanted.profile)
        for simulator in self._all:
            driver = simulator.facts(driver, profile)
        try:
            node = self._desk.node = self.supervisor.sync(
                wanted, driver, reload_mark, self._settled
            )
        except locks.LockTimeoutError:
            raise
        except (DecafError, OSError) as error:
            self.staged = False
            return {STATE: explain(error)}
        self.driver_loaded = True
        now = Pass(node, thorough=self._thorough)
        off = [x for x in reversed(self._all) if now.thorough and not x.is_on]
        outcomes = {x.name: _attempt(x.revoke) or _attempt(x.discard) for x in off}
        outcomes.update({x.name: _attempt(partial(x.stage, now)) for x in self.simulators})
        self.staged = not any(outcomes.values())
        if self.staged:
            outcomes.update({x.name: _attempt(partial(x.apply, now)) for x in self.simulators})
        kill_struck_jobs(node)  # Only now, as the kernel log names them.
        self._has_killed_jobs = has_ended_jobs(node)
        if self._has_killed_jobs:
            self._desk.wake()
        return {STATE: None, **outcomes}

    def _settled(self, node: Node) -> Node:
        for simulator in self._all:
            node = simulator.settled(node) if simulator.is_on else simulator.switched_off(node)
        return self._desk.carry_out(node)

    def tear_down(self) -> list[str]:
        """Revoke and then discard, as far as each can. Returns what went wrong."""
        self.waiting, self.staged = "stopping", False
        budget = self._settings.shutdown_timeout
        steps: list[Callable[[], object]] = [x.revoke for x in reversed(self._all)]
        steps += [x.discard for x in reversed(self._all)]
        steps.append(partial(self.supervisor.unload, budget / 4))
        with contextlib.ExitStack() as stack:
            if problem := _attempt(lambda: stack.enter_context(self._staging_lock(budget / 2))):
                log.warning("tearing down without the staging lock: %s", problem)
            return [problem for step in steps if (problem := _attempt(step))]

    def _staging_lock(self, timeout: float) -> contextlib.AbstractContextManager[None]:
        path = self._settings.staging_lock_path
        if not path:
            return contextlib.nullcontext()
        files.make_folder(os.path.dirname(path))
        return locks.locked(path, timeout)


def _attempt(step: Callable[[], object]) -> str | None:
    try:
        step()
    except (DecafError, OSError) as error:
        return explain(error)
    return None
