"""A running process as a value, and the tag that a job's processes carry.

The tag is their soft limit on file locks. Linux has not enforced that limit since 2.4.25. Every
child inherits it, whatever becomes of its parent, its session or its environment, and unlike a
variable it is not passed on to work that the job only asks for.
"""

from __future__ import annotations

from typing import NamedTuple

FIRST_TAG = 1 << 62  # Far above any limit that somebody would set.
PID_BITS = 22
NO_TAG = 0


class Running(NamedTuple):
    """A process, told from a later one with the same pid.

    `started` is in ticks since the boot. `name` is the kernel's, of up to 15 characters.
    """

    pid: int
    started: int
    name: str


def tag_for(first: Running) -> int:
    """Return the tag of the job that starts with this process."""
    return FIRST_TAG | first.started << PID_BITS | first.pid
