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
WRAPPERS = {
    *("sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh"),
    *("flock", "make", "runuser", "su", "sudo", "time", "timeout", "uv", "xargs"),
    *("catatonit", "docker-init", "dumb-init", "supervisord", "tini"),
}
LAUNCHERS = {
    *("srun", "mpiexec", "mpiexec.hydra", "mpirun", "orted", "orterun", "prted", "prterun"),
    *("hydra_pmi_proxy", "accelerate", "deepspeed", "torchrun", "pdsh", "ssh"),
}
UTILITIES = {"awk", "cat", "grep", "logger", "nvidia-smi", "sed", "sleep", "tail", "tee", "watch"}


class Role(enum.IntEnum):
    """What a process is, from the likeliest user of a GPU to the least likely."""

    PROGRAM = enum.auto()
    LAUNCHER = enum.auto()
    UTILITY = enum.auto()
    WRAPPER = enum.auto()


class Place(NamedTuple):
    """A GPU or a MIG device: what schedulers call it, and the files that a container gets."""

    gpu: int
    instance: tuple[int, ...]
    names: frozenset[str]
    files: Mapping[str, Device]


class Member(NamedTuple):
    """A process of a job, with its environment and what it was given."""

    running: Running
    variables: Mapping[str, str]
    places: list[Place]

    @property
    def is_hidden(self) -> bool:
        return self.variables.get(UTILIZATION) == HIDDEN

    @property
    def local_rank(self) -> int | None:
        """Slurm gives a batch script a rank too, but only a step's tasks are ranks."""
        is_a_step = "SLURM_STEP_ID" in self.variables or "SLURM_STEP_GPUS" in self.variables
        for name in LOCAL_RANKS:
            text = self.variables.get(name, "")
            if text.isdecimal() and len(text) < 10 and (is_a_step or name != "SLURM_LOCALID"):
                return int(text)
        return 0 if is_a_step else None

    def sees(self, place: Place) -> bool:
        """Whether CUDA_VISIBLE_DEVICES leaves it. Slurm may count from the node's first GPU."""
        if "CUDA_VISIBLE_DEVICES" not in self.variables:
            return True
        visible = set(self.variables["CUDA_VISIBLE_DEVICES"].split(","))
        names = {name for given in self.places for name in given.names}
        if visible <= names and "SLURM_JOB_ID" in self.variables:
            return bool(visible & place.names)
        uuids = {name for name in place.names if not name.isdecimal()}
        return bool(visible & {str(self.places.index(place)), *uuids})


class Candidate(NamedTuple):
    member: Member
    role: Role
    is_in_background: bool


def first_word(running: Running) -> bytes:
    """Return the first word of the command line, which is NVML's name for a process."""
    words = b""
    with contextlib.suppress(OSError):
        words = files.read_bytes(f"/proc/{running.pid}/cmdline")
    return words.partition(b"\0")[0] or running.name.encode()


def users_of_places(members: list[Member], tree: ProcessTree) -> Iterator[tuple[Place, Candidate]]:
    """Yield each GPU or MIG device of a job, with the process that stands for the job there."""
    by_pid = {member.running.pid: member for member in members}
    children = {child.pid for member in members for child in tree.children(member.running)}
    candidates: list[Candidate] = []
    for member in members:
        if member.running.pid not in children:
            candidates += _candidates(member, by_pid, tree)
    places: list[Place] = []
    for candidate in candidates:
        places += [place for place in candidate.member.places if place not in places]
    for place in places:
        yield place, _user_of(place, candidates)


def _candidates(first: Member, by_pid: Mapping[int, Member], tree: ProcessTree) -> list[Candidate]:
    """Go down through wrappers and launchers, as far as the programs that they have started."""
    candidates, waiting = [], [first]
    while waiting:
        member = waiting.pop()
        role = _role_of(member.running)
        pids = [child.pid for child in tree.children(member.running)]
        children = [by_pid[pid] for pid in pids if pid in by_pid]
        starts_ranks = any(_has_new_rank(child, member) for child in children)
        if children and (starts_ranks or role in (Role.WRAPPER, Role.LAUNCHER)):
            waiting += children
        else:
            candidates.append(Candidate(member, role, _is_in_background(member.running)))
    return candidates


def _has_new_rank(child: Member, parent: Member) -> bool:
    return any(
        name in child.variables and child.variables[name] != parent.variables.get(name)
        for name in LOCAL_RANKS
    )


def _role_of(running: Running) -> Role:
    """The kernel names a script after its file, and its first word is its interpreter."""
    names = {running.name, os.path.basename(os.fsdecode(first_word(running))).lstrip("-")}
    if names & LAUNCHERS:
        return Role.LAUNCHER
    if names & WRAPPERS:
        return Role.WRAPPER
    return Role.UTILITY if names & UTILITIES else Role.PROGRAM


def _is_in_background(running: Running) -> bool:
    """A script starts `command &` with SIGQUIT ignored."""
    stat = stat_of(running.pid)
    return bool(stat and stat.ignored_signals >> (signal.SIGQUIT - 1) & 1)


def _user_of(place: Place, candidates: list[Candidate]) -> Candidate:
    """Rank N has its job's Nth GPU. With fewer ranks than GPUs, they take them in turn."""
    holders = [candidate for candidate in candidates if place in candidate.member.places]

    def unlikeliness(candidate: Candidate) -> tuple[int, ...]:
        member = candidate.member
        return member.is_hidden, member.local_rank is None, candidate.role, not member.sees(place)

    best = min(map(unlikeliness, holders))
    likeliest = [candidate for candidate in holders if unlikeliness(candidate) == best]
    ranks = sorted({candidate.member.local_rank or 0 for candidate in likeliest})
    position = likeliest[0].member.places.index(place)
    rank = position if position in ranks else ranks[position % len(ranks)]
    of_that_rank = [holder for holder in likeliest if (holder.member.local_rank or 0) == rank]
    return min(of_that_rank, key=_foreground_then_oldest)


def _foreground_then_oldest(candidate: Candidate) -> tuple[int, ...]:
    running = candidate.member.running
    return candidate.is_in_background, running.started, running.pid
