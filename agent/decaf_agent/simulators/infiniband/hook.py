"""An OCI createContainer hook: show the adapters in the container's /sys/class.

A runtime cannot make a mount point in sysfs, so this covers that folder with a mirror of itself. It
runs in the container's mount namespace, before the root changes.
"""

from __future__ import annotations

import json
import os
import sys

from decaf_agent.core import mounts
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.infiniband.paths import CLASSES
from decaf_model.base.errors import DecafError, explain


def _show(bundle: str) -> None:
    with open(os.path.join(bundle, "config.json"), "rb") as file:
        root = HostRoot(os.path.join(bundle, json.load(file)["root"]["path"]))
    target = root.path("/sys/class")
    if not (os.path.isdir(target) and os.path.isdir(CLASSES)):
        return
    classes = mounts.entries_of(CLASSES)
    mounts.cover_folder(target, {**mounts.entries_of(target), **classes}, root.path("/dev/.decaf"))
    for path in (target, *(f"{target}/{name}" for name in classes)):
        mounts.make_read_only(path)


def main() -> None:
    try:
        _show(json.load(sys.stdin)["bundle"])
    except (DecafError, OSError) as error:
        sys.exit(f"node-agent: cannot show InfiniBand in the container: {explain(error)}")
