"""The recovery ladder: what a GPU reset and a restart each cure, and what they leave behind.

The library's reset follows steps that statefile/reset_steps.py compiles from these functions.
"""

from __future__ import annotations

from decaf_model.base.clock import Now
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import NOT_AVAILABLE
from decaf_model.changes import failures, recording, settings, timing
from decaf_model.changes.edit import Draft, Edit
from decaf_model.node.fault import ALL, MANAGER_RESTART, RELOAD, RESET, RESTART, scope_of
from decaf_model.node.health import GpuHealth
from decaf_model.node.node import Node
from decaf_model.node.overrides import NO_OVERRIDES, Overrides
from decaf_model.node.records import Actor, Step
from decaf_model.spec.fields import VOLATILE

# Where the errors of the failure `ecc_uncorrectable` stay, and the counter that climbs with them.
LIFETIME_ERRORS = "ecc.errors.aggregate.double_bit.device_memory"
LIFETIME_COUNTER = "fault_ecc_lifetime"
LINK_ERRORS = "errors"  # The counter of each link that a reset starts again.
_CLEARED_BY = {MANAGER_RESTART: (), RELOAD: ("volatile",)}  # Of the faults that stay.
_RELOAD = "reload the driver, or restart the agent"
_RESTART = "restart the agent, which stands for a reboot"


def refusal(health: GpuHealth) -> tuple[str, str] | None:
    """Why a GPU cannot be reset: NVML's error, and the words for it."""
    if health.is_lost:
        return "GPU_IS_LOST", f"it has fallen off the bus; {_RESTART}"
    if health.symptoms.no_adapter:
        return "GPU_IS_LOST", f"the driver cannot start it; {_RESTART}"
    if health.symptoms.hung:
        return "TIMEOUT", f"it does not answer; {_RESTART}"
    for entry in health.faults:
        if entry.fault.symptoms.no_driver or entry.fault.symptoms.version_mismatch:
            return "DRIVER_NOT_LOADED", f"the node has the fault {entry.fault.name}; {_RELOAD}"
    return ("IN_USE", "it is in use; remove its processes first") if health.gpu.processes else None


def gpu_reset(node: Node, index: int, actor: Actor, now: Now) -> Node:
    """As the ctl does it, whoever holds the GPU."""
    node.overrides.require_known_faults()
    if refused := refusal(node.health(index)):
        raise DecafError(f"cannot reset GPU {index}: {refused[1]}")
    step = Step(RESET, actor, index)
    return reset(node._replace(journal_state=node.journal_state.with_step(step, now)), index, now)


def reset(node: Node, index: int, now: Now) -> Node:
    health = node.health(index)
    errors = 0
    if leaves_errors(health):
        errors = 1 + node.history.of(index).rate_count(LIFETIME_COUNTER, now)
    node = settings.after_gpu_reset(after_reset(node, index, errors, now), index)
    past = node.history.of(index)
    kept = {x: each for x, each in past.rate_counters.items() if not x.endswith(f"/{LINK_ERRORS}")}
    history = node.history.with_counters(index, past._replace(rate_counters=kept))
    return recording.record_changes(node._replace(history=history), RESET, now)


def leaves_errors(health: GpuHealth) -> bool:
    failure, gpu = health.failure, health.gpu
    counts = gpu.is_enabled("ecc.mode_current") and gpu.count(LIFETIME_ERRORS) is not None
    return bool(failure and failure.is_at_once and failure.is_of_memory and counts)


def after_reset(node: Node, index: int, lifetime_errors: int, now: Now) -> Node:
    """What a reset does to the overrides and to a storm, whoever has asked for it."""
    node = cured(node, index, now)
    overrides = _damaged(node.overrides, index, {LIFETIME_ERRORS: lifetime_errors})
    history = node.history.with_storms_ended(lambda message: message.gpu == index)
    return node.with_overrides(overrides)._replace(history=history)


def cured(node: Node, index: int, now: Now) -> Node:
    edit, gpu = Edit(Draft(node, now), index), node.overridden(index)
    for field in VOLATILE:
        if gpu.value(field.path) not in (None, field.default, "node_reboot", NOT_AVAILABLE):
            edit.restore(field.path, field.default)
    failures.cure_by_reset(edit)
    overrides = node.overrides.with_layer(index, edit.layer)
    node = node._replace(driver_state=node.driver_state.unregistered(index))
    return node.with_overrides(_on_its_counters(node, after_step(overrides, RESET, index)))


def restarted(node: Node, now: Now) -> Node:
    """Only damage outlasts a restart, with what comes back and what a campaign has yet to do."""
    left = _on_its_counters(node, after_step(node.overrides, RESTART, None))
    lasting = (x for x in left.faults if x.campaign or x.has_begun)
    overrides = NO_OVERRIDES._replace(damage=left.damage).with_faults(lasting)
    node = settings.after_driver_reload(timing.carried_over(node.with_overrides(overrides), now))
    node = node._replace(history=node.history.after_driver_reload, driver_state=node.driver.booted)
    return recording.record_changes(node, RESTART, now)


def counts_cleared(node: Node, index: int, scope: str) -> Node:
    """What nvmlDeviceClearEccErrorCounts does to the counts of faults and of damage."""
    own = node.overrides.in_force(index)
    faults = (entry.without(scope) if entry in own else entry for entry in node.overrides.faults)
    damage = {x: n for x, n in node.overrides.damage.get(index, {}).items() if scope_of(x) != scope}
    return node.with_overrides(node.overrides.with_faults(faults).with_damage(index, damage))


def after_step(overrides: Overrides, step: str, index: int | None) -> Overrides:
    """One step of the ladder, for one GPU or for all."""
    kept = []
    for entry in overrides.faults:
        if not entry.has_begun or index not in (None, entry.gpu):
            kept.append(entry)
        elif not entry.fault.is_cured_by(step):
            cleared = () if entry.pause else _CLEARED_BY.get(step, ("volatile", "action"))
            kept.append(entry.without(*cleared))
        else:
            if entry.returns_after:
                kept.append(entry.paused(entry.returns_after))
            if entry.gpu != ALL and not entry.pause:
                overrides = _damaged(overrides, entry.gpu, entry.without("volatile").counts)
    return overrides.with_faults(kept)


def _on_its_counters(node: Node, after: Overrides) -> Overrides:
    """A fault counts both rows and pages, and its damage stays only on those that its GPU has."""
    for index in after.damage.keys() & node.profile.indexes:
        if after.damage[index] != (before := node.overrides.damage.get(index, {})):
            gpu, damage = node.overridden(index), after.damage[index].items()
            kept = {x: n for x, n in damage if x in before or gpu.count(x) is not None}
            after = after.with_damage(index, kept)
    return after


def _damaged(overrides: Overrides, index: int, counts: dict[str, int]) -> Overrides:
    damage = dict(overrides.damage.get(index, {}))
    for path, count in counts.items():
        damage[path] = damage.get(path, 0) + count
    return overrides.with_damage(index, {path: count for path, count in damage.items() if count})
