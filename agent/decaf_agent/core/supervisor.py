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


def _with_own_step(node: Node, name: str, target: str | None = None) -> Node:
    """Return the node with a step of the agent's in its journal."""
    step = Step(name, store.this_process(), target=target)
    return node._replace(journal_state=node.journal_state.with_step(step, store.read_clock()))


def _with_new_settings(node: Node, earlier: DriverSetup) -> Node:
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
        self._root = root
        self._refused = refused
        self.node: Node | None = None
        self.needs_flush = False
        self.warnings: list[str] = []
        self.ended: list[str] = []
        self._last_warnings: list[str] = []
        self._state_descriptor: int | None = None
        self._timer_claim: int | None = None

    def _warn(self, message: str) -> None:
        if message not in self._last_warnings and message not in self.warnings:
            log.warning("%s", message)
        if message not in self.warnings:
            self.warnings.append(message)

    def staged_before(self) -> DesiredState | None:
        """Return what an agent that crashed had last staged."""
        node = self.store.published()
        if not node or not self.store.has_config_of(node):
            return None
        return DesiredState(
            name=node.name,
            profile=node.profile.document,
            config=files.read_bytes(self.store.config),
            topology=files.read_optional(self._topology),
            staged_driver=node.driver.staged,
            faults=files.read_optional(self.store.agent_faults),
        )

    def sync(
        self,
        desired: DesiredState,
        driver: DriverSetup,
        reload_mark: store.Writes | None,
        update_node: Callable[[Node], Node],
    ) -> Node:
        """Publish, if clients see anything else. `update_node` adds what the surfaces have to say.

        With `reload_mark` the driver is reloaded, which cures what it can. Those files say so, and
        are written with the publish, so that no crash after it is taken for a stop.
        """
        files.make_folder(self.folder)
        with self.store.locked(LOCK_TIMEOUT):
            self._last_warnings = self.warnings
            self.warnings = []
            published = self.store.published()
            if not self.node:
                self.store.compile_afresh()
            texts = {
                self.store.config: desired.config,
                self._topology: desired.topology,
                self.store.agent_faults: desired.faults,
            }
            writes = {
                path: text for path, text in texts.items() if files.read_optional(path) != text
            }
            node = self._as_desired(published or self.node, desired, driver)
            if reload_mark is not None:
                self._refuse_unknown_faults(node)
                if published:
                    node = _with_own_step(node, REBOOT)
                writes[self._root.entry(MOKKA_OVERRIDES)] = None
                node = self.store.restart(node, {**writes, **reload_mark})
                self._refused.report("overrides", None)
                published = node
                writes = {}
            node = update_node(node)
            if node != published or writes or self.store.is_behind(node):
                node = self.store.publish(node, writes)
            self._keep_time()
            self._hold_state_file()
            self.node = node
            self.needs_flush = self.store.needs_flush(node)
        return node

    def _as_desired(self, node: Node | None, desired: DesiredState, driver: DriverSetup) -> Node:
        """Return the node with this profile and driver, and with the overrides of the file."""
        warning_count = len(self.warnings)
        has_new_profile = not node or node.profile.document != desired.profile
        old_version = node.profile.driver_version if node else None
        node = self.store.with_profile(node, desired.name, desired.profile, desired.config)
        if old_version != node.profile.driver_version:  # That is at once, unlike a staged one.
            node = node._replace(driver_state=node.driver_state._replace(version=None))
        if old_version and driver.staged != node.driver.staged:
            installed = driver.staged or node.profile.driver_version
            node = _with_own_step(node, "driver-install", installed)
        old_driver = node.driver
        driver = driver._replace(follow_dev=self._root.is_live)
        node = pruning.with_driver(node, driver, store.read_clock(), self._warn)
        node = _with_new_settings(node, old_driver)
        ended = self.warnings[warning_count:]
        del self.warnings[warning_count:]
        if has_new_profile or ended:
            self.ended = ended
        return self._with_overrides(node)

    @property
    def has_lost_its_file(self) -> bool:
        """Return whether the state file was cut short, which raises no event that is watched."""
        return (
            self._state_descriptor is not None
            and os.fstat(self._state_descriptor).st_size != layout.FILE_SIZE
        )

    def unload(self, timeout: float) -> None:
        """Unload the driver. The state file stays, so that running clients carry on later."""
        if not os.path.isdir(self.folder):
            return
        with self.store.locked(timeout):
            paths = [
                self._root.entry(MOKKA_OVERRIDES),
                self.store.config,
                self._topology,
                self.store.agent_faults,
            ]
            node = self.store.published()
            if node:
                node = node._replace(driver=node.driver._replace(loaded=False))
                self._refuse_unknown_faults(node)
                self.store.restart(self._with_overrides(node), dict.fromkeys(paths))
            for path in paths:
                files.remove(path)

    def _refuse_unknown_faults(self, node: Node) -> None:
        """Raise for an unknown fault in overrides.yaml, as a restart would lose it."""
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
        """Claim the timers anew, as the lock file is another one if the folder was deleted."""
        old_claim = self._timer_claim
        self._timer_claim = self.store.claim_timers()
        if old_claim is not None:
            os.close(old_claim)

    def _hold_state_file(self) -> None:
        """Keep the state file open, as only that reaches its clients once it is deleted."""
        if self._state_descriptor is not None:
            if os.path.samestat(os.fstat(self._state_descriptor), os.stat(self.store.state)):
                return
            file.retire(self._state_descriptor)
            os.close(self._state_descriptor)
            self._state_descriptor = None
        self._state_descriptor = os.open(self.store.state, os.O_RDWR | os.O_NOFOLLOW)
