"""File locks, which only their owner can take and which nobody waits on for ever."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import time
from collections.abc import Iterator

from decaf_model.base.errors import DecafError

# The pause grows, so that a crowd of waiters leaves the CPU to the holder.
FIRST_PAUSE, LONGEST_PAUSE = 0.002, 0.1
_STRUCT_FLOCK = "hhqqi4x"


class LockTimeoutError(DecafError):
    """Another process kept a lock for too long."""


@contextlib.contextmanager
def locked(path: str, timeout: float, *, patient: bool = False) -> Iterator[None]:
    """Hold an exclusive flock.

    Each holder touches the file, as the library's setters do too. For a `patient` waiter the
    timeout then starts again, so that it ends a wait on one stuck holder but not on a long queue.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        deadline = time.monotonic() + timeout
        last_touch = os.fstat(descriptor).st_mtime_ns
        pause = FIRST_PAUSE
        while not _try_flock(descriptor):
            touch = os.fstat(descriptor).st_mtime_ns
            if patient and touch != last_touch:
                deadline = time.monotonic() + timeout
                last_touch = touch
            if time.monotonic() >= deadline:
                pid = holder(path)
                fix = f"continue or end process {pid}" if pid else "find it with lslocks"
                raise LockTimeoutError(f"another process has held {path} for {timeout:g} s; {fix}")
            pause = min(1.25 * pause, LONGEST_PAUSE)
            time.sleep(pause)
        with contextlib.suppress(OSError):
            os.utime(descriptor)
        yield
    finally:
        os.close(descriptor)


def _try_flock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def holder(path: str) -> int | None:
    """Return the process that has a flock on the file, if the kernel tells. Anyone may ask."""
    with contextlib.suppress(OSError), open("/proc/locks") as table:
        status = os.stat(path)
        file_id = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
        for line in table:
            _, lock_type, _, _, pid, locked_file, *_ = line.split()
            if lock_type == "FLOCK" and locked_file == file_id:
                return int(pid) or None
    return None


def claim(descriptor: int) -> None:
    """Take a shared record lock, until the descriptor is closed. It is apart from any flock."""
    _record_lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK)


def drop_claim(descriptor: int) -> None:
    _record_lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)


def is_claimed_by_another(descriptor: int) -> bool:
    return _record_lock(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK


def _record_lock(descriptor: int, command: int, lock_type: int) -> int:
    """Run a command on the whole file, and return the type of lock in the kernel's answer."""
    request = struct.pack(_STRUCT_FLOCK, lock_type, os.SEEK_SET, 0, 0, 0)
    answer = fcntl.fcntl(descriptor, command, request)
    return int(struct.unpack(_STRUCT_FLOCK, answer)[0])
