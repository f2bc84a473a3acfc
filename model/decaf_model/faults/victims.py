"""The processes that a fault kills on real hardware."""

from __future__ import annotations

from decaf_model.node.fault import ALL
from decaf_model.node.node import Node
from decaf_model.node.records import Injection


def victims(node: Node, injection: Injection) -> set[int]:
    indexes = node.profile.indexes if injection.gpu == ALL else [injection.gpu]
    healths = (node.health(index) for index in indexes)
    return {process.pid for x in healths if x.is_lost for process in x.gpu.processes}
