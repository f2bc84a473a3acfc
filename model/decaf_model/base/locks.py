"""File locks, which only their owner can take and which nobody waits on for ever."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from decaf_model.base.errors import DecafError

# The pause grows, so that a crowd of waiters leaves the CPU to the holder.
FIRST_PAUSE, LONGEST_PAUSE = 0.002, 0.1


class LockTimeoutError(DecafError):
    """Another process kept a lock for too long."""


@contextlib.contextmanager
def locked(path: str, timeout: float, *, patient: bool = False) -> Iterator[None]:
    """Hold an exclusive flock.

    Each holder touches the file, as native/nvml/change.c does too. For a `patient` waiter the
    timeout then starts again, so that it ends a wait on one stuck holder but not on a long queue.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        deadline, touched = time.monotonic() + timeout, os.fstat(descriptor).st_mtime_ns
        pause = FIRST_PAUSE
        while not _take(descriptor):
            if patient and touched != (touched := os.fstat(descriptor).st_mtime_ns):
                deadline = time.monotonic() + timeout
            if time.monotonic() >= deadline:
                pid = holder(path)
                fix = f"continue or end process {pid}" if pid else "find it with lslocks"
                raise LockTimeoutError(f"another process has held {path} for {timeout:g} s; {fix}")
            time.sleep(pause := min(1.25 * pause, LONGEST_PAUSE))
        with contextlib.suppress(OSError):
            os.utime(descriptor)
        yield
    finally:
        os.close(descriptor)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def holder(path: str) -> int | None:
    """The process that has a flock on the file, if the kernel tells. Anyone may ask."""
    with contextlib.suppress(OSError), open("/proc/locks") as table:
        found = os.stat(path)
        place = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}:{found.st_ino}"
        for words in map(str.split, table):
            if words[1] == "FLOCK" and words[5] == place:
                return int(words[4]) or None
    return None
