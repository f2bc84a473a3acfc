"""Look for allocations in the background, and ask for a pass when they have changed."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_model.base import procfs
from decaf_model.node.node import Node
from decaf_model.store import is_due

if TYPE_CHECKING:
    from decaf_agent.simulators.allocations.search import SearchResult

POLL_SECONDS = 0.5


class Allocations(Simulator):
    """What it needs is imported late, as it is off on most nodes."""

    name = "allocations"
    after = ("services",)
    can_be_disabled = False
    _last_result: SearchResult | None = None
    _applied_result: object = None  # What the last pass took up.
    _poller: threading.Thread | None = None

    def __init__(self, agent: AgentContext) -> None:
        super().__init__(agent)
        self._searching = threading.Lock()

    @property
    def is_on(self) -> bool:
        return self.settings.follow_allocations

    def update_node(self, node: Node) -> Node:
        from decaf_model.changes import allocations

        if is_due(node):  # A timed fault must strike the processes that run now.
            self._search(node)
        result = self._last_result
        if not result:
            return node
        self._applied_result = result
        living = [
            allocation for allocation in result.allocations if procfs.is_alive(allocation.running)
        ]
        node, problems = allocations.follow(node, living)
        self.warnings.report(self.name, "; ".join([*result.problems, *problems]))
        return node

    def switched_off(self, node: Node) -> Node:
        jobs = tuple(job for job in node.driver_state.jobs if not job.allocated)
        return node._replace(driver_state=node.driver_state._replace(jobs=jobs))

    def poll(self) -> bool:
        if self.agent.node:
            self._search(self.agent.node)
        return self._last_result != self._applied_result

    def apply(self, context: ReconcileContext) -> None:
        if not self._poller or not self._poller.is_alive():
            self._poller = threading.Thread(target=self._keep_searching, daemon=True)
            self._poller.start()

    def _keep_searching(self) -> None:
        while self.agent.node:
            if self._search(self.agent.node):
                self.agent.wake()
            time.sleep(POLL_SECONDS)

    def _search(self, node: Node) -> bool:
        """Look now, and return whether anything differs from the last look."""
        from decaf_agent.simulators.allocations.search import Search

        with self._searching:
            earlier = self._last_result
            self._last_result = Search(self.root, node, self.settings.imex_caps_major).run()
            return self._last_result != earlier
