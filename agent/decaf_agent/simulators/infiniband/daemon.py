"""The thread that carries datagrams between programs, devices and other nodes.

Every node knows the whole subnet, so it answers subnet management and administration by itself.
The rest goes to the node that has the target.
"""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Mapping

from decaf_agent.core.context import AgentContext
from decaf_agent.simulators.infiniband import mads
from decaf_agent.simulators.infiniband.mads import Mad
from decaf_agent.simulators.infiniband.peers import Peers
from decaf_agent.simulators.infiniband.ports import Port, Ports
from decaf_agent.simulators.infiniband.relay import Address, Relay
from decaf_agent.simulators.infiniband.subnet import Device, Subnet
from decaf_agent.simulators.infiniband.umad import Umad
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree
from decaf_model.spec.infiniband import fabric

PERMISSIVE_LID = 0xFFFF
CALL_SECONDS = 20


class Daemon:
    """Only `update` and `close` are for other threads."""

    def __init__(self, agent: AgentContext, name: str, ports: Ports, socket: str) -> None:
        self._agent, self._name, self._ports = agent, name, ports
        self._members: Mapping[str, Tree] = {}
        self._up: dict[str, list[Port]] = {}
        self._relay: Relay | None = None
        self._relay_basis: tuple[bytes, Address] | None = None
        self._loop = asyncio.new_event_loop()
        self._umad = Umad(self._loop, socket, self._from_program)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def update(self, members: Mapping[str, Tree], ports: list[Port], secret: bytes) -> Peers:
        """Take up the fabric document and this node's ports, and return how the peers stand."""
        work = asyncio.wait_for(self._update(members, ports, secret), CALL_SECONDS)
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except asyncio.TimeoutError:
            raise DecafError("the relay cannot look up this node's address; give an IP") from None

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self) -> None:
        self._umad.close()
        if self._relay:
            self._relay.close()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=1)

    async def _update(self, members: Mapping[str, Tree], ports: list[Port], secret: bytes) -> Peers:
        changed = ports != self._up.get(self._name)
        if changed or members != self._members:
            self._members, self._up[self._name] = members, ports
            self._forget_subnet()
        if secret:
            await self._join(secret)
        if changed and self._relay:
            self._relay.broadcast(self._greeting())
        return self._relay.absences() if self._relay else {}

    async def _join(self, secret: bytes) -> None:
        settings = self._agent.settings
        peers = {
            name: (member.get("address", name), member.get("port", settings.ib_fabric_port))
            for name, member in self._members.items()
            if member.get("relay", True) or name == self._name
        }
        host, port = peers.pop(self._name)
        basis = secret, (settings.ib_fabric_addr or host, port)
        if not self._relay or basis != self._relay_basis:
            if self._relay:
                self._relay.close()
            self._relay = None
            relay = Relay(self._name, secret, self._greeting, self._from_peer, self._agent.wake)
            await relay.listen(basis[1])
            self._relay, self._relay_basis = relay, basis
        self._relay.set_peers(peers)

    def _greeting(self) -> Tree:
        return {"ports": [port._asdict() for port in self._up[self._name]]}

    @functools.cached_property
    def _subnet(self) -> Subnet:
        return Subnet(self._members, self._up)

    def _forget_subnet(self) -> None:
        vars(self).pop("_subnet", None)

    def _from_peer(self, name: str, message: Tree | None) -> None:
        if message is None:
            log.info("InfiniBand peer %s has gone", name)
            self._up.pop(name, None)
            self._forget_subnet()
        elif message.get("ports") is not None:
            if name not in self._up:
                log.info("InfiniBand peer %s has joined", name)
            self._up[name] = [Port(**port) for port in message["ports"]]
            self._forget_subnet()
        elif packet := message.get("mad"):
            source, target = (self._subnet.by_lid.get(packet[end]) for end in ("source", "target"))
            if source and target and (source.host, target.host) == (name, self._name):
                self._carry(source, target.lid, Mad(bytes.fromhex(packet["data"])))

    def _from_program(self, adapter: int, lid: int, mad: Mad) -> None:
        if adapter >= len(self._up.get(self._name, ())):
            return
        subnet = self._subnet
        source = subnet.by_lid[fabric.adapter_lid(self._members[self._name]["slot"], adapter)]
        if mad.kind not in (mads.BY_LID, mads.DIRECTED):
            self._carry(source, lid, mad)
            return
        start = source if lid in (0, PERMISSIVE_LID) else subnet.reached(source, lid)
        end = start and subnet.walked(start, mad.route if mad.kind == mads.DIRECTED else b"")
        if end and not mad.method & mads.RESPONSE:
            self._umad.respond(mad.answered(mads.management(*end, mad)), lid)

    def _carry(self, source: Device, lid: int, mad: Mad) -> None:
        """What does not arrive is dropped, and its sender times out."""
        if not (target := self._subnet.reached(source, lid)):
            return
        if target.host not in (None, self._name):
            packet = {"source": source.lid, "target": lid, "data": mad.data.hex()}
            if self._relay and target.host:
                self._relay.send(target.host, {"mad": packet})
        elif mad.method & mads.RESPONSE:
            self._umad.respond(mad, source.lid)
        elif (answer := self._answer(source, target, mad)) is not None:
            self._carry(target, source.lid, mad.answered(answer))

    def _answer(self, source: Device, target: Device, mad: Mad) -> bytes | int | None:
        if mad.kind == mads.PERFORMANCE:
            return self._performance(target, mad)
        if mad.kind == mads.ADMINISTRATION and target is self._subnet.spine:
            return mads.administration(self._subnet, source, mad)
        if target.number is None or not target.is_active:
            return None
        if self._umad.offer(target.number, mad, source.lid):
            return None
        return self._name.encode()[:200] if mad.kind == mads.PING else mads.UNSUPPORTED

    def _performance(self, target: Device, mad: Mad) -> bytes | int:
        """A leaf's port counts the times that its link went down, and the spine counts nothing."""
        number = target.number if target.number is not None else mad.number(65) - 1
        if target.is_switch:
            counts = self._ports.counters(number if target.host else -1)
            return mads.performance({"link_downed": counts["link_downed"]}, mad)
        if cleared := mads.selected_counters(mad):
            self._ports.clear(number, cleared)
            self._agent.wake()
        return mads.performance(self._ports.counters(number), mad)
