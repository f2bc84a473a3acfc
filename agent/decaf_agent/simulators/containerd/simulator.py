"""Make NVIDIA's runtime containerd's default handler, for as long as the agent runs."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.simulators.containerd import UNDO_RECORD
from decaf_model.base.errors import DecafError

if TYPE_CHECKING:
    from decaf_agent.simulators.containerd.setup import Setup


class ContainerRuntime(Simulator):
    name = "container-runtime"
    after = ("services",)

    @property
    def is_on(self) -> bool:
        return super().is_on and bool(self.settings.container_runtime)

    @functools.cached_property
    def _setup(self) -> Setup:
        """Return the part that does the work, imported late so that other hosts pay nothing."""
        from decaf_agent.simulators.containerd.setup import Setup

        return Setup(self.agent)

    def apply(self, context: ReconcileContext) -> None:
        if context.full_resync and not self._setup.restarting:
            self._setup.converge()
        self.pending = "containerd is restarting" if self._setup.restarting else None
        if self._setup.failure:
            raise DecafError(self._setup.failure)

    def revoke(self) -> None:
        if os.path.exists(self.root.entry(UNDO_RECORD)):
            self._setup.revert()
