"""The kernel modules, as sysfs, /proc/modules and modinfo show them."""

from __future__ import annotations

import os

from decaf_agent.core.hostroot import MOCK_ROOT
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.core.staging import Entries, Entry, File, Folder, Link, attributes
from decaf_agent.simulators.lifecycle import holders
from decaf_model.changes.lifecycle import dependents
from decaf_model.node.lifecycle import CORE, DRM, MODESET, NEEDS, PEERMEM, UVM
from decaf_model.node.node import Node

FOLDER = f"{MOCK_ROOT}/sys/module"
LINES = f"{MOCK_ROOT}/proc/modules"
SIZES = {CORE: 14_393_344, MODESET: 1_744_896, UVM: 2_138_112, DRM: 139_264, PEERMEM: 16_384}
SOURCE_VERSION = "DECAF"  # Preflight tells these from a real driver's by this.


def file_of(module: str) -> str:
    return f"/lib/modules/{os.uname().release}/updates/dkms/{module.replace('_', '-')}.ko"


def information(node: Node, module: str) -> dict[str, str]:
    """What the file on the disk says."""
    return {
        "filename": file_of(module),
        "version": node.installed_version,
        "supported": "external",
        "license": "Dual BSD/GPL" if module == PEERMEM else "Dual MIT/GPL",
        "srcversion": SOURCE_VERSION,
        "depends": (NEEDS[module] or "").replace("_", "-"),
        "name": module,
        "vermagic": f"{os.uname().release} SMP preempt mod_unload modversions ",
    }


def loading(node: Node) -> str:
    """The kernel record."""
    return (
        f"NVRM: loading NVIDIA UNIX Open Kernel Module for {os.uname().machine}"
        f"  {node.driver_version}  Release Build  (decaf@localhost)"
    )


def lines(node: Node, opened: holders.Opened) -> str:
    text, counts = "", holders.use_counts(node, opened)
    for name in reversed(node.modules):
        used_by = "".join(f"{user}," for user in dependents(node, name)) or "-"
        text += f"{name} {SIZES[name]} {counts[name]} {used_by} Live 0x0000000000000000 (OE)\n"
    return text


class Modules(Simulator):
    name = "modules"
    owns = (FOLDER, LINES)

    def staged(self, now: Pass) -> Entries:
        entries: dict[str, Entry] = {}
        node, opened = now.node, self.context.desk.opened
        for name, count in holders.use_counts(node, opened).items():
            entries.update(
                attributes(
                    f"{FOLDER}/{name}",
                    version=now.driver_version,
                    srcversion=SOURCE_VERSION,
                    initstate="live",
                    coresize=SIZES[name],
                    initsize=0,
                    refcnt=count,
                    taint="OE",
                )
            )
            entries[f"{FOLDER}/{name}/holders"] = Folder()
            for user in dependents(node, name):
                entries[f"{FOLDER}/{name}/holders/{user}"] = Link(f"../../{user}")
        return {**entries, LINES: File(lines(node, opened).encode(), 0o444)} if entries else {}
