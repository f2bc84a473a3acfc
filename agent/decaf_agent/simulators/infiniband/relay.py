"""The TCP relay. Each node dials every other, and sends it its ports and its datagrams."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from decaf_agent.simulators.infiniband import frames, peers
from decaf_agent.simulators.infiniband.frames import RelayMessage
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import log

HEARTBEAT_SECONDS = 3.0
SILENCE_SECONDS = 10.0
HANDSHAKE_SECONDS = 5.0
MAX_PAUSE_SECONDS = 4.0
WARNING_SECONDS = 60
MAX_UNAUTHENTICATED = 300
MAX_UNSENT_BYTES = 1 << 20
CONNECTION_ERRORS = (OSError, EOFError, UnicodeError, asyncio.TimeoutError, DecafError)
Address = tuple[str, int]


def _format_address(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Dialer(NamedTuple):
    """The task that keeps a connection to a peer. `has_called` is set when that dials back."""

    address: Address
    task: asyncio.Future[None]
    has_called: asyncio.Event


class _Outgoing(NamedTuple):
    writer: asyncio.StreamWriter
    stream: frames.Stream


class Relay:
    """`on_message` gets a peer's name and its message, or None once that peer has gone.

    `on_change` is called whenever `absences` may have changed.
    """

    def __init__(
        self,
        name: str,
        secret: bytes,
        greeting: Callable[[], RelayMessage],
        on_message: Callable[[str, RelayMessage | None], None],
        on_change: Callable[[], None],
    ) -> None:
        self._name = name
        self._secret = secret
        self._greeting = greeting
        self._on_message = on_message
        self._on_change = on_change
        self._dial_outcomes: dict[str, peers.Absence | None] = {}
        self._listening_on = ""
        self._server: asyncio.AbstractServer | None = None
        self._dialers: dict[str, _Dialer] = {}
        self._outgoing: dict[str, _Outgoing] = {}
        self._incoming: dict[str, asyncio.StreamWriter] = {}
        self._unauthenticated: list[asyncio.StreamWriter] = []
        self._last_warning = -WARNING_SECONDS - 1.0

    async def listen(self, address: Address) -> None:
        try:
            server = await asyncio.start_server(self._serve, *address, backlog=MAX_UNAUTHENTICATED)
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else error
            raise DecafError(
                "the relay cannot listen on {}:{}: {}; ".format(*address, cause)
                + "correct this node's address, or set --ib-fabric-addr"
            ) from None
        bound = {_format_address(listener.getsockname()[:2]) for listener in server.sockets}
        self._server = server
        self._listening_on = " and ".join(sorted(bound))

    def absences(self) -> peers.Peers:
        """Return each peer with why it is absent. Datagrams need a connection each way."""
        absences = dict(self._dial_outcomes)
        for name, absence in absences.items():
            if not absence and name not in self._incoming:
                absences[name] = peers.one_way(self._listening_on)
        return absences

    def _set_outcome(self, name: str, outcome: peers.Absence | None) -> None:
        if self._dial_outcomes.get(name, outcome) != outcome:
            self._dial_outcomes[name] = outcome
            self._on_change()

    def set_peers(self, addresses: Mapping[str, Address]) -> None:
        """Dial exactly these peers, and drop the connections of any other."""
        for name, dialer in list(self._dialers.items()):
            if addresses.get(name) != dialer.address:
                dialer.task.cancel()
                del self._dialers[name]
                del self._dial_outcomes[name]
        for name, address in addresses.items():
            if name not in self._dialers:
                self._dial_outcomes[name] = peers.UNTRIED
                has_called = asyncio.Event()
                task = asyncio.ensure_future(self._dial(name, address, has_called))
                self._dialers[name] = _Dialer(address, task, has_called)
        for name in self._incoming.keys() - addresses.keys():
            self._incoming[name].transport.abort()

    def send(self, name: str, message: RelayMessage) -> None:
        if name not in self._outgoing:
            return
        writer, stream = self._outgoing[name]
        if writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            writer.transport.abort()
        elif not writer.is_closing():
            writer.write(stream.frame(message.to_json()))

    def broadcast(self, message: RelayMessage) -> None:
        for name in self._outgoing:
            self.send(name, message)

    def close(self) -> None:
        self.set_peers({})
        for writer in self._unauthenticated:
            writer.transport.abort()
        if self._server:
            self._server.close()

    async def _dial(self, name: str, address: Address, has_called: asyncio.Event) -> None:
        """Dial a peer again and again. The pause ends early when that peer dials this node."""
        pause = 0.25
        while True:
            started = time.monotonic()
            has_called.clear()
            self._set_outcome(name, await self._call(name, address))
            pause = (
                0.25
                if time.monotonic() - started > SILENCE_SECONDS
                else min(2 * pause, MAX_PAUSE_SECONDS)
            )
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(has_called.wait(), pause)

    async def _call(self, name: str, address: Address) -> peers.Absence:
        """Keep a connection to a peer for as long as it lasts, and return why it has ended."""
        host, port = address
        lookup = asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        try:
            await asyncio.wait_for(lookup, HANDSHAKE_SECONDS)
        except CONNECTION_ERRORS as error:
            return peers.unresolved(host, error)
        try:
            return await self._talk(name, address)
        except CONNECTION_ERRORS as error:
            return peers.unreachable(_format_address(address), error)

    async def _talk(self, name: str, address: Address) -> peers.Absence:
        reader, writer = await asyncio.wait_for(
            asyncio.open_connection(*address), HANDSHAKE_SECONDS
        )
        try:
            magic = await asyncio.wait_for(reader.readexactly(len(frames.MAGIC)), HANDSHAKE_SECONDS)
            if magic != frames.MAGIC:
                return peers.not_a_relay(_format_address(address))
            challenge = await asyncio.wait_for(
                reader.readexactly(frames.CHALLENGE_BYTES), HANDSHAKE_SECONDS
            )
            self._outgoing[name] = _Outgoing(writer, frames.Stream(self._secret, challenge, name))
            self.send(name, RelayMessage(hello=self._name))
            self.send(name, self._greeting())
            if not await self._is_admitted(name, reader):
                return peers.REJECTED
            self._set_outcome(name, None)
            # The listener sends a byte for each heartbeat, so that both ends notice a silence.
            while await asyncio.wait_for(self._send_heartbeat(name, reader), SILENCE_SECONDS):
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(reader.read(1), HEARTBEAT_SECONDS)
                    break
            return peers.DISCONNECTED
        finally:
            if name in self._outgoing and self._outgoing[name].writer is writer:
                del self._outgoing[name]
            writer.transport.abort()

    async def _is_admitted(self, name: str, reader: asyncio.StreamReader) -> bool:
        """Return whether the listener answers the first heartbeat. One that refuses hangs up."""
        try:
            return bool(await asyncio.wait_for(self._send_heartbeat(name, reader), SILENCE_SECONDS))
        except ConnectionError:
            return False

    async def _send_heartbeat(self, name: str, reader: asyncio.StreamReader) -> bytes:
        self.send(name, frames.HEARTBEAT)
        return await reader.read(1)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        name = None
        try:
            name, stream = await self._admit(reader, writer)
            while True:
                message = await asyncio.wait_for(stream.read(reader), SILENCE_SECONDS)
                if message == frames.HEARTBEAT:
                    writer.write(b"\0")
                self._on_message(name, message)
        except CONNECTION_ERRORS as error:
            if (
                isinstance(error, DecafError)
                and time.monotonic() > self._last_warning + WARNING_SECONDS
            ):
                self._last_warning = time.monotonic()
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
        """Authenticate a caller. The oldest makes way, so that idle ones cannot keep peers out."""
        self._unauthenticated.append(writer)
        for oldest in self._unauthenticated[:-MAX_UNAUTHENTICATED]:
            oldest.transport.abort()
        try:
            challenge = os.urandom(frames.CHALLENGE_BYTES)
            writer.write(frames.MAGIC + challenge)
            stream = frames.Stream(self._secret, challenge, self._name)
            name = (await asyncio.wait_for(stream.read(reader), HANDSHAKE_SECONDS)).hello
        finally:
            self._unauthenticated.remove(writer)
        if name not in self._dialers:
            raise DecafError(f"{name} is no other node of this one's fabric document")
        if name in self._incoming:
            self._incoming[name].transport.abort()
        self._incoming[name] = writer
        self._dialers[name].has_called.set()
        self._on_change()
        return name, stream
