"""Look for allocations in the background, and ask for a pass when they have changed."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from decaf_agent.core.simulator import Pass, Simulator
from decaf_model.node.node import Node

if TYPE_CHECKING:
    from decaf_model.changes.allocations import Allocation

LOOK_SECONDS = 0.5


class Allocations(Simulator):
    """What it needs is imported late, as it is off on most nodes."""

    name = "allocations"
    _found: tuple[Sequence[Allocation], Sequence[str]] | None = None
    _looker: threading.Thread | None = None

    @property
    def is_on(self) -> bool:
        return self.settings.follow_allocations

    def settled(self, node: Node) -> Node:
        from decaf_model.changes import allocations

        if not (found := self._found):
            return node
        node, problems = allocations.follow(node, found[0])
        self.warnings.report(self.name, "; ".join((*found[1], *problems)))
        return node

    def apply(self, now: Pass) -> None:
        if not self._looker or not self._looker.is_alive():
            self._looker = threading.Thread(target=self._look, daemon=True)
            self._looker.start()

    def _look(self) -> None:
        from decaf_agent.simulators.allocations.search import Search

        while node := self.context.desk.node:
            found = Search(self.root, node, self.settings.imex_caps_major).run()
            if found != self._found:
                self._found = found
                self.context.wake()
            time.sleep(LOOK_SECONDS)
