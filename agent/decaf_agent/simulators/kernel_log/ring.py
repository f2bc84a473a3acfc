"""/dev/kmsg for a host that has none, such as a container. Each read gives one record."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import threading
import time

from decaf_agent.core import fuse
from decaf_model.base import files

MOST_BYTES = 1 << 20
KERNEL_WARNING, USER = 4, 1 << 3


def _escaped(text: bytes) -> bytes:
    return re.sub(rb"[^ -\[\]-~]", lambda found: b"\\x%02x" % found[0][0], text)


class Ring(fuse.Files):
    """A file offset counts the bytes ever logged. `kept` carries the records over a restart."""

    root_mode = stat.S_IFREG | 0o644

    def __init__(self, point: str, kept: str) -> None:
        self._kept, self._lock = kept, threading.RLock()
        text = files.read_optional(kept) or b""
        self._text, self._dropped = text[: text.rfind(b"\n") + 1], 0
        last = re.findall(rb"(?m)^\d+,(\d+),", self._text)[-1:]
        # journald skips the numbers that it has seen in this boot, even before an uninstall.
        self._sequence = int(last[0]) if last else time.monotonic_ns() // 1000
        self._places: dict[int, tuple[int, int]] = {}  # By handle: its next offset, and how far on.
        self._blocked: dict[int, tuple[fuse.Call, fuse.Transfer]] = {}
        self._waiters: set[int] = set()
        super().__init__(point)

    @property
    def is_empty(self) -> bool:
        return not self._text

    def add(self, records: list[bytes], priority: int = KERNEL_WARNING) -> None:
        with self._lock:
            now, first = time.monotonic_ns() // 1000, self._sequence + 1
            lines = enumerate(map(_escaped, records), first)
            new = b"".join(b"%d,%d,%d,-;%b\n" % (priority, n, now, line) for n, line in lines)
            self._text, self._sequence = self._text + new, self._sequence + len(records)
            cut = (
                self._text.find(b"\n", -MOST_BYTES // 2) + 1 if len(self._text) > MOST_BYTES else 0
            )
            self._text, self._dropped = self._text[cut:], self._dropped + cut
            with contextlib.suppress(OSError), open(self._kept, "wb" if cut else "ab") as file:
                file.write(self._text if cut else new)
            blocked, self._blocked = self._blocked, {}
            for call, transfer in blocked.values():
                self.read(call, transfer)
            while self._waiters:
                self.wake(self._waiters.pop())

    def mode_and_size(self, inode: int) -> tuple[int, int]:
        with self._lock:
            return self.root_mode, self._dropped + len(self._text)

    def read(self, call: fuse.Call, transfer: fuse.Transfer) -> None:
        """A reader whose record has been dropped goes on from the oldest."""
        with self._lock:
            expected, ahead = self._places.get(transfer.handle, (0, 0))
            place = max(self._dropped, transfer.offset + ahead * (expected == transfer.offset))
            start = place - self._dropped
            data = self._text[start : self._text.find(b"\n", start) + 1][: transfer.size]
            self._places[transfer.handle] = transfer.offset + len(data), place - transfer.offset
            if data or transfer.flags & os.O_NONBLOCK:
                self.reply(call, data, 0 if data else errno.EAGAIN)
            else:
                self._blocked[call.id] = call, transfer

    def write(self, call: fuse.Call, data: bytes) -> None:
        """As in the kernel, what a program writes is never of the kernel's facility."""
        given = re.match(rb"<(\d{1,3})>", data)
        priority = int(given[1]) if given else KERNEL_WARNING
        text = data[given.end() if given else 0 :].removesuffix(b"\n")
        self.add([text], priority if priority >= USER else priority | USER)
        self.written(call, len(data))

    def interrupt(self, call_id: int) -> None:
        with self._lock:
            if blocked := self._blocked.pop(call_id, None):
                self.reply(blocked[0], error=errno.EINTR)

    def is_readable(self, handle: int, waiter: int) -> bool:
        with self._lock:
            self._waiters.add(waiter)
            return sum(self._places.get(handle, (0, 0))) < self._dropped + len(self._text)

    def release(self, handle: int) -> None:
        with self._lock:
            self._places.pop(handle, None)
