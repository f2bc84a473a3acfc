"""What a fault does to work on its GPU: the key `work` of a definition."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.base.tree import Tree


class WorkEffects(NamedTuple):
    """The first three are CUDA error codes, or 0. A factor is the share of a rate that is left.

    at_start:  what new work gets while the fault lasts.
    in_run:    what running work gets as the stage begins.
    for_peers: what the ranks get that exchange data with that work over NVLink.
    """

    at_start: int = 0
    in_run: int = 0
    for_peers: int = 0
    hangs: bool = False
    wrong_values_per_second: float = 0
    compute_factor: float = 1
    nvlink_factor: float = 1
    ib_factor: float = 1

    def followed_by(self, keys: Tree) -> WorkEffects:
        """Return the next stage's, which keeps all that lasts but for the keys that it gives."""
        return self._replace(**{"in_run": 0, "for_peers": 0, **keys})
