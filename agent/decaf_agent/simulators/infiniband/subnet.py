"""The subnet as a graph: one spine, a leaf switch for each node that is up, and its adapters."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from decaf_agent.simulators.infiniband.ports import ACTIVE, DOWN, LINK_UP, POLLING, Port
from decaf_model.spec.infiniband import fabric

SWITCH_PREFIX, SWITCH_DEVICE_ID = 0xFC6A1C, 0xD2F2  # A Quantum-2.
UNPLUGGED = Port(0, "", 0, DOWN, POLLING, 4, 10)


class FabricMember(NamedTuple):
    """A node of the fabric document. With no `port`, it listens on the same as this node."""

    slot: int
    address: str
    port: int | None
    has_relay: bool


Members = Mapping[str, FabricMember]


def members_of(nodes: Mapping[str, Mapping[str, Any]]) -> Members:
    """Return the parsed nodes of a fabric document, with their defaults."""
    members = {}
    for name, node in nodes.items():
        address = node.get("address", name)
        members[name] = FabricMember(
            node["slot"], address, node.get("port"), node.get("relay", True)
        )
    return members


class Cable(NamedTuple):
    """`port` has the link's state and rate, which are the same at both ends."""

    port: Port
    peer: SubnetNode | None = None
    peer_port: int = 0


@dataclasses.dataclass(eq=False)
class SubnetNode:
    """`host` is the node that has it, and `number` its place there. A switch has no number."""

    guid: int
    lid: int
    description: str
    device_id: int
    host: str | None
    number: int | None = None
    cables: dict[int, Cable] = dataclasses.field(default_factory=dict)

    @property
    def is_switch(self) -> bool:
        return self.number is None

    @property
    def is_active(self) -> bool:
        return self.is_switch or self.cables[1].port.state == ACTIVE


def _switch(name: str, lid: int, host: str | None) -> SubnetNode:
    guid = fabric.guid(SWITCH_PREFIX, host or "", fabric.LEAF_NUMBER)
    return SubnetNode(guid, lid, name, SWITCH_DEVICE_ID, host)


def _connect(
    upper: SubnetNode, upper_port: int, lower: SubnetNode, lower_port: int, port: Port
) -> None:
    is_up = port.physical == LINK_UP and port.state != DOWN
    upper.cables[upper_port] = Cable(port, lower if is_up else None, lower_port)
    lower.cables[lower_port] = Cable(port, upper if is_up else None, upper_port)


class Subnet:
    def __init__(self, members: Members, up: Mapping[str, Sequence[Port]]) -> None:
        self.spine = _switch("spine", fabric.SPINE_LID, None)
        self.by_lid = {self.spine.lid: self.spine}
        for place, (host, member) in enumerate(members.items(), 1):
            self.spine.cables[place] = Cable(UNPLUGGED)
            ports = up.get(host)
            if not ports:
                continue
            leaf = _switch(f"{host} leaf", fabric.leaf_lid(member.slot), host)
            self.by_lid[leaf.lid] = leaf
            for number, port in enumerate(ports):
                lid = fabric.adapter_lid(member.slot, number)
                adapter = SubnetNode(port.guid, lid, port.description, port.device_id, host, number)
                self.by_lid[lid] = adapter
                _connect(leaf, number + 1, adapter, 1, port)
            uplink = ports[0]._replace(state=ACTIVE, physical=LINK_UP, lanes=4)
            _connect(self.spine, place, leaf, len(ports) + 1, uplink)
        self.by_guid = {device.guid: device for device in self.by_lid.values()}

    def reach(self, source: SubnetNode, lid: int) -> SubnetNode | None:
        """Return where a packet for a LID arrives. One for the sender's own needs no link."""
        target = self.by_lid.get(lid)
        if target is source or (target and source.is_active and target.is_active):
            return target
        return None

    def walk(self, start: SubnetNode, path: bytes) -> tuple[SubnetNode, int] | None:
        """Return where a directed route ends, and by which port. Only switches pass a packet on."""
        device = start
        entry_port = 0 if start.is_switch else 1
        for hop, port in enumerate(path):
            cable = device.cables.get(port)
            if not cable or not cable.peer or (hop and not device.is_switch):
                return None
            device, entry_port = cable.peer, cable.peer_port
        return device, entry_port
