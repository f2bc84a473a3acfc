"""End what a node can no longer show, so that nothing is on record that clients cannot see."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from decaf_model.base.clock import Now
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.tree import Tree, clone, drop, flatten, get
from decaf_model.changes import recording, timing, visibility
from decaf_model.node.fault import ALL, FaultEntry
from decaf_model.node.gpu import Gpu, top_of
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile
from decaf_model.spec import mig

BY_PROFILE = "profile"


def why_not(node: Node, entry: FaultEntry, view: Callable[[int], Gpu]) -> str | None:
    """A fault of the whole node is judged on its first GPU."""
    from decaf_model.faults import needs

    index = 0 if entry.gpu == ALL else entry.gpu
    return (
        needs.why_not(node.profile, view(index), entry) if index in node.profile.indexes else None
    )


def _without(node: Node, reason_for: Callable[[FaultEntry], str | None], warn: Warn) -> Node:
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
    return _without(node, lambda entry: _why_hidden(node, entry), warn)


def require_faults_fit(node: Node) -> None:
    """Refuse overrides that take away what a fault needs, since that would cure it unasked."""
    for entry in node.overrides.faults:
        if reason := _why_hidden(node, entry):
            raise DecafError(f"after this change {reason}; remove that fault first")


def check_edit(before: Node, after: Node, now: Now) -> None:
    """Refuse an edit of overrides.yaml that adds what cannot happen as it is written."""
    if not before.history.origin:
        return  # With no state to compare with, it is not known that anybody has edited it.
    strays = after.overrides.indexes - before.overrides.indexes - set(after.profile.indexes)
    if strays:
        raise DecafError(f"GPU {min(strays)} is not on this node of {len(after.profile.indexes)}")
    for entry in after.overrides.faults:
        if entry in before.overrides.faults:
            continue
        if reason := why_not(after, entry, after.overridden):
            raise DecafError(reason)
        if not timing.was_played(before, entry):
            timing.require_in_time(entry, now)
    require_faults_fit(after)
    visibility.require_visible(before, after)


def with_driver(node: Node, driver: DriverSetup, now: Now, warn: Warn) -> Node:
    if driver == node.driver:
        return node
    from decaf_model.faults import needs

    node = _without(node, lambda entry: needs.why_not_in_mode(driver.ib_mode, entry), warn)
    return recording.record_changes(node._replace(driver=driver), BY_PROFILE, now)


def with_profile(node: Node, profile: Profile, now: Now, warn: Warn) -> Node:
    if profile == node.profile:
        return node
    old, gone = node.profile, node.overrides.indexes & {*node.profile.indexes} - {*profile.indexes}
    if gone:
        listed = ",".join(map(str, sorted(gone)))
        warn(f"GPU {listed}: no longer in the profile; the overrides, faults and damage have ended")
    kept = node.overrides.of(node.overrides.indexes - gone)
    node = node.with_overrides(kept)._replace(profile=profile)
    node = _without(node, lambda entry: why_not(node, entry, node.as_set), warn)
    node = node.with_overrides(node.overrides._replace(all=_fitted(node, old, ALL, warn)))
    for index in node.overrides.indexes & {*profile.indexes}:
        overrides = node.overrides.with_layer(index, _fitted(node, old, index, warn))
        node = node.with_overrides(overrides.with_damage(index, _shown_damage(node, index, warn)))
    return recording.record_changes(node, BY_PROFILE, now)


def _fitted(node: Node, old: Profile, target: int | str, warn: Warn) -> Tree:
    """A bucket, less the blocks that need hardware which has gone."""
    own = node.overrides.devices.get(target, {}) if isinstance(target, int) else node.overrides.all
    indexes = [target] if isinstance(target, int) else node.profile.indexes
    reasons, layer = {}, clone(own)
    for path, value in flatten(own).items():
        if value is None or _missing_on_all(node, old, indexes, path):
            continue
        if reason := _missing_on_all(node, node.profile, indexes, path):
            is_one_setting = top_of(path) == "nvlink_error"
            reasons[top_of(path) if is_one_setting else path] = reason.partition(";")[0]
    try:
        for index in indexes if get(own, mig.LAYOUT) else ():
            mig.declared(node.profile.gpus[index].under(node.overrides.all, own).fields)
    except DecafError as error:
        reasons[mig.LAYOUT] = error.cause.partition(";")[0]
    for path, reason in reasons.items():
        warn(f"GPU {target}: {reason}; the override of {path} has ended")
        drop(layer, path)
    return layer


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
    gpu, damage = node.profile.gpus[index], node.overrides.damage.get(index, {})
    hidden = ("remapped_rows.",) * gpu.is_before_ampere
    kept = {
        x: n for x, n in damage.items() if gpu.count(x) is not None and not x.startswith(hidden)
    }
    if kept != damage:
        warn(f"GPU {index}, {gpu.name}, cannot show some of its damage; that has ended")
    return kept


def warn_of_orphans(node: Node, source: str, warn: Warn) -> None:
    """They stay in the file, which is its author's, and take effect if the node gains the GPUs."""
    if strays := sorted(node.overrides.indexes.difference(node.profile.indexes)):
        count = len(node.profile.indexes)
        warn(
            f"{source}: GPU {','.join(map(str, strays))} is not on this node of {count},"
            " so what is given for it has no effect; remove that, or run `reset`"
        )
