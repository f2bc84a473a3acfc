"""A GPU's health, from all that bears on it. Whatever reports health reads it here."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from decaf_model.base.kinds import I64, U32
from decaf_model.base.tree import Tree
from decaf_model.node.fault import (
    LADDER,
    NO_SYMPTOMS,
    RESET,
    RESTART,
    FaultEntry,
    Symptoms,
)
from decaf_model.node.gpu import Gpu
from decaf_model.node.overrides import Overrides
from decaf_model.node.profile import Profile

HEALTHY = "healthy"
_URGENCY = ("none", "drain_p2p", "drain_and_reset", "gpu_reset", "node_reboot")  # As in the driver.


class Failure(NamedTuple):
    """The block `failure`, which `fail` writes."""

    mode: str
    xid: int
    after_calls: int
    probability: float
    seed: int

    @classmethod
    def of(cls, gpu: Gpu) -> Failure | None:
        if (mode := gpu.text("failure.mode") or HEALTHY) == HEALTHY:
            return None
        keys = ("xid.code", "after_calls", "probability", "seed")
        return cls(mode, *(gpu.value(f"failure.{key}") or 0 for key in keys))

    @property
    def is_at_once(self) -> bool:
        """For the whole node, and not just for each process that trips it."""
        return not self.after_calls and not self.probability

    @property
    def is_of_memory(self) -> bool:
        """Otherwise it loses the GPU."""
        return self.mode == "ecc_uncorrectable"

    @property
    def cure(self) -> str:
        return RESET if self.is_of_memory else RESTART


class GpuHealth(NamedTuple):
    """
    gpu:      its fields as clients see them, with its faults and damage.
    symptoms: those of its named faults. `is_lost` counts its failure too.
    mode:     the mode of `fail` that is in force, or that stands for one of its faults.
    xids:     of its failure and its faults, the hardest to cure first.
    cure:     the lowest step of the ladder that cures them all, if there is one.
    """

    gpu: Gpu
    faults: Sequence[FaultEntry]
    failure: Failure | None
    symptoms: Symptoms
    links_down: frozenset[int]
    mode: str
    xids: list[int]
    cure: str | None

    @property
    def fault_names(self) -> list[str]:
        return sorted({entry.fault.name for entry in self.faults})

    @property
    def is_lost(self) -> bool:
        failed = self.failure and self.failure.is_at_once and not self.failure.is_of_memory
        return bool(failed or self.symptoms.lost)

    @property
    def is_listed(self) -> bool:
        """By NVML."""
        return not self.symptoms.missing and not self.symptoms.no_adapter

    @property
    def answers(self) -> bool:
        return not (self.is_lost or self.symptoms.hung or self.symptoms.no_adapter)

    @property
    def recovery_action(self) -> str | None:
        return self.gpu.text("recovery_action") if self.gpu.has("recovery_action") else "none"


def assess(profile: Profile, gpu: Gpu, overrides: Overrides) -> GpuHealth:
    """`gpu` has its buckets of the overrides already."""
    failure, index = Failure.of(gpu), gpu.index
    faults, needs_reboot = overrides.in_force(index), overrides.needs_reboot
    causes = [(x.fault.cure, x.fault.xid_on(gpu), "".join(x.fault.modes[:1])) for x in faults]
    causes += [(RESTART, 0, "")] * needs_reboot
    if failure:
        causes.insert(0, (failure.cure, failure.xid, failure.mode))
    causes.sort(key=lambda cause: -LADDER.index(cause[0]))
    # A restart brings back the profile, so it cannot cure a loss that the profile has.
    is_for_good = (
        failure and not failure.is_of_memory and failure == Failure.of(profile.gpus[index])
    )
    return GpuHealth(
        gpu.showing(_shown(gpu, faults, overrides.damage.get(index, {}), needs_reboot)),
        faults,
        failure,
        functools.reduce(Symptoms.worst, (x.symptoms for x in faults), NO_SYMPTOMS),
        frozenset(x.link_on(profile, index) for x in faults if x.fault.symptoms.link_down),
        next((mode for _, _, mode in causes if mode), HEALTHY),
        [*dict.fromkeys(xid for _, xid, _ in causes if xid)],
        causes[0][0] if causes and not is_for_good else None,
    )


def _shown(
    gpu: Gpu, faults: Sequence[FaultEntry], damage: Mapping[str, int], needs_reboot: bool
) -> Tree:
    shown: Tree = {}
    counts, actions = dict(damage), {"node_reboot"} if needs_reboot else set()
    for entry in faults:
        shown.update(entry.fault.shows(gpu))
        for path, count in entry.counts.items():
            counts[path] = counts.get(path, 0) + count
        actions.update(entry.actions_on(gpu)[-1:])
    if actions:
        actions.add(gpu.text("recovery_action") or "none")
        shown["recovery_action"] = max(actions, key=_URGENCY.index)
    for path, count in counts.items():
        if count and (own := gpu.count(path)) is not None:
            shown[path] = min(max(0, own + count), I64 if path.startswith("ecc.") else U32)
    return shown
