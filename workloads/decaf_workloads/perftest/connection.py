"""The TCP connection on which the two ends agree on a test and tell each other how they are."""

from __future__ import annotations

import select
import socket
from collections.abc import Iterator
from typing import Any

from decaf_workloads.perftest.endpoint import Endpoint, FailedError, State
from decaf_workloads.perftest.settings import USUAL_PORT, PerftestOptions
from decaf_workloads.ranks.channel import Channel, ClosedError

NO_SOCKET = " Unable to init the socket connection"
NO_EXCHANGE = " Failed to exchange data between server and clients"
HELLO_SECONDS = 60  # Real ones, for a peer that is not this program.


def open_socket(settings: PerftestOptions) -> socket.socket:
    """Connect to the server, or as the server wait for one client."""
    line = settings.line
    port = line.integer("port", USUAL_PORT, 1, 65535)
    own_address = line.values.get("bind_source_ip", "")
    if settings.server:
        try:
            source = (own_address, 0) if own_address else None
            return socket.create_connection((settings.server, port), source_address=source)
        except (OSError, UnicodeError):
            raise FailedError(
                f"Couldn't connect to {settings.server}:{port}\n{NO_SOCKET}"
            ) from None
    try:
        listener = socket.create_server((own_address, port))
    except OSError:
        raise FailedError(f"Couldn't listen to port {port}\n{NO_SOCKET}") from None
    with listener:
        if not settings.output:
            stars = "*" * 36
            print(f"\n{stars}\n* Waiting for client to connect... *\n{stars}")
        return listener.accept()[0]


class Connection:
    """`own` and `other` are the states of the two ends, as last exchanged."""

    def __init__(
        self, connected: socket.socket, settings: PerftestOptions, endpoint: Endpoint
    ) -> None:
        self.channel = Channel(connected)
        self._endpoint = endpoint
        self.own = endpoint.state()
        test = repr(settings.test)
        self.channel.send({"test": test, "lid": endpoint.lid, "state": self.own})
        try:
            hello = self._first_message()
            self.other = _state_in(hello)
            self.other_lid = int(hello["lid"])
            is_agreed = hello["test"] == test
        except (ClosedError, LookupError, TypeError, ValueError):
            raise FailedError(NO_EXCHANGE) from None
        if not is_agreed:
            raise FailedError(" Failed to negotiate parameters; give both ends the same test")

    def _first_message(self) -> dict[str, Any]:
        while True:
            message = self.channel.take()
            if message:
                return message
            if not select.select([self.channel.socket], [], [], HELLO_SECONDS)[0]:
                raise ClosedError
            self.channel.read()

    def exchange(self) -> Iterator[dict[str, Any]]:
        """Bring both states up to date, and yield any other messages. It never waits."""
        state = self._endpoint.state()
        if state != self.own:
            self.own = state
            self.channel.send({"state": state})
        while True:
            message = self.channel.take()
            if message is None and not select.select([self.channel.socket], [], [], 0)[0]:
                return
            if message is None:
                self.channel.read()
            elif "state" in message:
                self.other = _state_in(message)
            else:
                yield message


def _state_in(message: dict[str, Any]) -> State:
    try:
        rate, latency, is_up, is_stalled = message["state"]
        state = State(float(rate), float(latency), bool(is_up), bool(is_stalled))
    except (LookupError, TypeError, ValueError):
        raise ClosedError from None
    if not state.rate > 0:
        raise ClosedError
    return state
