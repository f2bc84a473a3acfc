"""A stand-in for the fabric manager: GPUs join the fabric once its init delay is over."""

from __future__ import annotations

import threading

from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Entries, File
from decaf_model.base.errors import ignore
from decaf_model.node.node import DriverSetup
from decaf_model.node.profile import Profile
from decaf_model.store import DRIVER_ROOT, Store


class FabricManager(Simulator):
    name = "fabric-manager"
    after = ("driver",)

    def __init__(self, agent: AgentContext) -> None:
        super().__init__(agent)
        self._marker = f"{self.settings.fabricmanager_state_dir}/fabricmanager.ready"
        self.owns = (self._marker,)
        was_up = agent.crashed and self._was_up()
        self._is_up = self._published_up = was_up or not self.settings.fabricmanager_init_delay
        if not self._is_up:
            timer = threading.Timer(self.settings.fabricmanager_init_delay, self._come_up)
            timer.daemon = True
            timer.start()

    def _was_up(self) -> bool:
        """Return whether the delay was over for the agent before this."""
        if not self.settings.fabricmanager_init_delay:
            return True
        node = Store.in_folder(self.root.path(f"{DRIVER_ROOT}/config"), ignore).published()
        return bool(node and node.driver.fabric_ready)

    def _come_up(self) -> None:
        self._is_up = True
        self.agent.wake()

    def describe_driver(self, driver: DriverSetup, profile: Profile) -> DriverSetup:
        self._published_up = self._is_up
        return driver._replace(fabric_ready=self.is_on and self._published_up)

    def staged(self, context: ReconcileContext) -> Entries:
        node = context.node
        self.pending = None
        if not node.profile.switches and not any(gpu.has("fabric") for gpu in context.gpus):
            return {}
        if not self._published_up:
            self.pending = "in its init delay"
            return {}
        is_running = node.driver_state.registered is None and not node.symptoms.no_fabric_manager
        return {self._marker: File(b"")} if is_running else {}
