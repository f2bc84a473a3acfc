"""Wire each GPU's NVLinks to switches or to other GPUs."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get, merge

SWITCH_DEVICE_IDS = {3: 0x1AF110DE, 4: 0x22A310DE}  # By generation.


class NvLink(NamedTuple):
    is_active: bool
    peer_type: str
    peer_bus_id: str


def resolve(nvlink: Tree, addresses: list[str], count: int) -> Tree:
    """Check the explicit links, and take down those that lead to a GPU past the count."""
    resolved = dict(nvlink)
    if "links" in nvlink:
        resolved["links"] = [_resolve_link(link, addresses, count) for link in nvlink["links"]]
    if "device_links" in nvlink:
        resolved["device_links"] = _resolve_device_links(nvlink["device_links"], addresses, count)
    return resolved


def _resolve_device_links(devices: list[Tree], addresses: list[str], count: int) -> list[Tree]:
    for device in devices:
        if device["index"] >= len(addresses):
            raise DecafError(f"nvlink.device_links: index {device['index']} is no GPU; correct it")
    resolved = []
    for device in devices:
        if device["index"] < count:
            links = [_resolve_link(link, addresses, count) for link in _listed_links(device)]
            resolved.append({"index": device["index"], "links": links})
    return resolved


def _listed_links(device: Tree) -> list[Tree]:
    """Return the `links` of one of `device_links`, or those that its `peers` is short for."""
    if device.get("links"):
        return list(device["links"])
    peers = device.get("peers") or []
    return [{"link": number, "remote_index": peer} for number, peer in enumerate(peers)]


def _resolve_link(link: Tree, addresses: list[str], count: int) -> Tree:
    """Return the link with its peer as an address, or as inactive if the host lacks that GPU."""
    resolved = merge({}, link)  # A copy without the nulls.
    remote_index = resolved.pop("remote_index", None)
    if remote_index is not None:
        if remote_index >= len(addresses):
            raise DecafError(f"nvlink: remote_index {remote_index} is no GPU; correct it")
        resolved["remote_pci_bus_id"] = addresses[remote_index]
    if resolved.get("remote_pci_bus_id") in addresses[count:]:
        return {"link": resolved["link"], "state": "inactive"}
    return resolved


def _explicit_links(nvlink: Tree, index: int) -> list[Tree]:
    """Return the links that are listed for that GPU, or else those listed for every GPU."""
    for device in nvlink.get("device_links", []):
        if device["index"] == index:
            return list(device["links"])
    return list(nvlink.get("links", []))


def links_of(nvlink: Tree, index: int) -> list[NvLink]:
    """Return a GPU's links, in the order of their ids. `nvlink` is a resolved profile's block."""
    default_state = get(nvlink, "defaults.state", "active")
    switches = [switch["bdf"] for switch in nvlink.get("switches", [])]
    explicit = {link["link"]: link for link in _explicit_links(nvlink, index)}
    count = max(nvlink.get("links_per_gpu", 0), max(explicit, default=-1) + 1)
    if switches and not explicit:  # The links go to the switches in turn.
        for number in range(count):
            explicit[number] = {"remote_pci_bus_id": switches[number % len(switches)]}
    links = []
    for number in range(count):
        link = explicit.get(number, {"state": "inactive"})
        address = link.get("remote_pci_bus_id", "")
        if address in switches:
            peer_type = "switch"
        elif address:
            peer_type = "gpu"
        else:
            peer_type = "unknown"
        is_active = link.get("state", default_state) == "active"
        links.append(NvLink(is_active, link.get("remote_device_type", peer_type), address))
    return links
