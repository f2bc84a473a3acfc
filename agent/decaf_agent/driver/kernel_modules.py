"""NVIDIA's kernel modules: what is known of each, and loading one."""

from __future__ import annotations

import os

from decaf_agent.core.hostroot import PRISTINE_ROOT, HostRoot
from decaf_agent.core.requests import Request
from decaf_agent.driver import holders
from decaf_model.base import files
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import CORE, DRM, MODESET, PEERMEM, UVM
from decaf_model.node.node import Node
from decaf_model.store import read_clock

MODULE_LIST = "/proc/modules"
SIZES = {CORE: 14_393_344, MODESET: 1_744_896, UVM: 2_138_112, DRM: 139_264, PEERMEM: 16_384}
SOURCE_VERSION = "DECAF"  # Preflight tells these from a real driver's by this.


def file_of(module: str) -> str:
    return f"/lib/modules/{os.uname().release}/updates/dkms/{module.replace('_', '-')}.ko"


def loading_record(node: Node) -> str:
    """Return what the driver writes to the kernel log as it is loaded."""
    return (
        f"NVRM: loading NVIDIA UNIX Open Kernel Module for {os.uname().machine}"
        f"  {node.driver_version}  Release Build  (decaf@localhost)"
    )


def simulated_lines(node: Node, open_files: holders.OpenFiles) -> str:
    """Return the lines of /proc/modules for the node's modules."""
    counts = holders.use_counts(node, open_files)
    text = ""
    for name in reversed(node.modules):
        used_by = "".join(f"{user}," for user in lifecycle.dependents(node, name)) or "-"
        text += f"{name} {SIZES[name]} {counts[name]} {used_by} Live 0x0000000000000000 (OE)\n"
    return text


def host_lines(root: HostRoot) -> str:
    """Return the lines of the kernel's own /proc/modules, if that is covered."""
    return os.fsdecode(files.read_optional(root.path(PRISTINE_ROOT + MODULE_LIST)) or b"")


def load(request: Request, node: Node, module: str) -> Node:
    """Load one module, whose dependencies are loaded. A fault may keep it out even so."""
    now = read_clock()
    cause = None
    if node.symptoms.no_driver and module not in lifecycle.load(node, module, now).modules:
        cause = "no such device"
    node = request.journal(node, "module-load", target=module, refused=cause)
    node = lifecycle.load(node, module, now)
    if module == CORE and not cause:
        request.kernel_records.append(loading_record(node))
    return node


def load_on_demand(request: Request, node: Node) -> Node:
    """Load the driver for any user's client, as nvidia-modprobe does, unless a fault stops that."""
    if node.modules or node.symptoms.no_driver or not request.is_on_host:
        return node
    return load(request, node, CORE)
