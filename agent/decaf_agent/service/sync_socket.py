"""The socket at which a writer waits until every surface shows its change.

A connection carries one packet each way. `ping` comes before a change, and asks whether anybody
is at work. `show` comes after it. The answer is `x` and perhaps a warning, or `e` and a problem.
The main loop itself answers, so one that is stuck gives no answer.
"""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Callable

from decaf_model.base import files
from decaf_model.store import Store

REQUEST_SECONDS = 1.0


class SyncSocket:
    """`is_supervised` says that another agent will come if this one ends without a teardown."""

    def __init__(self, store: Store, *, is_supervised: bool = False) -> None:
        self._store, self._is_supervised = store, is_supervised
        self._listener: socket.socket | None = None
        self._waiting: list[socket.socket] = []

    @property
    def descriptors(self) -> list[int]:
        return [self._listener.fileno()] if self._listener else []

    def listen(self) -> None:
        """Listen, unless it does already or the node has no folder yet."""
        folder, name = os.path.split(self._store.sync_socket)
        is_listening = self._listener and os.path.lexists(self._store.sync_socket)
        if is_listening or not os.path.isdir(folder):
            return
        if self._is_supervised:
            files.write(self._store.supervised_mark, b"")
        else:
            files.remove(self._store.supervised_mark)
        if self._listener:
            self._listener.close()
            self._listener = None
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with contextlib.ExitStack() as stack:
            # Through a descriptor, as an address has room for only 107 characters.
            place = os.open(folder, os.O_PATH)
            stack.callback(os.close, place)
            # Under another name, as a writer takes a moment with no socket for a clean stop.
            partial = f"/proc/self/fd/{place}/.{name}.partial"
            files.remove(partial)
            listener.bind(partial)
            os.chmod(partial, 0o600)
            listener.listen(socket.SOMAXCONN)
            os.rename(partial, self._store.sync_socket)
        listener.setblocking(False)
        self._listener = listener

    def accept(self, is_stale: Callable[[], bool] = lambda: False) -> bool:
        """Take the new requests, and say whether any needs a pass. A ping does if `is_stale`."""
        needs_a_pass = False
        while self._listener:
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError:
                break
            if _request_of(connection) == b"show" or is_stale():
                self._waiting.append(connection)
                needs_a_pass = True
            else:
                _reply(connection, "x")
        return needs_a_pass

    def answer(self, problem: str | None, warning: str = "") -> None:
        """Answer those that were accepted before the last pass."""
        while self._waiting:
            _reply(self._waiting.pop(), f"e{problem}" if problem else f"x{warning}")


def remove(store: Store) -> None:
    """Tell writers that there is no agent to wait for."""
    files.remove(store.sync_socket)
    files.remove(store.supervised_mark)


def _request_of(connection: socket.socket) -> bytes:
    """Return what a writer asks for. One that is too slow gets a pass, which is never wrong."""
    connection.settimeout(REQUEST_SECONDS)
    try:
        return connection.recv(16)
    except OSError:
        return b"show"


def _reply(connection: socket.socket, text: str) -> None:
    with connection, contextlib.suppress(OSError):  # It has given up.
        connection.send(os.fsencode(text))
