"""InfiniBand adapters. The rest of this folder is imported only when they are on."""

from __future__ import annotations

import glob
import os
from typing import TYPE_CHECKING

from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import COMMANDS_FOLDER, Entries, Link
from decaf_agent.simulators.infiniband.paths import DEVICES, LAUNCHERS, OWNED, ROOT
from decaf_model.node.node import DriverSetup
from decaf_model.node.profile import Profile

if TYPE_CHECKING:
    from decaf_agent.simulators.infiniband.node import InfinibandNode


REAL_DEVICES = "/dev/infiniband"


class Infiniband(Simulator):
    name = "infiniband"
    after = ("pci",)
    owns = OWNED
    _node: InfinibandNode | None = None

    def __init__(self, agent: AgentContext) -> None:
        super().__init__(agent)
        if self.is_on:
            from decaf_agent.simulators.infiniband.node import InfinibandNode

            self._node = InfinibandNode(agent, self.warnings)

    @property
    def is_on(self) -> bool:
        return super().is_on and self.settings.ib_mode != "off"

    @property
    def watched(self) -> list[str]:
        return self._node.watched if self._node else []

    def describe_driver(self, driver: DriverSetup, profile: Profile) -> DriverSetup:
        return driver._replace(ib_mode=self.settings.ib_mode if self.is_on else "off")

    def staged(self, context: ReconcileContext) -> Entries:
        return self._node.staged(context) if self._node else {}

    def applied(self, context: ReconcileContext) -> Entries:
        """Return only links, so that what is Decaf's can be told from what is not."""
        self.owns_outside = self._existing_links()
        if self.name not in self.settings.expose:
            return {}
        targets = {}
        for path in context.staged:
            if path.startswith(f"{LAUNCHERS}/"):
                targets[f"{COMMANDS_FOLDER}/{os.path.basename(path)}"] = path
            elif path.startswith(DEVICES):
                targets[REAL_DEVICES] = DEVICES
        links = {}
        taken = []
        for path, target in targets.items():
            if os.path.lexists(self.root.entry(path)) and path not in self.owns_outside:
                taken.append(path)
            else:
                folder = self.root.path(os.path.dirname(path))
                links[path] = Link(os.path.relpath(self.root.path(target), folder))
        self.warnings.report("links", f"left alone: {', '.join(taken)}" if taken else None)
        return links

    def apply(self, context: ReconcileContext) -> None:
        links = self.applied(context)
        self._converge(self.owns_outside, links, full_resync=True)

    def revoke(self) -> None:
        self.owns_outside = self._existing_links()
        super().revoke()

    def discard(self) -> None:
        if self._node:
            self._node.close()
        self._converge((ROOT,), {}, full_resync=True)

    def _existing_links(self) -> tuple[str, ...]:
        """Return the host's links that lead into the adapters' tree."""
        candidates = [REAL_DEVICES]
        for place in glob.glob(f"{glob.escape(self.root.path(COMMANDS_FOLDER))}/*"):
            candidates.append(f"{COMMANDS_FOLDER}/{os.path.basename(place)}")
        tree = f"{self.root.path(ROOT)}/"
        return tuple(
            path
            for path in candidates
            if os.path.islink(self.root.entry(path)) and self.root.path(path).startswith(tree)
        )
