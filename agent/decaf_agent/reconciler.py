"""Bring every simulator in line with the wanted node, and take them all down again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial

from decaf_agent.hostroot import HostRoot
from decaf_agent.inputs import Wanted
from decaf_agent.keeper import Keeper
from decaf_agent.logs import Problems, log
from decaf_agent.settings import Settings
from decaf_agent.simulators.base import Pass, Simulator
from decaf_model import files
from decaf_model.errors import DecafError, explain

STATE = "state"
LOCK_WAIT = 1.0


class Reconciler:
    """`errors` are those of the last pass. `refused` are edits that left the last good state."""

    def __init__(
        self, settings: Settings, root: HostRoot, simulators: Sequence[Simulator], *, crashed: bool
    ) -> None:
        self.errors, self.refused = Problems(), Problems()
        self.keeper = Keeper(root, self.refused)
        self.names = [STATE, *(simulator.name for simulator in simulators)]
        self.waiting: str | None = "starting"
        self.staged = False
        self.driver_loaded = crashed
        self._settings, self._simulators = settings, simulators
        self._thorough = True

    @property
    def ready(self) -> bool:
        return not self.waiting and not self.errors.current

    def reconcile(self, wanted: Wanted, *, thorough: bool) -> None:
        """Stage collects every error, and apply runs only when there was none."""
        self._thorough |= thorough
        try:
            with self._staging_lock(LOCK_WAIT):
                outcomes = self._converge(wanted)
        except files.LockTimeoutError as error:
            if self.waiting != str(error):
                log.warning("waiting to stage: %s", error)
            self.waiting = str(error)
            return
        for name, problem in outcomes.items():
            self.errors.report(name, problem)
        self.waiting, self._thorough = None, any(outcomes.values())

    def _converge(self, wanted: Wanted) -> dict[str, str | None]:
        try:
            node = self.keeper.sync(wanted, reload_driver=not self.driver_loaded)
        except files.LockTimeoutError:
            raise
        except (DecafError, OSError) as error:
            self.staged = False
            return {STATE: explain(error)}
        self.driver_loaded = True
        now = Pass(node, thorough=self._thorough)
        outcomes = {x.name: _attempt(partial(x.stage, now)) for x in self._simulators}
        self.staged = not any(outcomes.values())
        if self.staged:
            outcomes = {x.name: _attempt(partial(x.apply, now)) for x in self._simulators}
        return {STATE: None, **outcomes}

    def tear_down(self) -> list[str]:
        """Revoke and then discard, as far as each can. Returns what went wrong."""
        self.waiting, self.staged = "stopping", False
        budget = self._settings.shutdown_timeout
        steps: list[Callable[[], object]] = [x.revoke for x in reversed(self._simulators)]
        steps += [x.discard for x in reversed(self._simulators)]
        steps.append(partial(self.keeper.unload, budget / 4))
        with contextlib.ExitStack() as stack:
            if problem := _attempt(lambda: stack.enter_context(self._staging_lock(budget / 2))):
                log.warning("tearing down without the staging lock: %s", problem)
            return [problem for step in steps if (problem := _attempt(step))]

    def _staging_lock(self, timeout: float) -> contextlib.AbstractContextManager[None]:
        path = self._settings.staging_lock_path
        if not path:
            return contextlib.nullcontext()
        files.make_folder(os.path.dirname(path))
        return files.locked(path, timeout, 0o644)


def _attempt(step: Callable[[], object]) -> str | None:
    try:
        step()
    except (DecafError, OSError) as error:
        return explain(error)
    return None
