"""Find in /proc the containers, Slurm jobs and Nomad tasks that were given GPUs."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.core.staging import Device
from decaf_agent.simulators import devices, mig_caps
from decaf_model.base import files
from decaf_model.base.errors import quote
from decaf_model.base.running import Running
from decaf_model.changes.allocations import Allocation
from decaf_model.node.node import Node
from decaf_model.store import DRIVER_ROOT

UTILIZATION, MEMORY = "DECAF_GPU_UTILIZATION", "DECAF_GPU_MEMORY_MIB"
USUAL_UTILIZATION = 90
Variables = Mapping[str, str]


class Place(NamedTuple):
    """A GPU or a MIG device: what schedulers call it, and the files that a container gets."""

    gpu: int
    instance: tuple[int, ...]
    names: frozenset[str]
    files: Mapping[str, Device]


class Search:
    def __init__(self, root: HostRoot, node: Node, caps_major: int) -> None:
        self._root, self._node, self._caps_major = root, node, caps_major
        self._host_dev = os.stat(root.path("/dev") if root.is_live else "/dev").st_dev

    def run(self) -> tuple[list[Allocation], list[str]]:
        """The oldest process of each job stands for it on each GPU. Then come the problems."""
        members: dict[str, list[tuple[Running, Variables, list[Place]]]] = {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # It has ended, or is another user's.
                variables = _variables(pid)
                job, places = self._given(pid, variables)
                running = Running.of(int(pid)) if places else None
                # Until runc has started the container's program, the variables are its own.
                if running and not running.name.startswith("runc:"):
                    members.setdefault(job, []).append((running, variables, places))
        declared = {job.running.pid for job in self._node.life.jobs if not job.allocated}
        found, problems = list[Allocation](), list[str]()
        for each in members.values():
            if declared.isdisjoint(running.pid for running, _, _ in each):
                try:
                    found += _allocations(each)
                except ValueError as error:
                    problems.append(str(error))
        return sorted(found, key=lambda x: (x.running.started, x.running.pid, x.gpu)), problems

    def _given(self, pid: str, variables: Variables) -> tuple[str, list[Place]]:
        """The job that a process belongs to, and what it has."""
        config = variables.get("MOCK_NVML_CONFIG", "")
        if not self._root.is_live and not self._root.holds(DRIVER_ROOT, config):
            return "", []  # A node in a folder has only the processes that are pointed at it.
        if job := variables.get("NOMAD_ALLOC_ID"):
            named = variables.get("NVIDIA_VISIBLE_DEVICES", "")
            return f"nomad {job} {variables.get('NOMAD_TASK_NAME')}", self._named(named)
        if job := variables.get("SLURM_JOB_ID"):
            # Only these count from the node's first GPU, but they cannot name a MIG device.
            named = variables.get("SLURM_STEP_GPUS") or variables.get("SLURM_JOB_GPUS", "")
            visible = variables.get("CUDA_VISIBLE_DEVICES", "")
            return f"slurm {job}", self._named(visible if named and "MIG-" in visible else named)
        if os.stat(f"/proc/{pid}/root/dev").st_dev == self._host_dev:
            return "", []
        # A privileged container has every device file, but only a GPU brings the library with it.
        if b"/libnvidia-ml.so" not in files.read_bytes(f"/proc/{pid}/mountinfo"):
            return "", []
        return os.readlink(f"/proc/{pid}/ns/mnt"), [x for x in self._places if _has(pid, x)]

    def _named(self, text: str) -> list[Place]:
        names = set(text.split(","))
        return [place for place in self._places if place.names & names]

    @functools.cached_property
    def _places(self) -> list[Place]:
        places = []
        for gpu in map(self._node.overridden, self._node.profile.indexes):
            parts = self._node.mig_devices(gpu)
            needs = dict(mig_caps.cdi_devices(self._node, gpu, self._caps_major))
            for part in parts:
                ids = part.gpu_instance_id, part.compute_instance_id
                places.append(Place(gpu.index, ids, frozenset({part.uuid}), needs[part.uuid]))
            if not parts:
                names = frozenset({gpu.uuid, str(gpu.index)})
                places.append(Place(gpu.index, (), names, devices.gpu_device(gpu.minor_number)))
        return places


def _variables(pid: str) -> Variables:
    pairs = os.fsdecode(files.read_bytes(f"/proc/{pid}/environ")).split("\0")
    return dict(pair.partition("=")[::2] for pair in pairs)


def _has(pid: str, place: Place) -> bool:
    try:
        return all(
            os.lstat(f"/proc/{pid}/root{path}").st_rdev == os.makedev(device.major, device.minor)
            for path, device in place.files.items()
        )
    except FileNotFoundError:
        return False


def _allocations(members: list[tuple[Running, Variables, list[Place]]]) -> Iterator[Allocation]:
    seen: set[object] = set()
    for running, variables, places in sorted(members, key=lambda x: (x[0].started, x[0].pid)):
        new = [place for place in places if place[:2] not in seen]
        seen.update(place[:2] for place in new)
        if new and variables.get(UTILIZATION) != "none":
            busy = _number(running, variables, UTILIZATION, 100)
            load = USUAL_UTILIZATION if busy is None else busy
            memory, name = _number(running, variables, MEMORY, 2**32 - 1), _name(running)
            yield from (Allocation(running, name, x.gpu, x.instance, load, memory) for x in new)


def _number(running: Running, variables: Variables, name: str, most: int) -> int | None:
    if not (text := variables.get(name)):
        return None
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > most:
        raise ValueError(
            f"pid {running.pid} is not shown: {name} is {quote(text)}, not 0 to {most}"
        )
    return int(text)


def _name(running: Running) -> str:
    """As NVML gives it: the first word of the command line."""
    words = b""
    with contextlib.suppress(OSError):
        words = files.read_bytes(f"/proc/{running.pid}/cmdline")
    word = words.partition(b"\0")[0] or running.name.encode()
    return re.sub(rb"[^ -~]", b"?", word)[-255:].decode()
