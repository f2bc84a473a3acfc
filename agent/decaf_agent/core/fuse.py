"""Files whose reads and writes this process answers, through the kernel's FUSE protocol.

It is spoken directly, as hosts need not have libfuse. When the agent dies the kernel fails every
call on them at once. No other thread of the agent may touch them: killed there, it would never end.
"""

from __future__ import annotations

import contextlib
import errno
import os
import select
import stat
import struct
import threading
import time
from typing import NamedTuple

from decaf_agent.core import mounts

LOOKUP, FORGET, GETATTR, SETATTR, OPEN, READ, WRITE, STATFS, RELEASE = (
    1,
    2,
    3,
    4,
    14,
    15,
    16,
    17,
    18,
)
INIT, OPENDIR, READDIR, RELEASEDIR, INTERRUPT, POLL, BATCH_FORGET = 26, 27, 28, 29, 36, 40, 42
ROOT, DIRECT_IO, NOTIFY_POLL, MOST_BYTES = 1, 1, 1, 8192
VERSION = 7, 26
_IN, _OUT = struct.Struct("<IIQQIII4x"), struct.Struct("<IiQ")
_ATTRIBUTES = struct.Struct("<QQ8xQQQ12xII12xI4x")
_TRANSFER = struct.Struct("<QQI12xI4x")


class Request(NamedTuple):
    operation: int
    id: int
    node: int
    uid: int
    pid: int
    body: bytes


class Transfer(NamedTuple):
    handle: int
    offset: int
    size: int
    flags: int


class Files:
    """A mount whose root is one file, or a folder of them. Subclasses give the contents.

    `read` and `write` must lead to one `reply`, which may come later and from any thread.
    """

    root_mode: int

    def __init__(self, point: str) -> None:
        self._point, self._made, self._handles = point, int(time.time()), 0
        self._device = os.open("/dev/fuse", os.O_RDWR | os.O_CLOEXEC)
        kind = stat.S_IFMT(self.root_mode)
        options = f"fd={self._device},rootmode={kind:o},user_id=0,group_id=0"
        flags = mounts.NO_SUID | mounts.NO_DEV | mounts.NO_EXEC
        try:
            options += ",allow_other,default_permissions"
            mounts.mount(mounts.SOURCE, point, "fuse", flags, options)
        except OSError:
            os.close(self._device)
            raise
        threading.Thread(target=self._serve, daemon=True).start()

    def find(self, name: str) -> int | None:
        return None

    def mode_and_size(self, node: int) -> tuple[int, int]:
        return self.root_mode, 0

    def read(self, request: Request, transfer: Transfer) -> None:
        self.reply(request, error=errno.EACCES)

    def write(self, request: Request, data: bytes) -> None:
        raise NotImplementedError

    def interrupt(self, request_id: int) -> None:
        """A signal has come for the caller of a request that is not answered yet."""

    def is_readable(self, handle: int, waiter: int) -> bool:
        """If not, `wake` the waiter once it is."""
        return True

    def release(self, handle: int) -> None:
        """The last descriptor of one `open` is closed."""

    def reply(self, request: Request, data: bytes = b"", error: int = 0) -> None:
        self._send(-error, request.id, data)

    def written(self, request: Request, size: int) -> None:
        self.reply(request, struct.pack("<I4x", size))

    def wake(self, waiter: int) -> None:
        self._send(NOTIFY_POLL, 0, struct.pack("<Q", waiter))

    def _send(self, code: int, request_id: int, data: bytes) -> None:
        with contextlib.suppress(OSError):  # The caller has gone, or the mount has.
            os.write(self._device, _OUT.pack(_OUT.size + len(data), code, request_id) + data)

    def _serve(self) -> None:
        """The descriptor stays open afterwards, so that no late reply goes to another file."""
        while True:
            try:
                data = os.read(self._device, 2 * MOST_BYTES)
            except FileNotFoundError:  # A request was withdrawn.
                continue
            except OSError:
                return
            _, operation, request_id, node, uid, _, pid = _IN.unpack_from(data)
            self._handle(Request(operation, request_id, node, uid, pid, data[_IN.size :]))

    def _attributes(self, node: int) -> bytes:
        mode, size = self.mode_and_size(node)
        return _ATTRIBUTES.pack(node, size, *[self._made] * 3, mode, 1, MOST_BYTES)

    def _handle(self, request: Request) -> None:
        operation, body = request.operation, request.body
        first = int.from_bytes(body[:8], "little")
        if operation == READ:
            self.read(request, Transfer._make(_TRANSFER.unpack_from(body)))
        elif operation == WRITE:
            self.write(request, body[_TRANSFER.size :])
        elif operation == INTERRUPT:
            self.interrupt(first)
        elif operation == LOOKUP:
            node = self.find(os.fsdecode(body.rstrip(b"\0")))
            entry = struct.pack("<Q32x", node) + self._attributes(node) if node else b""
            self.reply(request, entry, 0 if node else errno.ENOENT)
        elif operation not in (FORGET, BATCH_FORGET):
            answer = self._answer(request, first)
            self.reply(request, answer or b"", errno.ENOSYS if answer is None else 0)

    def _answer(self, request: Request, handle: int) -> bytes | None:
        """The kernel caches nothing, and does without what is not here."""
        operation = request.operation
        if operation == INIT:
            return struct.pack("<II12xI40x", *VERSION, MOST_BYTES)
        if operation in (GETATTR, SETATTR):
            return bytes(16) + self._attributes(request.node)
        if operation in (OPEN, OPENDIR):
            self._handles += 1
            return struct.pack("<QI4x", self._handles, DIRECT_IO * (operation == OPEN))
        if operation == POLL:
            is_readable = self.is_readable(handle, struct.unpack_from("<Q", request.body, 8)[0])
            return struct.pack("<I4x", select.POLLOUT | select.POLLIN * is_readable)
        if operation == RELEASE:
            self.release(handle)
        return {STATFS: bytes(80), READDIR: b"", RELEASE: b"", RELEASEDIR: b""}.get(operation)
