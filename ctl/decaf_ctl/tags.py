"""Give this process a job's tag. decaf_model/base/running.py says what that is."""

from __future__ import annotations

import resource

from decaf_model.base.running import NO_TAG

RLIMIT_LOCKS = 10


def take_tag(tag: int) -> None:
    """Tag this process and its future children. A finite hard limit raises ValueError."""
    _, hard_limit = resource.getrlimit(RLIMIT_LOCKS)
    resource.setrlimit(RLIMIT_LOCKS, (hard_limit if tag == NO_TAG else tag, hard_limit))
