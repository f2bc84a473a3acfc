"""What every simulator is given, and what the reconciler asks of it."""

from __future__ import annotations

import functools
import logging
from typing import NamedTuple

from decaf_agent.core import staging
from decaf_agent.core.desk import Desk
from decaf_agent.core.hostroot import HostRoot
from decaf_model.base.logs import Problems
from decaf_model.node.gpu import Gpu
from decaf_model.node.health import GpuHealth
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile
from decaf_model.spec.agent_settings import Settings
from decaf_model.store import DRIVER_ROOT


class Context(NamedTuple):
    """`crashed`: the agent before this ended with no teardown, in a crash or for a rollout.

    It may have had other settings, and may have been of another release.
    """

    settings: Settings
    root: HostRoot
    desk: Desk
    crashed: bool = False

    def wake(self) -> None:
        """Ask for another pass, from any thread."""
        self.desk.wake()


class Pass:
    """The node as published, for one pass. A `thorough` one distrusts what the last one wrote."""

    def __init__(self, node: Node, *, thorough: bool) -> None:
        self.node, self.thorough, self.profile = node, thorough, node.profile
        self.driver_version = node.driver_version
        self.staged: dict[str, staging.Entry] = {}

    @functools.cached_property
    def healths(self) -> list[GpuHealth]:
        return [*map(self.node.health, self.profile.indexes)]

    @property
    def gpus(self) -> list[Gpu]:
        return [health.gpu for health in self.healths]

    @property
    def has_modules(self) -> bool:
        """Without them, nothing of the driver's is in /proc or /sys."""
        return bool(self.node.modules)

    @property
    def devices(self) -> dict[str, staging.Device]:
        """The device files staged so far, by the paths that a real driver gives them."""
        return {
            path.removeprefix(DRIVER_ROOT): entry
            for path, entry in self.staged.items()
            if isinstance(entry, staging.Device)
        }


class Simulator:
    """`stage` writes inside Decaf's own tree. `apply` shows that to others, once all have staged.

    All four steps converge, so each may run at any time and any number of times. One that is off
    is only revoked and discarded, which clears up after an agent that crashed with it on.
    """

    name: str
    owns: tuple[str, ...] = ()
    owns_outside: tuple[str, ...] = ()
    follows_the_node_alone = False  # Then a pass that leaves the node as it was costs it nothing.
    _staged_for: Node | None = None
    omission = ""  # What its last pass had to show and could not, though that is no error.

    def __init__(self, context: Context) -> None:
        self.context, self.settings, self.root = context, context.settings, context.root
        self.warnings = Problems(logging.WARNING)
        self.pending: str | None = None  # Why it is not ready yet, though nothing is wrong.
        self._written: dict[tuple[str, ...], staging.Entries] = {}

    @property
    def is_on(self) -> bool:
        return self.name not in self.settings.disable

    @property
    def watched(self) -> list[str]:
        """Files whose change calls for a pass."""
        return []

    def facts(self, driver: DriverSetup, profile: Profile) -> DriverSetup:
        """With what the published node must say of this surface, whether it is on or off."""
        return driver

    def settled(self, node: Node) -> Node:
        """With what has happened on this surface, before the node is published."""
        return node

    def switched_off(self, node: Node) -> Node:
        """Return the node without what this simulator added under an earlier agent."""
        return node

    def look_for_news(self) -> bool:
        """Look at what it otherwise polls, before a change. Return whether a pass is needed."""
        return False

    def staged(self, now: Pass) -> staging.Entries:
        """What belongs under `owns`."""
        return {}

    def applied(self, now: Pass) -> staging.Entries:
        """What belongs under `owns_outside`."""
        return {}

    def stage(self, now: Pass) -> None:
        is_same = self.follows_the_node_alone and not now.thorough and now.node == self._staged_for
        wanted = self._written[self.owns] if is_same else self.staged(now)
        now.staged.update(wanted)
        self._staged_for = None
        self._converge(self.owns, wanted, thorough=now.thorough)
        self._staged_for = now.node

    def apply(self, now: Pass) -> None:
        self._converge(self.owns_outside, self.applied(now), thorough=now.thorough)

    def revoke(self) -> None:
        self._converge(self.owns_outside, {}, thorough=True)

    def discard(self) -> None:
        self._converge(self.owns, {}, thorough=True)

    def _converge(self, owned: tuple[str, ...], wanted: staging.Entries, *, thorough: bool) -> None:
        if self._written.pop(owned, None) != wanted or thorough:
            try:
                staging.converge(self.root, owned, wanted)
            except staging.NoDevicesError:
                DEVICE_WARNING.report("dev", "no right to make device files; going on without")
                rest = {path: x for path, x in wanted.items() if not isinstance(x, staging.Device)}
                staging.converge(self.root, owned, rest)
        self._written[owned] = wanted


DEVICE_WARNING = Problems(logging.WARNING)
