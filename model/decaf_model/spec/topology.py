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
    """The `fabric` keys of each listed node."""
    item = document.parse(data, source, warn)
    reader = Reader(source, warn if lenient else None, skips_empty_headings=True)
    topology = {} if item.value is None else TOPOLOGY.read(item, "", reader)
    if topology.get("topology"):
        if topology.get("domains"):
            raise DecafError("domains: given both at the top and under topology; keep one", source)
        topology = topology["topology"]
    if topology.get("enabled") is False:
        return {}
    found: dict[str, Tree] = {}
    for domain in topology.get("domains") or []:
        for clique in domain.get("cliques") or []:
            place = {"cluster_uuid": domain["uuid"], "clique_id": clique["id"]}
            for node in clique.get("nodes") or []:
                if found.setdefault(node, place) != place:
                    raise DecafError(f"node {quote(node)} is in two cliques; keep one", source)
    return found
