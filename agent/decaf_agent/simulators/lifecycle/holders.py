"""Who holds the driver: processes with its files open, and what the node itself says."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping

from decaf_agent.core.hostroot import HostRoot
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import CORE, DRM, UVM
from decaf_model.node.node import Node
from decaf_model.store import DRIVER_ROOT

Opened = Mapping[int, list[str]]
CONTROL, OF_UVM = "nvidiactl", "nvidia-uvm"


def scan(root: HostRoot, node: Node) -> dict[int, list[str]]:
    """By pid, the names in /dev that it has open. An NVML client's locks stand for those."""
    state = f"{DRIVER_ROOT}/config/state.bin"
    devices = f"{root.folder}/dev/nvidia", f"{root.path(DRIVER_ROOT)}/dev/nvidia"
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        links = dict(_links(pid))
        names = [os.path.basename(x) for x in links.values() if x.startswith(devices)]
        locks = (n for n, target in links.items() if target == root.folder + state)
        if names := names or [name for n in locks for name in _locked(node, pid, n)]:
            found[int(pid)] = names
    return found


def _links(pid: str) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError):  # It has ended, or is another user's.
        for number in os.listdir(folder := f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                yield number, os.readlink(f"{folder}/{number}").removesuffix(" (deleted)")


def _locked(node: Node, pid: str, descriptor: str) -> Iterator[str]:
    """native/nvml/core/hold.c says what each byte stands for."""
    names = [CONTROL, *(f"nvidia{gpu.minor_number}" for gpu in node.profile.gpus)]
    with contextlib.suppress(OSError), open(f"/proc/{pid}/fdinfo/{descriptor}") as file:
        for first, last in re.findall(r"(?m)^lock:.*OFDLCK.* (\d+) (\d+)$", file.read()):
            yield from names[int(first) : int(last) + 1]


def _held(node: Node, opened: Opened) -> Iterator[tuple[int, str]]:
    """Each reference: a pid, or 0 for persistence mode, and a name.

    A service's files follow the node a moment later, so the node speaks for it.
    """
    services = {running.pid for running in node.driver_state.services.values()}
    for pid in services:
        yield pid, CONTROL
    for pid, names in opened.items():
        yield from ((pid, name) for name in names if pid not in services)
    for index in node.profile.indexes:
        gpu = node.overridden(index)
        name = f"nvidia{gpu.minor_number}"
        if lifecycle.is_persistent(node, index):
            yield 0, name
        for process in gpu.processes:
            needs = {name, CONTROL, *[OF_UVM] * process.is_compute}
            yield from ((process.pid, x) for x in needs.difference(opened.get(process.pid, ())))


def use_counts(node: Node, opened: Opened) -> dict[str, int]:
    counts = {module: len(lifecycle.dependents(node, module)) for module in node.modules}
    for _, name in _held(node, opened):
        if (module := UVM if name.startswith(OF_UVM) else CORE) in counts:
            counts[module] += 1
    return counts


def of_gpu(node: Node, opened: Opened, index: int, asker: int = -1) -> str | None:
    """What holds it, in words."""
    name = f"nvidia{node.profile.gpus[index].minor_number}"
    pids = sorted({pid for pid, held in _held(node, opened) if held == name and pid != asker})
    words = [f"pid {pid}" if pid else "persistence mode" for pid in pids[:5]]
    return ", ".join([*words, *[DRM] * (DRM in node.modules)]) or None
