"""Read the state file, and publish to it atomically and in place. Writers hold the lock."""

from __future__ import annotations

import contextlib
import os
import struct
import zlib
from collections.abc import Iterator

from decaf_model.base import files
from decaf_model.base.clock import Now
from decaf_model.base.errors import DecafError
from decaf_model.statefile import codec, layout
from decaf_model.statefile.compiler import Compiled

SYS_FUTEX = {"x86_64": 202, "aarch64": 98}
SPARE_BYTES = 64 << 10
FUTEX_WAKE_OP = 5
FUTEX_OP_ADD_ONE = 1 << 28 | 1 << 12


class DamagedError(DecafError):
    """The file is there but cannot be used. Publishing replaces it."""


class TooLargeError(DecafError):
    """A node does not fit into a buffer."""


def read(path: str, now: Now, known: tuple[bytes, Compiled] | None = None) -> Compiled | None:
    """Return what the last writer published. It takes no lock, so anyone may call it.

    Records that the compiler cannot build on, being another revision's or edited, are left out.
    `known` is a snapshot with what it was made from, which spares decoding it again.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        compiled = _read_live_buffer(descriptor, now, known)
    finally:
        os.close(descriptor)
    if compiled is None:
        raise DamagedError(f"{path} was damaged or in another format")
    return compiled


def _read_live_buffer(
    descriptor: int, now: Now, known: tuple[bytes, Compiled] | None
) -> Compiled | None:
    while True:  # Until no publish comes between the start and the end of a reading.
        generation = _generation(descriptor)
        if generation is None:
            return None
        compiled = _read_buffer(descriptor, _buffer_at(generation), now, known)
        if generation == _generation(descriptor):
            return compiled


def snapshot(compiled: Compiled) -> bytes:
    """Return the contents of a buffer."""
    records = compiled.records
    text = codec.encode(compiled)
    sums = len(records), zlib.adler32(records), len(text), zlib.adler32(text)
    data = b"".join((layout.SNAPSHOT.pack(*sums, layout.REVISION), records, text))
    if len(data) > layout.BUFFER_SIZE:
        limit = layout.BUFFER_SIZE >> 20
        raise TooLargeError(
            f"the node's state would pass its limit of {limit} MiB; list fewer processes"
        )
    return data


@contextlib.contextmanager
def publishing(path: str, data: bytes) -> Iterator[None]:
    """Write a snapshot out of readers' sight, run the body, and only then show it.

    All that can fail for lack of space happens before the body, and showing it is one system call.
    """
    with _opened(path) as descriptor:
        generation = None if descriptor is None else _generation(descriptor)
        if descriptor is not None and generation is not None:
            files.write_at(descriptor, data, _buffer_at(generation + 1))
            yield
            _advance(descriptor)
        else:
            with files.replacing(path) as new_file:
                _start(new_file, data)
                yield
            if descriptor is not None:
                retire(descriptor)
    _keep_second_name(path)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int | None]:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except FileNotFoundError:
        yield None
        return
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _start(descriptor: int, data: bytes) -> None:
    # A random start, so that no reader takes this file's generation for the old file's.
    generation = int.from_bytes(os.urandom(4), "little")
    os.ftruncate(descriptor, layout.FILE_SIZE)
    files.write_at(descriptor, layout.HEADER.pack(layout.MAGIC, layout.FORMAT, generation, 0), 0)
    files.write_at(descriptor, data, _buffer_at(generation))
    with contextlib.suppress(OSError):  # Room in both buffers to heal the node on a full disk.
        for buffer in range(2):
            os.posix_fallocate(descriptor, _buffer_at(buffer), len(data) + SPARE_BYTES)


def _keep_second_name(path: str) -> None:
    """Link the file to a second name, if the disk can, to reach its readers if it is deleted."""
    folder, name = os.path.split(path)
    second = os.path.join(folder, f".{name}.mapped")
    with contextlib.suppress(OSError), _opened(second) as descriptor:
        if descriptor is not None:
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return
            retire(descriptor)
            os.unlink(second)
        os.link(path, second, follow_symlinks=False)


def retire(descriptor: int) -> None:
    """Send the readers of a file that was replaced or deleted to its successor.

    What is no state file is never written to. Its readers see that for themselves.
    """
    head = os.pread(descriptor, layout.PAGE_SIZE, 0)
    if len(head) == layout.PAGE_SIZE and head.startswith(layout.MAGIC):
        files.write_at(descriptor, struct.pack("<I", 1), layout.RETIRED_AT)
        _advance(descriptor)


def _buffer_at(generation: int) -> int:
    return layout.PAGE_SIZE + generation % 2 * layout.BUFFER_SIZE


def _generation(descriptor: int) -> int | None:
    if os.fstat(descriptor).st_size != layout.FILE_SIZE:
        return None
    magic, version, generation, retired = layout.HEADER.unpack(
        os.pread(descriptor, layout.HEADER.size, 0)
    )
    return generation if (magic, version, retired) == (layout.MAGIC, layout.FORMAT, 0) else None


def _read_buffer(
    descriptor: int, offset: int, now: Now, known: tuple[bytes, Compiled] | None
) -> Compiled | None:
    head = os.pread(descriptor, layout.SNAPSHOT.size, offset)
    size, checksum, text_size, text_checksum, revision = layout.SNAPSHOT.unpack(head)
    whole = os.pread(descriptor, min(len(head) + size + text_size, layout.BUFFER_SIZE), offset)
    if known and known[0] == whole:
        return known[1]
    records = memoryview(whole)[len(head) : len(head) + size]
    text = whole[len(head) + size :]
    if (zlib.adler32(records), zlib.adler32(text)) != (checksum, text_checksum):
        return None
    compiled = codec.decode(text)
    if compiled is None:
        return None
    was_touched_by_a_setter = int.from_bytes(records[:8], "little", signed=True) == 1
    if was_touched_by_a_setter:
        from decaf_model.statefile.adopt import adopt

        return compiled._replace(node=adopt(compiled.node, whole, now))
    return compiled._replace(records=records) if revision == layout.REVISION else compiled


def _advance(descriptor: int) -> None:
    """Add one to the generation and wake every waiter.

    FUTEX_WAKE_OP does both in the kernel, with a full barrier. Python has no atomic store of its
    own, and a writer cannot be killed between the two.
    """
    import ctypes
    import mmap

    machine = os.uname().machine
    if machine not in SYS_FUTEX:
        raise DecafError(f"Decaf runs on {' and '.join(SYS_FUTEX)}, not on {machine}")
    libc = ctypes.CDLL(None, use_errno=True)
    with mmap.mmap(descriptor, layout.PAGE_SIZE) as page:
        word = ctypes.addressof(ctypes.c_char.from_buffer(page, layout.GENERATION_AT))
        call = SYS_FUTEX[machine], word, FUTEX_WAKE_OP, 2**31 - 1, 0, word, FUTEX_OP_ADD_ONE
        if libc.syscall(*map(ctypes.c_long, call)) < 0:
            raise OSError(ctypes.get_errno(), f"futex: {os.strerror(ctypes.get_errno())}")
