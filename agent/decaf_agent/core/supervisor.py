"""Keep the config folder and the state file true to the profile and to overrides.yaml."""

from __future__ import annotations

import os
from collections.abc import Callable

from decaf_agent.core.hostroot import MOCK_ROOT, HostRoot
from decaf_agent.core.inputs import DesiredState
from decaf_model import store
from decaf_model.base import files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.changes import pruning, settings
from decaf_model.node.fault import REBOOT, UnknownFaultError
from decaf_model.node.lifecycle import PEERMEM
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.records import Step
from decaf_model.statefile import file, layout

# Mokka documents that a start clears the overrides here too.
MOKKA_OVERRIDES = f"{MOCK_ROOT}/config/{store.OVERRIDES_NAME}"
LOCK_TIMEOUT = 2.0


def _noted(node: Node, step: Step) -> Node:
    return node._replace(journal_state=node.journal_state.with_step(step, store.read_clock()))


def _refitted(node: Node, earlier: DriverSetup) -> Node:
    """Return the node with what new settings would have changed at a boot, and no more."""
    driver_state = node.driver_state
    if earlier.has_manager_unit and not node.driver.has_manager_unit:
        driver_state = driver_state._replace(registered=None)
    needs_peermem = PEERMEM in node.driver.booted.modules
    if driver_state.modules and needs_peermem != (PEERMEM in earlier.booted.modules):
        others = tuple(module for module in driver_state.modules if module != PEERMEM)
        driver_state = driver_state._replace(
            modules=(*others, PEERMEM) if needs_peermem else others
        )
    return node._replace(driver_state=driver_state)


class Supervisor:
    """`warnings` are those of the last pass. `ended` is what the present profile has ended."""

    def __init__(self, root: HostRoot, refused: Problems) -> None:
        self.folder = root.path(f"{store.DRIVER_ROOT}/config")
        self.store = store.Store.in_folder(self.folder, self._warn)
        self._topology = os.path.join(self.folder, "topology.yaml")
        self._root, self._refused = root, refused
        self.node: Node | None = None
        self.needs_flush = False
        self.warnings: list[str] = []
        self.ended: list[str] = []
        self._warned: list[str] = []
        self._held: int | None = None
        self._timekeeping: int | None = None

    def _warn(self, message: str) -> None:
        if message not in (*self._warned, *self.warnings):
            log.warning("%s", message)
        if message not in self.warnings:
            self.warnings.append(message)

    def staged_before(self) -> DesiredState | None:
        """What an agent that crashed had last staged."""
        node = self.store.published()
        if not node or not self.store.has_config_of(node):
            return None
        config, topology = files.read_bytes(self.store.config), files.read_optional(self._topology)
        faults = files.read_optional(self.store.agent_faults)
        return DesiredState(
            node.name, node.profile.document, config, topology, node.driver.staged, faults
        )

    def sync(
        self,
        wanted: DesiredState,
        driver: DriverSetup,
        reload_mark: store.Writes | None,
        changed: Callable[[Node], Node],
    ) -> Node:
        """Publish, if clients see anything else. `changed` adds what the surfaces have to say.

        With `reload_mark` the driver is reloaded, which cures what it can. Those files say so, and
        are written with the publish, so that no crash after it is taken for a stop.
        """
        files.make_folder(self.folder)
        with self.store.locked(LOCK_TIMEOUT):
            self._warned, self.warnings = self.warnings, []
            published = self.store.published()
            if not self.node:
                self.store.compile_afresh()
            texts = {
                self.store.config: wanted.config,
                self._topology: wanted.topology,
                self.store.agent_faults: wanted.faults,
            }
            write = {
                path: text for path, text in texts.items() if files.read_optional(path) != text
            }
            node = self._as_wanted(published or self.node, wanted, driver)
            if reload_mark is not None:
                self._refuse_unknown_faults(node)
                old = self._root.entry(MOKKA_OVERRIDES)
                node = _noted(node, Step(REBOOT, store.this_process())) if published else node
                node = self.store.restart(node, {**write, old: None, **reload_mark})
                self._refused.report("overrides", None)
                published, write = node, {}
            node = changed(node)
            if node != published or write or self.store.is_behind(node):
                node = self.store.publish(node, write)
            self._keep_time()
            self._hold_state_file()
            self.node, self.needs_flush = node, self.store.needs_flush(node)
        return node

    def _as_wanted(self, node: Node | None, wanted: DesiredState, driver: DriverSetup) -> Node:
        said, is_new = len(self.warnings), not node or node.profile.document != wanted.profile
        version = node and node.profile.driver_version
        node = self.store.with_profile(node, wanted.name, wanted.profile, wanted.config)
        if version != node.profile.driver_version:  # That is at once, unlike a staged one.
            node = node._replace(driver_state=node.driver_state._replace(version=None))
        if version and driver.staged != node.driver.staged:
            installed = driver.staged or node.profile.driver_version
            node = _noted(node, Step("driver-install", store.this_process(), target=installed))
        earlier = node.driver
        driver = driver._replace(follow_dev=self._root.is_live)
        node = pruning.with_driver(node, driver, store.read_clock(), self._warn)
        node = _refitted(node, earlier)
        if is_new or self.warnings[said:]:
            self.ended = self.warnings[said:]
        del self.warnings[said:]
        return self._with_overrides(node)

    @property
    def has_lost_its_file(self) -> bool:
        """A truncation raises no event that the agent watches."""
        return self._held is not None and os.fstat(self._held).st_size != layout.FILE_SIZE

    def unload(self, timeout: float) -> None:
        """The state file stays, so that running clients carry on when the agent comes back."""
        if not os.path.isdir(self.folder):
            return
        with self.store.locked(timeout):
            paths = [
                self._root.entry(MOKKA_OVERRIDES),
                self.store.config,
                self._topology,
                self.store.agent_faults,
            ]
            if node := self.store.published():
                node = node._replace(driver=node.driver._replace(loaded=False))
                self._refuse_unknown_faults(node)
                self.store.restart(self._with_overrides(node), dict.fromkeys(paths))
            for path in paths:
                files.remove(path)

    def _refuse_unknown_faults(self, node: Node) -> None:
        """A restart writes over overrides.yaml, which would lose them and the damage there."""
        try:
            self.store.read_overrides(node)
        except UnknownFaultError:
            raise
        except (DecafError, OSError):
            return  # A restart clears overrides, whether they are valid or not.

    def _with_overrides(self, node: Node) -> Node:
        try:
            node = self.store.read_overrides(node)
        except (DecafError, OSError) as error:
            self._refused.report("overrides", f"keeping the last good ones: {explain(error)}")
            return settings.current(node)
        self._refused.report("overrides", None)
        return node

    def _keep_time(self) -> None:
        """The claim is on the lock file, which is a new one if the folder was deleted."""
        earlier, self._timekeeping = self._timekeeping, self.store.claim_timers()
        if earlier is not None:
            os.close(earlier)

    def _hold_state_file(self) -> None:
        """Clients of a deleted folder can be reached only through a descriptor opened before."""
        if self._held is not None:
            if os.path.samestat(os.fstat(self._held), os.stat(self.store.state)):
                return
            file.retire(self._held)
            os.close(self._held)
            self._held = None
        self._held = os.open(self.store.state, os.O_RDWR | os.O_NOFOLLOW)
