"""Wire each GPU's NVLinks to switches or to other GPUs."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get, merge

SWITCH_DEVICE_IDS = {3: 0x1AF110DE, 4: 0x22A310DE}  # By generation.


class Link(NamedTuple):
    is_active: bool
    peer_type: str
    peer_bus_id: str


def resolve(nvlink: Tree, addresses: list[str], count: int) -> Tree:
    """Check the explicit links, and take down those that lead to a GPU past the count."""

    def peer_known(link: Tree) -> Tree:
        link = merge({}, link)
        remote = link.pop("remote_index", None)
        if remote is not None:
            if remote >= len(addresses):
                raise DecafError(f"nvlink: remote_index {remote} is no GPU; correct it")
            link["remote_pci_bus_id"] = addresses[remote]
        if link.get("remote_pci_bus_id") in addresses[count:]:
            return {"link": link["link"], "state": "inactive"}
        return link

    resolved = dict(nvlink)
    if "links" in nvlink:
        resolved["links"] = [peer_known(link) for link in nvlink["links"]]
    if "device_links" in nvlink:
        for entry in nvlink["device_links"]:
            if entry["index"] >= len(addresses):
                raise DecafError(
                    f"nvlink.device_links: index {entry['index']} is no GPU; correct it"
                )
        resolved["device_links"] = [
            {"index": entry["index"], "links": [peer_known(x) for x in _listed(entry)]}
            for entry in nvlink["device_links"]
            if entry["index"] < count
        ]
    return resolved


def _listed(entry: Tree) -> list[Tree]:
    peers = enumerate(entry.get("peers") or ())
    return entry.get("links") or [{"link": n, "remote_index": peer} for n, peer in peers]


def links_of(nvlink: Tree, index: int) -> list[Link]:
    """One for each link id of a GPU. `nvlink` is the profile's block, once it is resolved."""
    state = get(nvlink, "defaults.state", "active")
    switches = [switch["bdf"] for switch in nvlink.get("switches", [])]
    own = [entry["links"] for entry in nvlink.get("device_links", []) if entry["index"] == index]
    explicit = {link["link"]: link for link in (own[0] if own else nvlink.get("links", []))}
    count = max(nvlink.get("links_per_gpu", 0), max(explicit, default=-1) + 1)
    if switches and not explicit:
        explicit = {n: {"remote_pci_bus_id": switches[n % len(switches)]} for n in range(count)}
    links = []
    for number in range(count):
        given = explicit.get(number, {"state": "inactive"})
        address = given.get("remote_pci_bus_id", "")
        peer = "switch" if address in switches else "gpu" if address else "unknown"
        is_active = given.get("state", state) == "active"
        links.append(Link(is_active, given.get("remote_device_type", peer), address))
    return links
