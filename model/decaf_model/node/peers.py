"""Which GPUs a fault spreads to, and over which of their links."""

from __future__ import annotations

from decaf_model.node.definition import Peers
from decaf_model.node.fault import FaultEntry
from decaf_model.node.profile import Profile


def reached_by(profile: Profile, entry: FaultEntry) -> list[int]:
    """Return the GPUs that have the entry's effects on peers at present."""
    peers = entry.spread(profile)
    return [index for index in profile.indexes if peers and reaches(profile, entry, peers, index)]


def reaches(profile: Profile, entry: FaultEntry, peers: Peers, index: int) -> bool:
    """Return whether a GPU is among the peers of an entry."""
    if index == entry.gpu:
        return peers.gpus == "all"
    return peers.gpus != "nvlink" or bool(_links_towards(profile, entry, index))


def link_of_peer(profile: Profile, entry: FaultEntry, peer: int) -> int:
    """Return the peer's link that leads to the fault: of several, the one in the same place."""
    source = int(entry.gpu)
    failed = entry.link_on(profile, source)
    if peer == source:
        return failed
    candidates = _links_towards(profile, entry, peer) or list(profile.active_links(peer))
    links = profile.active_links(source)
    if failed not in links or not candidates:
        return min(candidates, default=0)
    far_end = links[failed].peer_bus_id
    parallel = [number for number, link in links.items() if link.peer_bus_id == far_end]
    return candidates[parallel.index(failed) % len(candidates)]


def _links_towards(profile: Profile, entry: FaultEntry, peer: int) -> list[int]:
    """Return the peer's links that end at the fault's GPU, or at a switch that it uses.

    For a fault of one link, only what lies at the far end of that link counts.
    """
    source = int(entry.gpu)
    links = profile.active_links(source)
    if entry.fault.affects == "nvlink":
        failed = entry.link_on(profile, source)
        links = {number: link for number, link in links.items() if number == failed}
    ends = set()
    for link in links.values():
        if link.peer_type == "switch":
            ends.add(("switch", link.peer_bus_id))
        elif link.peer_bus_id == profile.gpus[peer].bus_id:
            ends.add((link.peer_type, profile.gpus[source].bus_id))
    return [
        number
        for number, link in profile.active_links(peer).items()
        if (link.peer_type, link.peer_bus_id) in ends
    ]
