"""What a GPU must have for a fault to be possible. Each check returns why it is not."""

from __future__ import annotations

from decaf_model.node.fault import FaultEntry
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


def unless(present: object, reason: str) -> str | None:
    return None if present else reason


def from_ampere(feature: str, gpu: Gpu) -> str | None:
    reason = f"{feature} came with Ampere, and it is {str(gpu.text('architecture')).title()}"
    return unless(not gpu.is_before_ampere, reason)


def why_not(profile: Profile, gpu: Gpu, entry: FaultEntry) -> str | None:
    """Why this GPU cannot have the fault."""
    reason = next(filter(None, (need(profile, gpu) for need in entry.fault.needs)), None)
    if not reason and entry.link is not None and entry.link not in profile.active_links(gpu.index):
        reason = f"it has no active link {entry.link}"
    if not reason and entry.hca is not None and entry.hca not in profile.adapters_beside(gpu.index):
        reason = f"mlx5_{entry.hca} is not beside it"
    return reason and f"GPU {gpu.index}, {gpu.name}, cannot have {entry.fault.name}: {reason}"


def why_unreal(profile: Profile, gpu: Gpu, entry: FaultEntry) -> str | None:
    """Return why no real GPU of this kind has the fault."""
    for need in entry.fault.real_on:
        if reason := need(profile, gpu):
            return f"GPU {gpu.index}, {gpu.name}, cannot have {entry.fault.name}: {reason}"
    return None


def why_not_in_mode(ib_mode: str, entry: FaultEntry) -> str | None:
    reason = f"this node cannot have {entry.fault.name}: its --ib-mode is off"
    return unless("hca" not in entry.fault.takes or ib_mode != "off", reason)
