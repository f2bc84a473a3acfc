"""Find in /proc the containers, Slurm jobs and Nomad tasks that were given GPUs."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators import devices, mig_caps
from decaf_agent.simulators.allocations import ranks
from decaf_agent.simulators.allocations.ranks import UTILIZATION, GpuDevice, JobProcess, Role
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


class SearchResult(NamedTuple):
    allocations: list[Allocation]
    problems: list[str]


class Search:
    def __init__(self, root: HostRoot, node: Node, caps_major: int) -> None:
        self._root = root
        self._node = node
        self._caps_major = caps_major
        self._host_dev = os.stat(root.path("/dev") if root.is_live else "/dev").st_dev

    def run(self) -> SearchResult:
        """Return one process for each job on each GPU, and the problems."""
        jobs: dict[str, list[JobProcess]] = {}
        pids_in_jobs: set[int] = set()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # It has ended, or is another user's.
                variables = _variables(pid)
                job, gpu_devices = self._job_of(pid, variables)
                if job:
                    pids_in_jobs.add(int(pid))
                running = process_of(int(pid)) if gpu_devices else None
                # Until runc has started the container's program, the variables are its own.
                if running and not running.name.startswith("runc:"):
                    jobs.setdefault(job, []).append(JobProcess(running, variables, gpu_devices))
        if not jobs:
            return SearchResult([], [])
        tree = ProcessTree()
        declared = {job.running.pid for job in self._node.driver_state.jobs if not job.allocated}
        allocations: list[Allocation] = []
        problems: list[str] = []
        for processes in jobs.values():
            _add_descendants(processes, tree, pids_in_jobs)
            if declared.isdisjoint(process.running.pid for process in processes):
                allocations += _allocations(processes, tree, problems.append)
        allocations.sort(key=_oldest_first)
        return SearchResult(allocations, list(dict.fromkeys(problems)))

    def _job_of(self, pid: str, variables: Variables) -> tuple[str, list[GpuDevice]]:
        """Return the job that a process belongs to, and the devices that it was given."""
        config = variables.get("MOCK_NVML_CONFIG", "")
        if not self._root.is_live and not self._root.holds(DRIVER_ROOT, config):
            return "", []  # A node in a folder has only the processes that are pointed at it.
        job = variables.get("NOMAD_ALLOC_ID")
        if job:
            named = variables.get("NVIDIA_VISIBLE_DEVICES", "")
            return f"nomad {job} {variables.get('NOMAD_TASK_NAME')}", self._named(named)
        if variables.get("SLURM_SCRIPT_CONTEXT") in SLURMD_SCRIPTS:
            return "", []
        job = variables.get("SLURM_JOB_ID")
        if job:
            # Only these count from the node's first GPU, but they cannot name a MIG device.
            named = variables.get("SLURM_STEP_GPUS") or variables.get("SLURM_JOB_GPUS", "")
            visible = variables.get("CUDA_VISIBLE_DEVICES", "")
            return f"slurm {job}", self._named(visible if named and "MIG-" in visible else named)
        if os.stat(f"/proc/{pid}/root/dev").st_dev == self._host_dev:
            return "", []
        # A privileged container has every device file, but only a GPU brings the library with it.
        if b"/libnvidia-ml.so" not in files.read_bytes(f"/proc/{pid}/mountinfo"):
            return "", []
        container = os.readlink(f"/proc/{pid}/ns/mnt")
        return container, [
            gpu_device for gpu_device in self._gpu_devices if _has_files_of(pid, gpu_device)
        ]

    def _named(self, text: str) -> list[GpuDevice]:
        names = set(text.split(","))
        return [gpu_device for gpu_device in self._gpu_devices if gpu_device.names & names]

    @functools.cached_property
    def _gpu_devices(self) -> list[GpuDevice]:
        gpu_devices = []
        for gpu in map(self._node.overridden, self._node.profile.indexes):
            mig_devices = self._node.mig_devices(gpu)
            needs = dict(mig_caps.cdi_devices(self._node, gpu, self._caps_major))
            for mig_device in mig_devices:
                ids = mig_device.gpu_instance_id, mig_device.compute_instance_id
                gpu_devices.append(
                    GpuDevice(gpu.index, ids, frozenset({mig_device.uuid}), needs[mig_device.uuid])
                )
            if not mig_devices:
                names = frozenset({gpu.uuid, str(gpu.index)})
                gpu_devices.append(
                    GpuDevice(gpu.index, (), names, devices.gpu_device(gpu.minor_number))
                )
        return gpu_devices


def _oldest_first(allocation: Allocation) -> tuple[int, int, int]:
    return allocation.running.started, allocation.running.pid, allocation.gpu


def _variables(pid: str) -> Variables:
    variables = {}
    for assignment in os.fsdecode(files.read_bytes(f"/proc/{pid}/environ")).split("\0"):
        name, _, value = assignment.partition("=")
        variables[name] = value
    return variables


def _has_files_of(pid: str, gpu_device: GpuDevice) -> bool:
    try:
        return all(
            os.lstat(f"/proc/{pid}/root{path}").st_rdev == os.makedev(device.major, device.minor)
            for path, device in gpu_device.files.items()
        )
    except FileNotFoundError:
        return False


def _add_descendants(
    processes: list[JobProcess], tree: ProcessTree, pids_in_jobs: set[int]
) -> None:
    """Add those that show no job's variables, as after `env -i` or a change of their title."""
    waiting = list(processes)
    while waiting:
        parent = waiting.pop()
        for child in tree.children(parent.running):
            if child.pid not in pids_in_jobs:
                processes.append(parent._replace(running=child))
                waiting.append(processes[-1])


def _allocations(
    processes: list[JobProcess], tree: ProcessTree, warn: Warn
) -> Iterator[Allocation]:
    for gpu_device, user in ranks.users_of_devices(processes, tree):
        if user.process.is_hidden:
            continue
        running = user.process.running
        utilization = _number(user.process, UTILIZATION, 100, warn)
        yield Allocation(
            running,
            _name(running),
            gpu_device.gpu,
            gpu_device.instance,
            USUAL_UTILIZATION if utilization is None else utilization,
            _number(user.process, MEMORY, 2**32 - 1, warn),
            is_launcher=user.role == Role.LAUNCHER,
        )


def _number(process: JobProcess, name: str, maximum: int, warn: Warn) -> int | None:
    """Return a variable's number. A bad one only warns, lest the job outlive its GPU's faults."""
    text = process.variables.get(name)
    if not text:
        return None
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > maximum:
        pid = process.running.pid
        warn(f"pid {pid} has the default load: {name} is {quote(text)}, not 0 to {maximum}")
        return None
    return int(text)


def _name(running: Running) -> str:
    return re.sub(rb"[^ -~]", b"?", ranks.first_word(running))[-255:].decode()
