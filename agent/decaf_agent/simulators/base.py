"""What every simulator is given, and what the reconciler asks of it."""

from __future__ import annotations

import functools
import logging

from decaf_agent import staging
from decaf_agent.hostroot import HostRoot
from decaf_agent.logs import Problems
from decaf_agent.settings import Settings
from decaf_model import overrides
from decaf_model.tree import Tree


class Pass:
    """The node as published, for one pass. A `thorough` one distrusts what the last one wrote."""

    def __init__(self, node: Tree, *, thorough: bool) -> None:
        self.node, self.thorough = node, thorough
        self.profile: Tree = node["profile"]
        self.driver_version: str = self.profile["system"]["driver_version"]

    @functools.cached_property
    def gpus(self) -> list[Tree]:
        indexes = range(len(self.profile["devices"]))
        return [overrides.effective(self.profile, self.node["overrides"], n) for n in indexes]


class Simulator:
    """`stage` writes inside Decaf's own tree. `apply` shows that to others, once all have staged.

    All four steps converge, so each may run at any time and any number of times.
    """

    name: str
    owns: tuple[str, ...] = ()
    owns_outside: tuple[str, ...] = ()

    def __init__(self, settings: Settings, root: HostRoot) -> None:
        self.settings, self.root = settings, root
        self.warnings = Problems(logging.WARNING)
        self._written: dict[tuple[str, ...], staging.Entries] = {}

    def staged(self, now: Pass) -> staging.Entries:
        """What belongs under `owns`."""
        return {}

    def applied(self, now: Pass) -> staging.Entries:
        """What belongs under `owns_outside`."""
        return {}

    def stage(self, now: Pass) -> None:
        self._converge(self.owns, self.staged(now), thorough=now.thorough)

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
                self.warnings.report(self.name, "no right to make device files; going on without")
                rest = {path: x for path, x in wanted.items() if not isinstance(x, staging.Device)}
                staging.converge(self.root, owned, rest)
        self._written[owned] = wanted
