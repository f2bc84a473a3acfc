"""Run a long program, and pass on its progress."""

from __future__ import annotations

import collections
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from decaf_lab import cgroups
from decaf_lab.shell import LabError

Progress = Callable[[str], None]  # It is called with each line for the user.
CGROUP = "decaf.image"  # Only the holder of the cache's lock uses it.


def no_progress(line: str) -> None:
    """Discard a line of progress."""


def run_build(command: Sequence[str | Path], progress: Progress) -> None:
    """Run a command, and pass each line of its output to `progress`.

    It runs in a cgroup, so that it can be found and ended after its caller was killed.
    """
    last_lines: collections.deque[str] = collections.deque(maxlen=15)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        preexec_fn=partial(cgroups.join, CGROUP),  # noqa: PLW1509
    ) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                last_lines.append(line)
                progress(f"  {line.rstrip()}")
            process.wait()
        finally:
            cgroups.destroy(CGROUP)
    if process.returncode:
        raise LabError(f"the image could not be built:\n{''.join(last_lines).rstrip()}")
