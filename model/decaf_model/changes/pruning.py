"""End what a node can no longer show, so that nothing is on record that clients cannot see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from decaf_model.base.clock import Now
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.tree import Tree, clone, drop, flatten, get
from decaf_model.changes import recording, timing, visibility
from decaf_model.node.fault import ALL, FaultEntry, Target
from decaf_model.node.gpu import Gpu, top_of
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile
from decaf_model.spec import mig

BY_PROFILE = "profile"


def why_not(node: Node, entry: FaultEntry, view: Callable[[int], Gpu]) -> str | None:
    """Return why the node cannot have a fault. One of the whole node is judged on GPU 0."""
    from decaf_model.faults import needs

    index = 0 if entry.gpu == ALL else entry.gpu
    if index not in node.profile.indexes:
        return None
    return needs.why_not(node.profile, view(index), entry)


def _without_faults(node: Node, reason_for: Callable[[FaultEntry], str | None], warn: Warn) -> Node:
    reasons = {entry: reason_for(entry) for entry in node.overrides.faults}
    if not any(reasons.values()):
        return node
    for reason in dict.fromkeys(filter(None, reasons.values())):
        warn(f"{reason}; that fault has ended")
    kept = (entry for entry in node.overrides.faults if not reasons[entry])
    return node.with_overrides(node.overrides.with_faults(kept))


def _why_hidden(node: Node, entry: FaultEntry) -> str | None:
    """Return why the overrides hide a fault. ECC can be switched on again, and its faults wait."""

    def view(index: int) -> Gpu:
        gpu = node.overridden(index)
        return gpu.under({"ecc": {"mode_current": "enabled"}} if gpu.has("ecc") else {})

    return why_not(node, entry, view)


def without_hidden_faults(node: Node, warn: Warn) -> Node:
    """End the faults of stored overrides that the node cannot have."""
    return _without_faults(node, lambda entry: _why_hidden(node, entry), warn)


def require_faults_fit(node: Node) -> None:
    """Refuse overrides that take away what a fault needs, since that would cure it unasked."""
    for entry in node.overrides.faults:
        reason = _why_hidden(node, entry)
        if reason:
            raise DecafError(f"after this change {reason}; remove that fault first")


def check_edit(before: Node, after: Node, now: Now) -> None:
    """Refuse an edit of overrides.yaml that adds what cannot happen as it is written."""
    if not before.history.origin:
        return  # With no state to compare with, it is not known that anybody has edited it.
    orphans = after.overrides.indexes - before.overrides.indexes - set(after.profile.indexes)
    if orphans:
        raise DecafError(f"GPU {min(orphans)} is not on this node of {len(after.profile.indexes)}")
    for entry in after.overrides.faults:
        if entry in before.overrides.faults:
            continue
        reason = why_not(after, entry, after.overridden)
        if reason:
            raise DecafError(reason)
        if not timing.was_played(before, entry):
            timing.require_in_time(entry, now)
    require_faults_fit(after)
    visibility.require_visible(before, after)


def with_driver(node: Node, driver: DriverSetup, now: Now, warn: Warn) -> Node:
    if driver == node.driver:
        return node
    from decaf_model.faults import needs

    node = _without_faults(node, lambda entry: needs.why_not_in_mode(driver.ib_mode, entry), warn)
    return recording.record_changes(node._replace(driver=driver), BY_PROFILE, now)


def with_profile(node: Node, profile: Profile, now: Now, warn: Warn) -> Node:
    """Give the node another profile, and prune all that this does not support."""
    if profile == node.profile:
        return node
    old_profile = node.profile
    gone = node.overrides.indexes & (set(old_profile.indexes) - set(profile.indexes))
    if gone:
        listed = ",".join(map(str, sorted(gone)))
        warn(f"GPU {listed}: no longer in the profile; the overrides, faults and damage have ended")
    node = node.with_overrides(node.overrides.of(node.overrides.indexes - gone))
    node = node._replace(profile=profile)
    node = _without_faults(node, lambda entry: why_not(node, entry, node.as_set), warn)
    shared = _pruned_layer(node, old_profile, ALL, warn)
    node = node.with_overrides(node.overrides._replace(all=shared))
    for index in node.overrides.indexes.intersection(profile.indexes):
        overrides = node.overrides.with_layer(index, _pruned_layer(node, old_profile, index, warn))
        node = node.with_overrides(overrides.with_damage(index, _shown_damage(node, index, warn)))
    return recording.record_changes(node, BY_PROFILE, now)


def _pruned_layer(node: Node, old_profile: Profile, target: Target, warn: Warn) -> Tree:
    """Return a target's layer, less the overrides that need hardware which has gone."""
    indexes: Sequence[int] = node.profile.indexes
    layer = node.overrides.all
    if target != ALL:
        indexes, layer = [target], node.overrides.devices.get(target, {})
    reasons = {}
    for path, value in flatten(layer).items():
        if value is None or _missing_on_all(node, old_profile, indexes, path):
            continue
        reason = _missing_on_all(node, node.profile, indexes, path)
        if reason:
            # The rate and the links of `nvlink_error` are one setting.
            reasons["nvlink_error" if top_of(path) == "nvlink_error" else path] = reason
    if get(layer, mig.LAYOUT):
        try:
            for index in indexes:
                mig.declared(node.profile.gpus[index].under(node.overrides.all, layer).fields)
        except DecafError as error:
            reasons[mig.LAYOUT] = error.cause
    pruned = clone(layer)
    for path, reason in reasons.items():
        cause, _, _fix = reason.partition(";")
        warn(f"GPU {target}: {cause}; the override of {path} has ended")
        drop(pruned, path)
    return pruned


def _missing_on_all(node: Node, profile: Profile, indexes: Iterable[int], path: str) -> str | None:
    """Return the hardware that an override needs, if none of these GPUs has it in `profile`."""
    reason = None
    for index in indexes:
        if index in profile.indexes:
            gpu = node._replace(profile=profile).overridden(index)
            reason = visibility.missing_hardware(profile, gpu, path)
            if not reason:
                return None
    return reason


def _shown_damage(node: Node, index: int, warn: Warn) -> dict[str, int]:
    """Return a GPU's damage, less that on counters which it no longer has."""
    gpu = node.profile.gpus[index]
    damage = node.overrides.damage.get(index, {})
    shown = {}
    for path, count in damage.items():
        lacks_remapping = gpu.is_before_ampere and path.startswith("remapped_rows.")
        if gpu.count(path) is not None and not lacks_remapping:
            shown[path] = count
    if shown != damage:
        warn(f"GPU {index}, {gpu.name}, cannot show some of its damage; that has ended")
    return shown


def warn_of_orphans(node: Node, source: str, warn: Warn) -> None:
    """Warn of overrides for GPUs that the node lacks. They stay, in case it gains those GPUs."""
    orphans = sorted(node.overrides.indexes.difference(node.profile.indexes))
    if orphans:
        count = len(node.profile.indexes)
        warn(
            f"{source}: GPU {','.join(map(str, orphans))} is not on this node of {count},"
            " so what is given for it has no effect; remove that, or run `reset`"
        )
