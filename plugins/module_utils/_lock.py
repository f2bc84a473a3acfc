# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Let one installer at a time change a host."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import Any

from ._host import ManagedHost

LOCK = "/run/decaf-install.lock"


@contextlib.contextmanager
def on_the_host() -> Iterator[None]:
    """Only root can open the file, so nobody else can hold up an install. It goes afterwards."""
    while True:
        with open(os.open(LOCK, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:  # Else the one before has just removed it.
                try:
                    yield
                finally:
                    os.unlink(LOCK)
                return


@contextlib.contextmanager
def on_a_folder(folder: str) -> Iterator[None]:
    """A node's folder that is not there has nothing in it to guard."""
    with contextlib.ExitStack() as held:
        if os.path.isdir(folder):
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def alone(module: Any, host: ManagedHost) -> contextlib.AbstractContextManager[None]:
    if module.check_mode:
        return contextlib.nullcontext()
    return on_the_host() if host.is_whole else on_a_folder(host.root)
