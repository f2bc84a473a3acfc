"""Bring every simulator in line with the wanted node, and take them all down again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial

from decaf_agent.core.inputs import Wanted
from decaf_agent.core.simulator import Context, Pass, Simulator
from decaf_agent.core.supervisor import Supervisor
from decaf_model import timekeeper
from decaf_model.base import files, locks
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.node.node import Driver, Node
from decaf_model.node.profile import Profile
from decaf_model.store import Writes

STATE = "state"
LOCK_WAIT = 1.0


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
        return [*self.supervisor.warnings, *own]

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
        driver, profile = Driver(staged=wanted.staged_driver), Profile(wanted.profile)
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
        timekeeper.kill_the_doomed(node)  # Only now, as the kernel log names them.
        return {STATE: None, **outcomes}

    def _settled(self, node: Node) -> Node:
        for simulator in self.simulators:
            node = simulator.settled(node)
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
