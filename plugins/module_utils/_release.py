# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Check a host's releases, and choose which of them is current."""

from __future__ import annotations

import json
import os
import shutil
import sys

from ._files import mode_of, remove, write
from ._host import FACT, HOME, ManagedHost, digest_of, read_text

RELEASES = f"{HOME}/releases"
CHECKSUMS = "checksums.json"
LAST_GOOD = "proven"  # The link to the last release whose agent got ready.
PYTHON = [sys.executable, "-I", "-S"]


def is_intact(folder: str) -> bool:
    """Say whether every file of a release is as it was unpacked."""
    try:
        checksums = json.loads(read_text(f"{folder}/{CHECKSUMS}") or "")["files"]
        for name, (digest, mode) in checksums.items():
            path = f"{folder}/{name}"
            if digest_of(path) != digest or mode_of(path) & 0o777 != mode:
                return False
    except (ValueError, LookupError, OSError):
        return False
    return True


def fact(release: str) -> str:
    """Return the text of Ansible's local fact."""
    return json.dumps({"simulated": True, "release": release}) + "\n"


def switch(host: ManagedHost, release: str) -> None:
    """Make a release current. Remove all others but the one before and the last good one."""
    kept = {release, host.release, host.release_at(LAST_GOOD)}
    _point_link(host, "current", release)
    folder = host.path(RELEASES)
    for name in set(os.listdir(folder)) - kept:
        shutil.rmtree(f"{folder}/{name}")


def mark_good(host: ManagedHost) -> None:
    if host.release and host.release != host.release_at(LAST_GOOD):
        _point_link(host, LAST_GOOD, host.release)


def switch_to_last_good(host: ManagedHost) -> str | None:
    """Make the last good release current and return its name, unless it is current already."""
    last_good = host.release_at(LAST_GOOD)
    if not last_good or last_good == host.release:
        return None
    _point_link(host, "current", last_good)
    write(host.path(FACT), fact(last_good).encode(), 0o644)
    return last_good


def _point_link(host: ManagedHost, link_name: str, release: str) -> None:
    partial = host.path(f"{HOME}/.{link_name}")
    remove(partial)
    os.symlink(f"releases/{release}", partial)
    os.rename(partial, host.path(f"{HOME}/{link_name}"))
