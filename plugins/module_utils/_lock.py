# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Let one installer at a time change a host."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator

from ._host import ManagedHost, Task

LOCK = "/run/decaf-install.lock"


def install_lock(task: Task, host: ManagedHost) -> contextlib.AbstractContextManager[None]:
    """Return the host's lock. Check mode, and a node's folder that is not there, need none."""
    if task.check_mode or not os.path.isdir(host.root):
        return contextlib.nullcontext()
    return _machine_lock() if host.is_whole_machine else _folder_lock(host.root)


@contextlib.contextmanager
def _machine_lock() -> Iterator[None]:
    """Lock a file that only root can open, so nobody else can hold up an install, and remove it."""
    while True:
        with open(os.open(LOCK, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink == 0:
                continue  # The holder before has just removed it.
            try:
                yield
            finally:
                os.unlink(LOCK)
            return


@contextlib.contextmanager
def _folder_lock(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
