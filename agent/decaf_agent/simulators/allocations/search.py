"""Find in /proc the containers, Slurm jobs and Nomad tasks that were given GPUs."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators import devices, mig_caps
from decaf_agent.simulators.allocations import ranks
from decaf_agent.simulators.allocations.ranks import UTILIZATION, Member, Place, Role
from decaf_model.base import files
from decaf_model.base.errors import Warn, quote
from decaf_model.base.procfs import ProcessTree, process_of
from decaf_model.base.running import Running
from decaf_model.changes.allocations import Allocation
from decaf_model.node.node import Node
from decaf_model.store import DRIVER_ROOT

MEMORY = "DECAF_GPU_MEMORY_MIB"
USUAL_UTILIZATION = 90
SLURMD_SCRIPTS = ("prolog_slurmd", "epilog_slurmd")  # They get a job's variables, but not its GPUs.
Variables = Mapping[str, str]


class Search:
    def __init__(self, root: HostRoot, node: Node, caps_major: int) -> None:
        self._root, self._node, self._caps_major = root, node, caps_major
        self._host_dev = os.stat(root.path("/dev") if root.is_live else "/dev").st_dev

    def run(self) -> tuple[list[Allocation], list[str]]:
        """Return one process for each job on each GPU, and the problems."""
        jobs: dict[str, list[Member]] = {}
        placed: set[int] = set()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # It has ended, or is another user's.
                variables = _variables(pid)
                job, places = self._given(pid, variables)
                if job:
                    placed.add(int(pid))
                running = process_of(int(pid)) if places else None
                # Until runc has started the container's program, the variables are its own.
                if running and not running.name.startswith("runc:"):
                    jobs.setdefault(job, []).append(Member(running, variables, places))
        if not jobs:
            return [], []
        tree = ProcessTree()
        declared = {job.running.pid for job in self._node.driver_state.jobs if not job.allocated}
        allocations, problems = list[Allocation](), list[str]()
        for members in jobs.values():
            _add_descendants(members, tree, placed)
            if declared.isdisjoint(member.running.pid for member in members):
                allocations += _allocations(members, tree, problems.append)
        allocations.sort(key=lambda x: (x.running.started, x.running.pid, x.gpu))
        return allocations, [*dict.fromkeys(problems)]

    def _given(self, pid: str, variables: Variables) -> tuple[str, list[Place]]:
        """The job that a process belongs to, and what it has."""
        config = variables.get("MOCK_NVML_CONFIG", "")
        if not self._root.is_live and not self._root.holds(DRIVER_ROOT, config):
            return "", []  # A node in a folder has only the processes that are pointed at it.
        if job := variables.get("NOMAD_ALLOC_ID"):
            named = variables.get("NVIDIA_VISIBLE_DEVICES", "")
            return f"nomad {job} {variables.get('NOMAD_TASK_NAME')}", self._named(named)
        if variables.get("SLURM_SCRIPT_CONTEXT") in SLURMD_SCRIPTS:
            return "", []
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


def _add_descendants(members: list[Member], tree: ProcessTree, placed: set[int]) -> None:
    """Add those that show no job's variables, as after `env -i` or a change of their title."""
    waiting = list(members)
    while waiting:
        parent = waiting.pop()
        for child in tree.children(parent.running):
            if child.pid not in placed:
                members.append(parent._replace(running=child))
                waiting.append(members[-1])


def _allocations(members: list[Member], tree: ProcessTree, warn: Warn) -> Iterator[Allocation]:
    for place, user in ranks.users_of_places(members, tree):
        if user.member.is_hidden:
            continue
        running = user.member.running
        utilization = _number(user.member, UTILIZATION, 100, warn)
        yield Allocation(
            running,
            _name(running),
            place.gpu,
            place.instance,
            USUAL_UTILIZATION if utilization is None else utilization,
            _number(user.member, MEMORY, 2**32 - 1, warn),
            is_launcher=user.role == Role.LAUNCHER,
        )


def _number(member: Member, name: str, most: int, warn: Warn) -> int | None:
    """A job with a bad value is still shown, as it would otherwise outlive its GPU's faults."""
    if not (text := member.variables.get(name)):
        return None
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > most:
        pid = member.running.pid
        warn(f"pid {pid} has the default load: {name} is {quote(text)}, not 0 to {most}")
        return None
    return int(text)


def _name(running: Running) -> str:
    return re.sub(rb"[^ -~]", b"?", ranks.first_word(running))[-255:].decode()
