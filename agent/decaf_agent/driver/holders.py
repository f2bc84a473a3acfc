"""Who holds the driver: processes with its files open, and what the node itself says."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from decaf_agent.core.context import AgentContext
from decaf_agent.core.hostroot import HostRoot
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import CORE, DRM, UVM
from decaf_model.node.node import Node
from decaf_model.store import DRIVER_ROOT

OpenFiles = Mapping[int, list[str]]
CONTROL_DEVICE = "nvidiactl"
UVM_DEVICE = "nvidia-uvm"
PERSISTENCE_MODE = 0  # It stands in the place of a pid.
MAX_NAMED = 5

_scanning = threading.Lock()


class Reference(NamedTuple):
    pid: int
    device: str


def rescan(agent: AgentContext) -> bool:
    """Bring `agent.open_files` up to date, and return whether it has changed."""
    if not agent.node:
        return False
    with _scanning:
        before = agent.open_files
        agent.open_files = scan(agent.root, agent.node)
        return agent.open_files != before


def scan(root: HostRoot, node: Node) -> dict[int, list[str]]:
    """Return by pid the names in /dev that it has open. An NVML client's locks stand for those."""
    state_file = f"{root.folder}{DRIVER_ROOT}/config/state.bin"
    prefixes = (f"{root.folder}/dev/nvidia", f"{root.path(DRIVER_ROOT)}/dev/nvidia")
    open_files = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        opened = []
        locked = []
        for descriptor, path in _descriptors(pid):
            if path.startswith(prefixes):
                opened.append(os.path.basename(path))
            elif path == state_file:
                locked += _locked_devices(node, pid, descriptor)
        if opened or locked:
            open_files[int(pid)] = opened or locked
    return open_files


def _descriptors(pid: str) -> Iterator[tuple[str, str]]:
    """Yield each descriptor of a process, with the path that it has open."""
    folder = f"/proc/{pid}/fd"
    with contextlib.suppress(OSError):  # It has ended, or is another user's.
        for descriptor in os.listdir(folder):
            with contextlib.suppress(FileNotFoundError):
                yield descriptor, os.readlink(f"{folder}/{descriptor}").removesuffix(" (deleted)")


def _locked_devices(node: Node, pid: str, descriptor: str) -> list[str]:
    """Return the devices that a client's locks stand for, as native/nvml/core/hold.c has it."""
    by_byte = [CONTROL_DEVICE] + [f"nvidia{gpu.minor_number}" for gpu in node.profile.gpus]
    devices = []
    with contextlib.suppress(OSError), open(f"/proc/{pid}/fdinfo/{descriptor}") as file:
        for first, last in re.findall(r"(?m)^lock:.*OFDLCK.* (\d+) (\d+)$", file.read()):
            devices += by_byte[int(first) : int(last) + 1]
    return devices


def _references(node: Node, open_files: OpenFiles) -> Iterator[Reference]:
    """Yield each reference to the driver.

    A service's files follow the node a moment later, so the node speaks for it.
    """
    service_pids = {process.pid for process in node.driver_state.services.values()}
    for pid in service_pids:
        yield Reference(pid, CONTROL_DEVICE)
    for pid, devices in open_files.items():
        if pid not in service_pids:
            for device in devices:
                yield Reference(pid, device)
    for index in node.profile.indexes:
        gpu = node.overridden(index)
        gpu_device = f"nvidia{gpu.minor_number}"
        if lifecycle.is_persistent(node, index):
            yield Reference(PERSISTENCE_MODE, gpu_device)
        for process in gpu.processes:
            needed = {gpu_device, CONTROL_DEVICE}
            if process.is_compute:
                needed.add(UVM_DEVICE)
            for device in needed.difference(open_files.get(process.pid, ())):
                yield Reference(process.pid, device)


def use_counts(node: Node, open_files: OpenFiles) -> dict[str, int]:
    """Return the use count of each loaded module."""
    counts = {module: len(lifecycle.dependents(node, module)) for module in node.modules}
    for reference in _references(node, open_files):
        module = UVM if reference.device.startswith(UVM_DEVICE) else CORE
        if module in counts:
            counts[module] += 1
    return counts


def of_gpu(node: Node, open_files: OpenFiles, index: int, except_pid: int = -1) -> str | None:
    """Return in words what holds a GPU, if anything does."""
    gpu_device = f"nvidia{node.profile.gpus[index].minor_number}"
    pids = {pid for pid, device in _references(node, open_files) if device == gpu_device}
    pids.discard(except_pid)
    names = []
    for pid in sorted(pids)[:MAX_NAMED]:
        names.append("persistence mode" if pid == PERSISTENCE_MODE else f"pid {pid}")
    if DRM in node.modules:
        names.append(DRM)
    return ", ".join(names) or None
