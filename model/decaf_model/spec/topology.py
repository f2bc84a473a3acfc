"""The topology document, which places nodes in NVLink domains and cliques."""

from __future__ import annotations

from decaf_model.base import document
from decaf_model.base.errors import DecafError, Warn, ignore, quote
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree
from decaf_model.spec.formats import TOPOLOGY


def placements(
    data: bytes, source: str, warn: Warn = ignore, *, lenient: bool = False
) -> dict[str, Tree]:
    """Parse a topology document, and return the `fabric` keys of each node that it lists."""
    root = document.parse(data, source, warn)
    if root.value is None:
        return {}
    reader = Reader(source, warn if lenient else None, skips_empty_headings=True)
    topology = TOPOLOGY.read(root, "", reader)
    if topology.get("topology"):
        if topology.get("domains"):
            raise DecafError("domains: given both at the top and under topology; keep one", source)
        topology = topology["topology"]
    if topology.get("enabled") is False:
        return {}
    fabric_by_node: dict[str, Tree] = {}
    for domain in topology.get("domains") or []:
        for clique in domain.get("cliques") or []:
            fabric = {"cluster_uuid": domain["uuid"], "clique_id": clique["id"]}
            for node in clique.get("nodes") or []:
                if node in fabric_by_node and fabric_by_node[node] != fabric:
                    raise DecafError(f"node {quote(node)} is in two cliques; keep one", source)
                fabric_by_node[node] = fabric
    return fabric_by_node
