"""Where other threads hand in requests, for the next pass to carry out.

Programs reach it through a socket of packets beside the state file. A request is words, each ended
by a NUL. A reply is packets, each starting with a letter:

    o, e   text for standard output, or standard error
    k      words: run the host's own kmod with these
    h      words: keep exactly these files open
    l      a port: listen on it, on the loopback address
    d      the daemon is up, so its parent may go
    x      the exit code, or NVML's return code; it ends the reply
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable

from decaf_model.base import procfs
from decaf_model.node.fault import ALL, Target
from decaf_model.node.node import Node
from decaf_model.node.records import Actor, Step
from decaf_model.store import read_clock

PATIENCE_SECONDS = 20.0
TIMED_OUT = 10  # NVML's code.


def packet(letter: str, words: Iterable[str]) -> bytes:
    return letter.encode() + b"".join(os.fsencode(word) + b"\0" for word in words)


class Call:
    """One request, and what comes of it. `records` are for the kernel log."""

    def __init__(self, words: list[str], pid: int, uid: int) -> None:
        self.words, self.running = words, procfs.process_of(pid)
        self.actor = Actor(pid, uid, self.running.name if self.running else "")
        self.is_on_the_host = _namespace_of(pid) == _namespace_of("self")
        self.may_change = uid in (0, os.geteuid()) and self.is_on_the_host
        self.packets: list[bytes] = []
        self.records: list[str] = []
        self.code = 0
        self.done = threading.Event()

    def say(self, text: str) -> None:
        self.packets.append(b"o" + os.fsencode(text))

    def complain(self, line: str, code: int = 1) -> None:
        self.packets.append(b"e" + os.fsencode(f"{line}\n"))
        self.code = code or self.code

    def note(
        self,
        node: Node,
        step: str,
        gpu: Target = ALL,
        target: str | None = None,
        refused: str | None = None,
    ) -> Node:
        """With the step in its journal."""
        noted = node.journal_state.with_step(
            Step(step, self.actor, gpu, target, refused), read_clock()
        )
        return node._replace(journal_state=noted)


Handler = Callable[[Call, Node], Node]


class Desk:
    """
    node:         as the last pass left it.
    opened:       for each process, the driver's files that it has open.
    records:      what the kernel log has yet to get.
    stalled:      for each GPU whose calls stall, the client that has last made one.
    host_changes: counts changes to the host's own modules and devices.
    """

    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self.wake = wake
        self.node: Node | None = None
        self.opened: dict[int, list[str]] = {}
        self.records: list[str] = []
        self.stalled: dict[int, Actor] = {}
        self.host_changes = 0
        self._lock = threading.Lock()
        self._waiting: list[tuple[Call, Handler]] = []
        self._taken: list[Call] = []

    def ask(self, call: Call, handler: Handler) -> None:
        """Returns once every surface shows the outcome."""
        with self._lock:
            self._waiting.append(request := (call, handler))
        self.wake()
        while not call.done.wait(PATIENCE_SECONDS):
            with self._lock:
                if request in self._waiting:
                    self._waiting.remove(request)
                    call.complain("node-agent cannot take requests; see `doctor`", TIMED_OUT)
                    return

    def carry_out(self, node: Node) -> Node:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for call, handler in waiting:
            self._taken.append(call)
            node = handler(call, node)
            self.records += call.records
        return node

    def answer(self, problem: str | None) -> None:
        """`problem` is why nothing was published."""
        for call in self._taken:
            if problem:
                call.packets.clear()
                call.complain(f"node-agent: {problem}", TIMED_OUT)
            call.done.set()
        self._taken = []


def _namespace_of(pid: int | str) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/ns/pid")
    except OSError:
        return None
