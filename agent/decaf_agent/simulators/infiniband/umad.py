"""The socket that stands for /dev/infiniband/umadN. native/umad/umad.c is its other end.

A packet is the kernel's `ib_user_mad`, or four bytes: a verb, a number, a class and a flag.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import itertools
import os
import socket
import struct
from collections.abc import Callable

from decaf_agent.simulators.infiniband.mads import RESPONSE, SIZE, Mad
from decaf_model.base import files

OPEN, REGISTER, UNREGISTER = b"ORU"
HEADER = struct.Struct("=5I44x")  # The agent, status, timeout in ms, retries and length.
QUEUE_AT, LID_AT = 20, 28
MAX_CLIENTS, MAX_WAITING, MAX_SECONDS = 128, 4096, 60


class Client:
    def __init__(self, connection: socket.socket, serial: int) -> None:
        self.connection, self.serial = connection, serial.to_bytes(4, "big")
        self.adapter: int | None = None
        self.serves: dict[int, int] = {}  # Classes, by the agent that is registered for each.

    def send(self, agent: int, mad: Mad, lid: int, status: int = 0) -> None:
        """What a client does not read in time is lost, as on a real port."""
        header = bytearray(HEADER.pack(agent, status, 0, 0, HEADER.size + SIZE))
        struct.pack_into(">I", header, QUEUE_AT, mad.kind & 0x7F != 1)
        struct.pack_into(">H", header, LID_AT, lid)
        with contextlib.suppress(OSError):
            self.connection.send(header + mad.data)


class Umad:
    """`on_mad` gets the sending adapter, the LID that it sends to, and the datagram."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, path: str, on_mad: Callable[[int, int, Mad], None]
    ) -> None:
        self._loop, self._on_mad, self._serials = loop, on_mad, itertools.count(1)
        self._clients: set[Client] = set()
        self._waiting: dict[bytes, tuple[Client, int, asyncio.TimerHandle]] = {}
        self._listener = _listening(path)
        loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            connection, _ = self._listener.accept()
            if len(self._clients) >= MAX_CLIENTS:
                connection.close()
                return
            connection.setblocking(False)
            self._clients.add(client := Client(connection, next(self._serials) & 0xFFFF_FFFF))
            self._loop.add_reader(connection, self._read, client)

    def _drop(self, client: Client) -> None:
        self._clients.discard(client)
        self._loop.remove_reader(client.connection)
        client.connection.close()

    def _read(self, client: Client) -> None:
        try:
            packet = client.connection.recv(HEADER.size + SIZE)
        except BlockingIOError:
            return
        except OSError:
            packet = b""
        if len(packet) >= HEADER.size + 24 and client.adapter is not None:
            self._sent(client, client.adapter, packet)
        elif len(packet) != 4:
            self._drop(client)
        elif packet[0] == OPEN:
            client.adapter = packet[1]
        elif packet[0] == REGISTER and packet[3]:
            client.serves[packet[1]] = packet[2]
        elif packet[0] == UNREGISTER:
            client.serves.pop(packet[1], None)

    def _sent(self, client: Client, adapter: int, packet: bytes) -> None:
        agent, _, timeout_ms, retries, _ = HEADER.unpack_from(packet)
        (lid,) = struct.unpack_from(">H", packet, LID_AT)
        mad = Mad(packet[HEADER.size :].ljust(SIZE, b"\0"))
        if not mad.method & RESPONSE:
            # As the kernel does, the top half of the transaction's id says whose it is.
            mad = Mad(mad.data[:8] + client.serial + mad.data[12:])
            if timeout_ms and len(self._waiting) < MAX_WAITING:
                self._settle(mad)
                seconds = min(timeout_ms * (1 + retries) / 1000, MAX_SECONDS)
                timer = self._loop.call_later(seconds, self.respond, mad, lid, errno.ETIMEDOUT)
                self._waiting[mad.transaction] = client, agent, timer
        self._on_mad(adapter, lid, mad)

    def _settle(self, mad: Mad) -> tuple[Client, int] | None:
        if mad.transaction not in self._waiting:
            return None
        client, agent, timer = self._waiting.pop(mad.transaction)
        timer.cancel()
        return client, agent

    def respond(self, mad: Mad, lid: int, status: int = 0) -> None:
        if asker := self._settle(mad):
            asker[0].send(asker[1], mad, lid, status)

    def offer(self, adapter: int, mad: Mad, lid: int) -> bool:
        """Hand a request to a program that serves its class, such as `ibping -S`."""
        for client in self._clients:
            for agent, kind in client.serves.items():
                if (client.adapter, kind) == (adapter, mad.kind):
                    client.send(agent, mad, lid)
                    return True
        return False

    def close(self) -> None:
        for client in list(self._clients):
            self._drop(client)
        self._loop.remove_reader(self._listener)
        self._listener.close()


def _listening(path: str) -> socket.socket:
    """For its owner alone, as the real devices are. A descriptor keeps its address short."""
    folder, name = os.path.split(path)
    files.make_folder(folder)
    os.chmod(folder, 0o700)
    files.remove(path)
    listener, descriptor = (
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET),
        os.open(folder, os.O_PATH),
    )
    try:
        listener.bind(f"/proc/self/fd/{descriptor}/{name}")
    finally:
        os.close(descriptor)
    listener.listen(MAX_CLIENTS)
    listener.setblocking(False)
    return listener
