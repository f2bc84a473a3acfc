# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""The controller's cache, and the programs that fill it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..module_utils._host import Failure


@contextlib.contextmanager
def cache(purpose: str) -> Iterator[Path]:
    """Of the forks that want the same thing, the first makes it and the others wait."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "decaf" / purpose
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def run(doing: str, instead: str, *command: str, **variables: str) -> None:
    # A make that started Ansible must not lend its flags or its jobs to another.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    try:
        subprocess.run(
            command, capture_output=True, text=True, check=True, env={**environment, **variables}
        )
    except (OSError, subprocess.CalledProcessError) as error:
        cause = " ".join((getattr(error, "stderr", "") or str(error)).split())[-500:]
        raise Failure(f"the controller cannot {doing}: {cause}; or set {instead}") from None


def version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]


def own_glibc_for(machine: str, glibc: str) -> str | None:
    """The controller's glibc, if what is built against it runs on such a host."""
    library, own = platform.libc_ver()
    fits = library == "glibc" and platform.machine() == machine and version(own) <= version(glibc)
    return own if fits else None
