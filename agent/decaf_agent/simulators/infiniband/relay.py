"""The TCP relay. Each node dials every other, and sends it its ports and its datagrams."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Callable, Mapping

from decaf_agent.simulators.infiniband import frames, peers
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree

HEARTBEAT, SILENCE, HANDSHAKE, LONGEST_PAUSE = 3.0, 10.0, 5.0, 4.0  # Seconds.
MAX_STRANGERS, MAX_UNSENT_BYTES, COMPLAINT_SECONDS = 300, 1 << 20, 60
TROUBLE = (OSError, EOFError, UnicodeError, asyncio.TimeoutError, DecafError)
Address = tuple[str, int]


def _spelled(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Relay:
    """`on_message` gets a peer's name and its message, or None once that peer has gone.

    `on_change` is called whenever `absences` may have changed.
    """

    def __init__(
        self,
        name: str,
        secret: bytes,
        greeting: Callable[[], Tree],
        on_message: Callable[[str, Tree | None], None],
        on_change: Callable[[], None],
    ) -> None:
        self._name, self._secret = name, secret
        self._greeting, self._on_message = greeting, on_message
        self._on_change = on_change
        self._dial_outcomes: dict[str, peers.Absence | None] = {}
        self._listening_on = ""
        self._server: asyncio.AbstractServer | None = None
        self._dialers: dict[str, tuple[Address, asyncio.Future[None], asyncio.Event]] = {}
        self._outgoing: dict[str, tuple[asyncio.StreamWriter, frames.Stream]] = {}
        self._incoming: dict[str, asyncio.StreamWriter] = {}
        self._strangers: list[asyncio.StreamWriter] = []
        self._complained = -COMPLAINT_SECONDS - 1.0

    async def listen(self, address: Address) -> None:
        try:
            server = await asyncio.start_server(self._serve, *address, backlog=MAX_STRANGERS)
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else error
            raise DecafError(
                "the relay cannot listen on {}:{}: {}; ".format(*address, cause)
                + "correct this node's address, or set --ib-fabric-addr"
            ) from None
        bound = {_spelled(listener.getsockname()[:2]) for listener in server.sockets}
        self._server, self._listening_on = server, " and ".join(sorted(bound))

    def absences(self) -> peers.Peers:
        """Return each peer with why it is absent. Datagrams need a connection each way."""
        absences = dict(self._dial_outcomes)
        for name, absence in absences.items():
            if not absence and name not in self._incoming:
                absences[name] = peers.one_way(self._listening_on)
        return absences

    def _note(self, name: str, outcome: peers.Absence | None) -> None:
        if self._dial_outcomes.get(name, outcome) != outcome:
            self._dial_outcomes[name] = outcome
            self._on_change()

    def set_peers(self, addresses: Mapping[str, Address]) -> None:
        for name, (address, dialer, _) in list(self._dialers.items()):
            if addresses.get(name) != address:
                dialer.cancel()
                del self._dialers[name]
                del self._dial_outcomes[name]
        for name, address in addresses.items():
            if name not in self._dialers:
                self._dial_outcomes[name] = peers.UNTRIED
                heard = asyncio.Event()
                self._dialers[name] = (
                    address,
                    asyncio.ensure_future(self._dial(name, address, heard)),
                    heard,
                )
        for name in self._incoming.keys() - addresses.keys():
            self._incoming[name].transport.abort()

    def send(self, name: str, message: Tree) -> None:
        if name not in self._outgoing:
            return
        writer, stream = self._outgoing[name]
        if writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            writer.transport.abort()
        elif not writer.is_closing():
            writer.write(stream.frame(message))

    def broadcast(self, message: Tree) -> None:
        for name in self._outgoing:
            self.send(name, message)

    def close(self) -> None:
        self.set_peers({})
        for writer in self._strangers:
            writer.transport.abort()
        if self._server:
            self._server.close()

    async def _dial(self, name: str, address: Address, heard: asyncio.Event) -> None:
        """A peer that dials this node is back, so the pause before the next try ends then."""
        pause = 0.25
        while True:
            started = time.monotonic()
            heard.clear()
            self._note(name, await self._call(name, address))
            pause = 0.25 if time.monotonic() - started > SILENCE else min(2 * pause, LONGEST_PAUSE)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(heard.wait(), pause)

    async def _call(self, name: str, address: Address) -> peers.Absence:
        """Keep a connection to a peer for as long as it lasts, and return why it has ended."""
        host, port = address
        lookup = asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        try:
            await asyncio.wait_for(lookup, HANDSHAKE)
        except TROUBLE as error:
            return peers.unresolved(host, error)
        try:
            return await self._talk(name, address)
        except TROUBLE as error:
            return peers.unreachable(_spelled(address), error)

    async def _talk(self, name: str, address: Address) -> peers.Absence:
        reader, writer = await asyncio.wait_for(asyncio.open_connection(*address), HANDSHAKE)
        try:
            magic = await asyncio.wait_for(reader.readexactly(len(frames.MAGIC)), HANDSHAKE)
            if magic != frames.MAGIC:
                return peers.not_a_relay(_spelled(address))
            challenge = await asyncio.wait_for(
                reader.readexactly(frames.CHALLENGE_BYTES), HANDSHAKE
            )
            self._outgoing[name] = writer, frames.Stream(self._secret, challenge, name)
            self.send(name, {"hello": self._name})
            self.send(name, self._greeting())
            if not await self._is_admitted(name, reader):
                return peers.REJECTED
            self._note(name, None)
            # The listener sends a byte for each heartbeat, so that both ends notice a silence.
            while await asyncio.wait_for(self._beat(name, reader), SILENCE):
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(reader.read(1), HEARTBEAT)
                    break
            return peers.DISCONNECTED
        finally:
            if self._outgoing.get(name, (None,))[0] is writer:
                del self._outgoing[name]
            writer.transport.abort()

    async def _is_admitted(self, name: str, reader: asyncio.StreamReader) -> bool:
        """A listener that refuses this node closes the connection before the first heartbeat."""
        try:
            return bool(await asyncio.wait_for(self._beat(name, reader), SILENCE))
        except ConnectionError:
            return False

    async def _beat(self, name: str, reader: asyncio.StreamReader) -> bytes:
        self.send(name, {})
        return await reader.read(1)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        name = None
        try:
            name, stream = await self._admit(reader, writer)
            while True:
                message = await asyncio.wait_for(stream.read(reader), SILENCE)
                if not message:
                    writer.write(b"\0")
                self._on_message(name, message)
        except TROUBLE as error:
            if (
                isinstance(error, DecafError)
                and time.monotonic() > self._complained + COMPLAINT_SECONDS
            ):
                self._complained = time.monotonic()
                sender = name or (writer.get_extra_info("peername") or "?")[0]
                log.warning("the InfiniBand relay has refused %s: %s", sender, error)
        finally:
            writer.transport.abort()
            if name and self._incoming.get(name) is writer:
                del self._incoming[name]
                self._on_message(name, None)
                self._on_change()

    async def _admit(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> tuple[str, frames.Stream]:
        """The oldest stranger makes way for a new one, so that idle ones cannot keep peers out."""
        self._strangers.append(writer)
        for oldest in self._strangers[:-MAX_STRANGERS]:
            oldest.transport.abort()
        try:
            writer.write(frames.MAGIC + (challenge := os.urandom(frames.CHALLENGE_BYTES)))
            stream = frames.Stream(self._secret, challenge, self._name)
            name = (await asyncio.wait_for(stream.read(reader), HANDSHAKE)).get("hello")
        finally:
            self._strangers.remove(writer)
        if name not in self._dialers:
            raise DecafError(f"{name} is no other node of this one's fabric document")
        if name in self._incoming:
            self._incoming[name].transport.abort()
        self._incoming[name] = writer
        self._dialers[name][2].set()
        self._on_change()
        return name, stream
