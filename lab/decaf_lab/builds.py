"""Run a long program, and pass on its progress."""

from __future__ import annotations

import collections
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from decaf_lab import cgroups
from decaf_lab.shell import LabError

Say = Callable[[str], None]
CGROUP = "decaf.image"  # Only the holder of the cache's lock uses it.


def quiet(_: str) -> None:
    """For a caller with nobody to tell."""


def follow(command: Sequence[str | Path], say: Say) -> None:
    """In a cgroup, the program can be found and ended after its caller was killed."""
    last: collections.deque[str] = collections.deque(maxlen=15)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        preexec_fn=partial(cgroups.join, CGROUP),  # noqa: PLW1509
    ) as process:
        try:
            for line in process.stdout or ():
                last.append(line)
                say(f"  {line.rstrip()}")
            process.wait()
        finally:
            cgroups.destroy(CGROUP)
    if process.returncode:
        raise LabError(f"the image could not be built:\n{''.join(last).rstrip()}")
