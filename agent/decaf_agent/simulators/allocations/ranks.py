"""Choose, among a job's processes, the one that would have a GPU's CUDA context.

On real hardware a fault ends that process alone. The script or launcher that has started it
lives on, sees it fail, and may retry or requeue.
"""

from __future__ import annotations

import contextlib
import enum
import os
import signal
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from decaf_agent.core.staging import Device
from decaf_model.base import files
from decaf_model.base.procfs import ProcessTree, stat_of
from decaf_model.base.running import Running

UTILIZATION, HIDDEN = "DECAF_GPU_UTILIZATION", "none"
# The innermost launcher's comes first: torchrun, Open MPI, MPICH and Intel MPI, srun.
LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
SHELLS = {"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh"}
PREFIX_COMMANDS = {"flock", "make", "runuser", "su", "sudo", "time", "timeout", "uv", "xargs"}
INITS = {"catatonit", "docker-init", "dumb-init", "supervisord", "tini"}
WRAPPERS = SHELLS | PREFIX_COMMANDS | INITS
MPI_LAUNCHERS = {
    "mpiexec",
    "mpiexec.hydra",
    "mpirun",
    "orted",
    "orterun",
    "prted",
    "prterun",
    "hydra_pmi_proxy",
}
LAUNCHERS = MPI_LAUNCHERS | {"srun", "accelerate", "deepspeed", "torchrun", "pdsh", "ssh"}
UTILITIES = {"awk", "cat", "grep", "logger", "nvidia-smi", "sed", "sleep", "tail", "tee", "watch"}


class Role(enum.IntEnum):
    """What a process is, from the likeliest user of a GPU to the least likely."""

    PROGRAM = enum.auto()
    LAUNCHER = enum.auto()
    UTILITY = enum.auto()
    WRAPPER = enum.auto()


class GpuDevice(NamedTuple):
    """A GPU or a MIG device: what schedulers call it, and the files that a container gets."""

    gpu: int
    instance: tuple[int, ...]
    names: frozenset[str]
    files: Mapping[str, Device]


class JobProcess(NamedTuple):
    """A process of a job, with its environment and what it was given."""

    running: Running
    variables: Mapping[str, str]
    devices: list[GpuDevice]

    @property
    def is_hidden(self) -> bool:
        return self.variables.get(UTILIZATION) == HIDDEN

    @property
    def local_rank(self) -> int | None:
        """Return its rank on this node, if it is a step's task. A batch script's does not count."""
        is_a_step = "SLURM_STEP_ID" in self.variables or "SLURM_STEP_GPUS" in self.variables
        for name in LOCAL_RANKS:
            text = self.variables.get(name, "")
            if text.isdecimal() and len(text) < 10 and (is_a_step or name != "SLURM_LOCALID"):
                return int(text)
        return 0 if is_a_step else None

    def sees(self, device: GpuDevice) -> bool:
        """Return whether CUDA_VISIBLE_DEVICES has it. Slurm may count from the node's first GPU."""
        if "CUDA_VISIBLE_DEVICES" not in self.variables:
            return True
        visible = set(self.variables["CUDA_VISIBLE_DEVICES"].split(","))
        names: set[str] = set()
        for job_device in self.devices:
            names |= job_device.names
        if visible <= names and "SLURM_JOB_ID" in self.variables:
            return bool(visible & device.names)
        uuids = {name for name in device.names if not name.isdecimal()}
        return bool(visible & {str(self.devices.index(device)), *uuids})


class Candidate(NamedTuple):
    process: JobProcess
    role: Role
    is_in_background: bool


def first_word(running: Running) -> bytes:
    """Return the first word of the command line, which is NVML's name for a process."""
    words = b""
    with contextlib.suppress(OSError):
        words = files.read_bytes(f"/proc/{running.pid}/cmdline")
    return words.partition(b"\0")[0] or running.name.encode()


def users_of_devices(
    processes: list[JobProcess], tree: ProcessTree
) -> Iterator[tuple[GpuDevice, Candidate]]:
    """Yield each GPU or MIG device of a job, with the process that stands for the job there."""
    by_pid = {process.running.pid: process for process in processes}
    children: set[int] = set()
    for process in processes:
        children.update(child.pid for child in tree.children(process.running))
    candidates: list[Candidate] = []
    for process in processes:
        if process.running.pid not in children:
            candidates += _candidates(process, by_pid, tree)
    devices: list[GpuDevice] = []
    for candidate in candidates:
        devices += [device for device in candidate.process.devices if device not in devices]
    for device in devices:
        yield device, _user_of(device, candidates)


def _candidates(
    first: JobProcess, by_pid: Mapping[int, JobProcess], tree: ProcessTree
) -> list[Candidate]:
    """Go down through wrappers and launchers, as far as the programs that they have started."""
    candidates, waiting = [], [first]
    while waiting:
        process = waiting.pop()
        role = _role_of(process.running)
        pids = [child.pid for child in tree.children(process.running)]
        children = [by_pid[pid] for pid in pids if pid in by_pid]
        starts_ranks = any(_has_new_rank(child, process) for child in children)
        if children and (starts_ranks or role in (Role.WRAPPER, Role.LAUNCHER)):
            waiting += children
        else:
            candidates.append(Candidate(process, role, _is_in_background(process.running)))
    return candidates


def _has_new_rank(child: JobProcess, parent: JobProcess) -> bool:
    return any(
        name in child.variables and child.variables[name] != parent.variables.get(name)
        for name in LOCAL_RANKS
    )


def _role_of(running: Running) -> Role:
    """Return its role, by its name and by its first word, a script's interpreter."""
    names = {running.name, os.path.basename(os.fsdecode(first_word(running))).lstrip("-")}
    if names & LAUNCHERS:
        return Role.LAUNCHER
    if names & WRAPPERS:
        return Role.WRAPPER
    return Role.UTILITY if names & UTILITIES else Role.PROGRAM


def _is_in_background(running: Running) -> bool:
    """Return whether SIGQUIT is ignored, as it is for a script's `command &`."""
    stat = stat_of(running.pid)
    return bool(stat and stat.ignored_signals >> (signal.SIGQUIT - 1) & 1)


def _user_of(device: GpuDevice, candidates: list[Candidate]) -> Candidate:
    """Return a device's user. Rank N has the Nth GPU, and fewer ranks take the GPUs in turn."""
    holders = [candidate for candidate in candidates if device in candidate.process.devices]

    def unlikeliness(candidate: Candidate) -> tuple[int, ...]:
        process = candidate.process
        return (
            process.is_hidden,
            process.local_rank is None,
            candidate.role,
            not process.sees(device),
        )

    best = min(map(unlikeliness, holders))
    likeliest = [candidate for candidate in holders if unlikeliness(candidate) == best]
    ranks = sorted({candidate.process.local_rank or 0 for candidate in likeliest})
    position = likeliest[0].process.devices.index(device)
    rank = position if position in ranks else ranks[position % len(ranks)]
    of_that_rank = [holder for holder in likeliest if (holder.process.local_rank or 0) == rank]
    return min(of_that_rank, key=_foreground_then_oldest)


def _foreground_then_oldest(candidate: Candidate) -> tuple[int, ...]:
    running = candidate.process.running
    return candidate.is_in_background, running.started, running.pid
