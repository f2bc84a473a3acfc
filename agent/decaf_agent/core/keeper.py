"""Keep the config folder and the state file true to the profile and to overrides.yaml."""

from __future__ import annotations

import os

from decaf_agent.core.hostroot import MOCK_ROOT, HostRoot
from decaf_agent.core.inputs import Wanted
from decaf_model import store, timekeeper
from decaf_model.base import files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.base.tree import Tree
from decaf_model.statefile import layout, statefile

OLD_OVERRIDES = f"{MOCK_ROOT}/config/{store.OVERRIDES_NAME}"
LOCK_TIMEOUT = 2.0


class Keeper:
    def __init__(self, root: HostRoot, refused: Problems) -> None:
        self.folder = root.path(f"{store.DRIVER_ROOT}/config")
        self.store = store.Store.in_folder(self.folder, log.warning)
        self._topology = os.path.join(self.folder, "topology.yaml")
        self._root, self._refused = root, refused
        self.node: Tree = {}
        self._held: int | None = None
        self._timekeeping: int | None = None

    def staged_before(self) -> Wanted | None:
        """What an agent that crashed had last staged."""
        node = self.store.published()
        if not self.store.has_config_of(node):
            return None
        config, topology = files.read_bytes(self.store.config), files.read_optional(self._topology)
        return Wanted(node["name"], node["profile"], config, topology)

    def sync(self, wanted: Wanted, facts: Tree, *, reload_driver: bool) -> Tree:
        """Publish, if clients see anything else. Reloading the driver cures what it can."""
        files.make_folder(self.folder)
        with self.store.locked(LOCK_TIMEOUT):
            published = self.store.published()
            node = store.with_profile(
                published or self.node, wanted.name, wanted.profile, wanted.config
            )
            node.update(facts, follow_dev=self._root.is_live)
            texts = {self.store.config: wanted.config, self._topology: wanted.topology}
            write = {
                path: text for path, text in texts.items() if files.read_optional(path) != text
            }
            node = self._with_overrides(node)
            if reload_driver:
                node = self.store.restart(node, {**write, self._root.entry(OLD_OVERRIDES): None})
                self._refused.report("overrides", None)
            elif node != published or write or self.store.is_behind(node):
                node = self.store.publish(node, write)
            self._timekeeping = self._timekeeping or timekeeper.claim(self.store)
            self._hold_state_file()
        self.node = node
        return node

    @property
    def has_lost_its_file(self) -> bool:
        """A truncation raises no event that the agent watches."""
        return self._held is not None and os.fstat(self._held).st_size != layout.FILE_SIZE

    def unload(self, timeout: float) -> None:
        """The state file stays, so that running clients carry on when the agent comes back."""
        if not os.path.isdir(self.folder):
            return
        with self.store.locked(timeout):
            paths = self._root.entry(OLD_OVERRIDES), self.store.config, self._topology
            if node := self.store.published():
                node = self._with_overrides({**node, "loaded": False})
                self.store.restart(node, dict.fromkeys(paths))
            for path in paths:
                files.remove(path)

    def _with_overrides(self, node: Tree) -> Tree:
        try:
            node = self.store.read_overrides(node)
        except (DecafError, OSError) as error:
            self._refused.report("overrides", f"keeping the last good ones: {explain(error)}")
            return store.with_last_good_overrides(node)
        self._refused.report("overrides", None)
        return node

    def _hold_state_file(self) -> None:
        """Clients of a deleted folder can be reached only through a descriptor opened before."""
        if self._held is not None:
            if os.path.samestat(os.fstat(self._held), os.stat(self.store.state)):
                return
            statefile.retire(self._held)
            os.close(self._held)
            self._held = None
        self._held = os.open(self.store.state, os.O_RDWR | os.O_NOFOLLOW)
