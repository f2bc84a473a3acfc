"""What a simulator declares, and what the reconciler asks of it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from types import MappingProxyType

from decaf_agent.core import staging
from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_model.base.logs import Problems
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile

DEVICE_WARNING = Problems(logging.WARNING)
REGISTERED: dict[str, type[Simulator]] = {}


class Simulator:
    """One surface of the node. A subclass that has a `name` registers itself.

    `stage` writes inside Decaf's own tree. `apply` shows that to others, once all have staged.
    `revoke` and `discard` undo them. All four converge, so each may run at any time and any number
    of times. One that is off is only revoked and discarded, which clears up after an agent that
    crashed with it on.

    after:                the simulators that stage and apply before it, and are undone after it.
                          The kernel log is first, so that an Xid never waits for the others.
    since:                the release that brought it. A rollback to an earlier one removes it.
    can_be_disabled:      whether --disable takes its name.
    switches:             further names that --disable takes, for parts of it.
    owns:                 its paths in Decaf's tree, with wildcards in their last part.
    owns_outside:         its paths elsewhere on the host.
    programs:             by its real path, such as /usr/bin/NAME, each program that it may stage.
                          A link is there while the program is staged and the place is free.
    depends_only_on_node: whether a pass that leaves the node as it was may skip `staged`.
    """

    name: str
    since = "0.2.0"
    after: tuple[str, ...] = ("kernel-log",)
    can_be_disabled = True
    switches: tuple[str, ...] = ()
    owns: tuple[str, ...] = ()
    owns_outside: tuple[str, ...] = ()
    programs: Mapping[str, str] = MappingProxyType({})
    depends_only_on_node = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        if cls.name in REGISTERED:
            raise TypeError(f"{REGISTERED[cls.name].__module__} has the simulator {cls.name} too")
        REGISTERED[cls.name] = cls

    def __init__(self, agent: AgentContext) -> None:
        self.agent = agent
        self.settings = agent.settings
        self.root = agent.root
        self.warnings = Problems(logging.WARNING)
        self.pending: str | None = None  # Why it is not ready yet, though nothing is wrong.
        self.omission = ""  # What its last pass had to show and could not, though that is no error.
        self._written: dict[tuple[str, ...], staging.Entries] = {}
        self._staged_for: Node | None = None

    @property
    def is_on(self) -> bool:
        return self.name not in self.settings.disable

    @property
    def watched(self) -> list[str]:
        """Return the files whose change calls for a pass."""
        return []

    def describe_driver(self, driver: DriverSetup, profile: Profile) -> DriverSetup:
        """Add what the published node must say of this surface, whether it is on or off."""
        return driver

    def update_node(self, node: Node) -> Node:
        """Return the node with what has happened on this surface, before it is published."""
        return node

    def switched_off(self, node: Node) -> Node:
        """Return the node without what this simulator added under an earlier agent."""
        return node

    def poll(self) -> bool:
        """Look at once at what it otherwise looks at in turns. Return whether a pass is needed."""
        return False

    def staged(self, context: ReconcileContext) -> staging.Entries:
        """Return what belongs under `owns`."""
        return {}

    def applied(self, context: ReconcileContext) -> staging.Entries:
        """Return what belongs under `owns_outside`."""
        return {}

    def stage(self, context: ReconcileContext) -> None:
        may_skip = self.depends_only_on_node and not context.full_resync
        if may_skip and context.node == self._staged_for:
            entries = self._written[self.owns]
        else:
            entries = self.staged(context)
        context.staged.update(entries)
        self._staged_for = None
        self._converge(self.owns, entries, full_resync=context.full_resync)
        self._staged_for = context.node

    def apply(self, context: ReconcileContext) -> None:
        self._converge(self.owns_outside, self.applied(context), full_resync=context.full_resync)

    def revoke(self) -> None:
        self._converge(self.owns_outside, {}, full_resync=True)

    def discard(self) -> None:
        self._converge(self.owns, {}, full_resync=True)

    def _converge(
        self, owned: tuple[str, ...], entries: staging.Entries, *, full_resync: bool
    ) -> None:
        """Write the entries, or just those that have changed if the paths are as last time."""
        last_written = self._written.pop(owned, None)
        if full_resync or last_written is None or entries.keys() != last_written.keys():
            self._write_entries(owned, entries)
        elif entries != last_written:
            self._write_entries((), staging.changed(entries, since=last_written))
        self._written[owned] = entries

    def _write_entries(self, owned: tuple[str, ...], entries: staging.Entries) -> None:
        try:
            staging.converge(self.root, owned, entries)
        except staging.NoDevicesError:
            DEVICE_WARNING.report("dev", "no right to make device files; going on without")
            staging.converge(self.root, owned, _without_devices(entries))


def _without_devices(entries: staging.Entries) -> staging.Entries:
    return {path: entry for path, entry in entries.items() if not isinstance(entry, staging.Device)}
