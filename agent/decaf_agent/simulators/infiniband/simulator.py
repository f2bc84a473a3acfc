"""InfiniBand adapters. Most of this folder is imported only when they are on."""

from __future__ import annotations

import glob
import os
from typing import TYPE_CHECKING

from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import COMMANDS_FOLDER, Entries, Link
from decaf_agent.simulators.infiniband.interfaces import Interface, Interfaces
from decaf_agent.simulators.infiniband.link_log import LinkLog
from decaf_agent.simulators.infiniband.paths import DEVICES, LAUNCHERS, OWNED, ROOT
from decaf_model.node import adapters
from decaf_model.node.adapters import AdapterHealth
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile
from decaf_model.spec.infiniband.host import HostHardware
from decaf_model.store import read_clock

if TYPE_CHECKING:
    from decaf_agent.simulators.infiniband.node import InfinibandNode


REAL_DEVICES = "/dev/infiniband"


class Infiniband(Simulator):
    name = "infiniband"
    after = ("pci",)
    switches = ("ipoib",)
    owns = OWNED
    _node: InfinibandNode | None = None
    _hardware: HostHardware | None = None
    _host_changes = 0
    _linked: dict[str, str] | None = None

    def __init__(self, agent: AgentContext) -> None:
        super().__init__(agent)
        self._interfaces = Interfaces()
        self._log = LinkLog(agent)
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
        mode = self.settings.ib_mode if self.is_on else "off"
        if mode == "auto" and not self._has_room_for(profile):
            mode = "off"
        return driver._replace(ib_mode=mode)

    def _has_room_for(self, profile: Profile) -> bool:
        """Return whether the profile has adapters, and the host nothing that they would hide."""
        obstacle = None
        if profile.adapter_count and self.settings.expose:
            if not self._hardware or self._host_changes != self.agent.host_changes:
                self._host_changes = self.agent.host_changes
                self._hardware = HostHardware.read(self.root.path("/sys"))
            obstacle = self._hardware.why_no_adapters(adapters.addresses(profile))
        self.warnings.report("host", obstacle and f"no adapters are simulated, as {obstacle}")
        return bool(profile.adapter_count) and not obstacle

    @property
    def _has_interfaces(self) -> bool:
        """Return whether this is the host's own agent, as a node in a folder has no network."""
        is_wanted = self.name in self.settings.expose and "ipoib" not in self.settings.disable
        return is_wanted and self.root.has_systemd

    def update_node(self, node: Node) -> Node:
        """Log the adapters' changes before the kernel log has its turn in this pass."""
        self._log.update(adapters.assess(node, read_clock()), has_interfaces=self._has_interfaces)
        return node

    def staged(self, context: ReconcileContext) -> Entries:
        if not self._node:
            return {}
        if context.node.driver.ib_mode == "off":
            self._node.close()
            return {}
        entries = self._node.staged(context)
        if self._log.update(self._node.adapters, has_interfaces=self._has_interfaces):
            self.agent.wake()
        return entries

    def _link_targets(self, context: ReconcileContext) -> dict[str, str]:
        """Return, for each real path that should be a link, the staged path that it leads to."""
        if self.name not in self.settings.expose:
            return {}
        targets = {}
        for path in context.staged:
            if path.startswith(f"{LAUNCHERS}/"):
                targets[f"{COMMANDS_FOLDER}/{os.path.basename(path)}"] = path
            elif path.startswith(DEVICES):
                targets[REAL_DEVICES] = DEVICES
        return targets

    def applied(self, context: ReconcileContext) -> Entries:
        """Return only links, so that what is Decaf's can be told from what is not."""
        self.owns_outside = self._existing_links()
        links = {}
        taken = []
        for path, target in self._link_targets(context).items():
            if os.path.lexists(self.root.entry(path)) and path not in self.owns_outside:
                taken.append(path)
            else:
                folder = self.root.path(os.path.dirname(path))
                links[path] = Link(os.path.relpath(self.root.path(target), folder))
        self.warnings.report("links", f"left alone: {', '.join(taken)}" if taken else None)
        return links

    def apply(self, context: ReconcileContext) -> None:
        targets = self._link_targets(context)
        # While a place is taken, each pass looks whether it has become free.
        if context.full_resync or targets != self._linked or "links" in self.warnings.current:
            links = self.applied(context)
            self._converge(self.owns_outside, links, full_resync=True)
            self._linked = targets
        if self._node and self._has_interfaces and context.node.driver.ib_mode != "off":
            self._show_interfaces(self._node.adapters)
        else:
            self._interfaces.close()

    def _show_interfaces(self, healths: list[AdapterHealth]) -> None:
        wanted = {}
        for adapter in healths:
            if adapter.is_present:
                wanted[adapter.interface] = Interface(adapter.spec.is_infiniband, adapter.is_up)
        failures = ", ".join(self._interfaces.converge(wanted))
        self.warnings.report(
            "ipoib", f"cannot make the interfaces {failures}" if failures else None
        )

    def revoke(self) -> None:
        self._interfaces.close()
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
