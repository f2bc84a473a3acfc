"""Keep a throwaway node's surfaces true to its state, for as long as `exec` runs its command."""

from __future__ import annotations

import contextlib
import select
import threading
from collections.abc import Callable

from decaf_agent.service.sync_socket import SyncSocket
from decaf_model.base.errors import DecafError, explain
from decaf_model.node.node import Node
from decaf_model.statefile import layout
from decaf_model.store import Store

POLL_SECONDS = 0.02  # For timers. A writer is served at once.


class Follower:
    """`woken` asks for a pass though the node is the same, as a counter that climbs does."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writers = SyncSocket(store)
        self._header = self._read_header()
        self.woken = threading.Event()
        self._writers.listen()

    def follow(self, show: Callable[[Node], None], lifeline: int) -> None:
        """Show each change, until the other end of the lifeline is closed."""
        sources = [lifeline, *self._writers.descriptors]
        while True:
            ready, _, _ = select.select(sources, [], [], POLL_SECONDS)
            if lifeline in ready:
                return
            is_asked = self._writers.accept()
            header = self._read_header()
            if is_asked or header != self._header or self.woken.is_set():
                self._header = header
                self.woken.clear()
                self._writers.answer(self._attempt(show))

    def _attempt(self, show: Callable[[Node], None]) -> str | None:
        try:
            node = self._store.published()
            if node:
                show(node)
        except (DecafError, OSError) as error:
            return explain(error)
        return None

    def _read_header(self) -> bytes:
        """Return the state file's header, which each publish changes."""
        with contextlib.suppress(OSError), open(self._store.state, "rb", buffering=0) as state:
            return state.read(layout.HEADER.size)
        return b""
