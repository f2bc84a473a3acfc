"""The TCP relay. Each node dials every other, and sends it its ports and its datagrams."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Mapping

from decaf_agent.simulators.infiniband import frames
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree

HEARTBEAT, SILENCE, HANDSHAKE, LONGEST_PAUSE = 3.0, 10.0, 5.0, 4.0  # Seconds.
MAX_STRANGERS, MAX_UNSENT_BYTES, COMPLAINT_SECONDS = 300, 1 << 20, 60
TROUBLE = (OSError, EOFError, UnicodeError, asyncio.TimeoutError, DecafError)
Address = tuple[str, int]


class Relay:
    """`on_message` gets a peer's name and its message, or None once that peer has gone."""

    def __init__(
        self,
        name: str,
        secret: bytes,
        greeting: Callable[[], Tree],
        on_message: Callable[[str, Tree | None], None],
    ) -> None:
        self._name, self._secret = name, secret
        self._greeting, self._on_message = greeting, on_message
        self._server: asyncio.AbstractServer | None = None
        self._dialers: dict[str, tuple[Address, asyncio.Future[None], asyncio.Event]] = {}
        self._outgoing: dict[str, tuple[asyncio.StreamWriter, frames.Stream]] = {}
        self._incoming: dict[str, asyncio.StreamWriter] = {}
        self._strangers: list[asyncio.StreamWriter] = []
        self._complained = -COMPLAINT_SECONDS - 1.0

    async def listen(self, address: Address) -> None:
        try:
            self._server = await asyncio.start_server(self._serve, *address, backlog=MAX_STRANGERS)
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else error
            raise DecafError(
                "the relay cannot listen on {}:{}: {}; ".format(*address, cause)
                + "correct this node's address, or set --ib-fabric-addr"
            ) from None

    def set_peers(self, peers: Mapping[str, Address]) -> None:
        for name, (address, dialer, _) in list(self._dialers.items()):
            if peers.get(name) != address:
                dialer.cancel()
                del self._dialers[name]
        for name, address in peers.items():
            if name not in self._dialers:
                heard = asyncio.Event()
                self._dialers[name] = (
                    address,
                    asyncio.ensure_future(self._dial(name, address, heard)),
                    heard,
                )
        for name in self._incoming.keys() - peers.keys():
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
            with contextlib.suppress(*TROUBLE):
                await self._talk(name, address)
            pause = 0.25 if time.monotonic() - started > SILENCE else min(2 * pause, LONGEST_PAUSE)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(heard.wait(), pause)

    async def _talk(self, name: str, address: Address) -> None:
        reader, writer = await asyncio.wait_for(asyncio.open_connection(*address), HANDSHAKE)
        try:
            size = len(frames.MAGIC) + frames.CHALLENGE_BYTES
            opening = await asyncio.wait_for(reader.readexactly(size), HANDSHAKE)
            if not opening.startswith(frames.MAGIC):
                return
            stream = frames.Stream(self._secret, opening[len(frames.MAGIC) :], name)
            self._outgoing[name] = writer, stream
            self.send(name, {"hello": self._name})
            self.send(name, self._greeting())
            # The listener sends a byte for each heartbeat, so that both ends notice a silence.
            while await asyncio.wait_for(self._beat(name, reader), SILENCE):
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(reader.read(1), HEARTBEAT)
                    return
        finally:
            if self._outgoing.get(name, (None,))[0] is writer:
                del self._outgoing[name]
            writer.transport.abort()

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
        return name, stream
