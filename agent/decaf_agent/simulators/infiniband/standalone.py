"""FOLDER: simulate InfiniBand for the throwaway node of `nvml-mock-ctl exec`.

It prints a line once it is ready, and ends when its standard input does.
"""

from __future__ import annotations

import os
import select
import sys
import threading

from decaf_agent.core import settings, staging
from decaf_agent.core.desk import Desk
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.core.simulator import Context, Pass
from decaf_agent.simulators.infiniband.launchers import TOOL_FOLDERS
from decaf_agent.simulators.infiniband.node import InfinibandNode
from decaf_agent.simulators.infiniband.simulator import Infiniband
from decaf_model.base.logs import Problems
from decaf_model.store import Store

POLL_SECONDS = 0.02


def main() -> None:
    folder, woken = sys.argv[1], threading.Event()
    store, root = Store.in_folder(f"{folder}/config", lambda _: None), HostRoot(f"{folder}/host")
    if not (node := store.published()):
        sys.exit(f"no node in {folder}")
    chosen = settings.read({"ib_mode": node.driver.ib_mode}, {})
    own = InfinibandNode(Context(chosen, root, Desk(woken.set)), Problems())
    own.tool_folders = [*map(os.path.abspath, os.get_exec_path()), *TOOL_FOLDERS]
    staging.converge(root, Infiniband.owns, own.staged(Pass(node, thorough=True)))
    print(flush=True)
    while not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
        if (latest := store.published() or node) != node or woken.is_set():
            woken.clear()
            staging.converge(root, Infiniband.owns, own.staged(Pass(node := latest, thorough=True)))
    own.close()
