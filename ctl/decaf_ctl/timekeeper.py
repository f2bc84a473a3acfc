"""The process that runs a node's timers and watches its jobs, where no agent does.

Its arguments are CONFIG OVERRIDES DESCRIPTOR. The descriptor holds its claim on the timers.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time

from decaf_model.base import locks
from decaf_model.base.errors import DecafError, ignore
from decaf_model.base.running import NO_TAG
from decaf_model.node.node import Node
from decaf_model.store import POLL_SECONDS, Store, is_due, seconds_to_next


def ensure(store: Store, published: Node) -> None:
    """Start a timekeeper, if the node needs one and has none.

    Call it after publishing, so that a timekeeper that is just leaving sees the new timers.
    """
    if seconds_to_next(published) is None:
        return
    claim = store.claim_timers()
    try:
        if not locks.is_claimed_by_another(claim):
            _spawn(store, claim)
    finally:
        os.close(claim)


def _spawn(store: Store, claim: int) -> None:
    import subprocess

    from decaf_model.base import programs

    arguments = [os.path.abspath(store.config), os.path.abspath(store.overrides_path), str(claim)]
    # Through a shell that ends at once, so that the timekeeper is no child of the caller's.
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *programs.python(__name__), *arguments],
        pass_fds=[claim],
        start_new_session=True,
        cwd="/",
        check=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _publish_what_is_due(store: Store) -> None:
    with store.locked():
        node = store.published()
        if not node:
            return
        with contextlib.suppress(DecafError):  # A bad edit keeps the last good overrides.
            node = store.read_overrides(node)
        store.publish(node)


def _look(store: Store) -> float | None:
    """Kill the struck jobs, and return the seconds until a publish is due, if one ever is."""
    from decaf_processes.killing import kill_struck_jobs

    node = store.published()
    if not node:
        return None
    kill_struck_jobs(node)
    return 0 if is_due(node) else seconds_to_next(node)


def main() -> None:
    from decaf_ctl.tags import take_tag

    take_tag(NO_TAG)  # The ctl that has started it may be a job's.
    config, overrides_path, descriptor = sys.argv[1:]
    store = Store(config, overrides_path, ignore)
    claim = int(descriptor)
    while True:
        seconds_left = _look(store)
        if seconds_left is None:
            # A writer that still saw the claim has started no other, so look once more without it.
            locks.drop_claim(claim)
            if _look(store) is None:
                return
            locks.claim(claim)
        elif seconds_left > 0:
            time.sleep(min(seconds_left, POLL_SECONDS))
        else:
            try:
                _publish_what_is_due(store)
            except (DecafError, OSError):
                time.sleep(POLL_SECONDS)  # A stuck writer or a full disk may pass.
