"""Why clients would not see an override. Such an override is refused, not put on record."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, flatten, merge
from decaf_model.changes import settings
from decaf_model.node.fault import FaultEntry
from decaf_model.node.gpu import Gpu
from decaf_model.node.node import Node
from decaf_model.node.profile import Profile
from decaf_model.spec import enums
from decaf_model.spec.fields import MASKED_BY

_BEFORE_TURING = enums.BEFORE_AMPERE[:-1]
_FAN_SPEEDS = ("fan.speed_percent", "fan.target_speed_percent")
_ECC_IS_OFF = "its ECC is off; `set ecc.mode_current=enabled` turns it on"
_UNDO_SETTINGS = "`reset --settings` undoes that"
# For a dynamic reading, the fields between which the library keeps it.
_BOUNDS = {
    "dynamic_metrics.temperature.base_c": (None, "thermal.shutdown_threshold_c"),
    "dynamic_metrics.power.base_mw": ("power.min_limit_mw", "power.max_limit_mw"),
}
_CLOCK_LOCKS = {
    "clocks.sm_current": "clocks.graphics_locked",
    "clocks.graphics_current": "clocks.graphics_locked",
    "clocks.memory_current": "clocks.memory_locked",
}
_DYNAMIC_BASES = {
    "thermal.temperature_gpu_c": "dynamic_metrics.temperature.base_c",
    "power.current_draw_mw": "dynamic_metrics.power.base_mw",
}


def missing_hardware(profile: Profile, gpu: Gpu, path: str) -> str | None:
    """Return what the GPU lacks to show its value at `path`. A count of 0 needs nothing."""
    if path in _FAN_SPEEDS and not gpu.number("fan.count"):
        return "it has no fan; `set fan.count=1` gives it one"
    if path.startswith("nvlink_error.") and gpu.value("nvlink_error.rate"):
        return _missing_link(profile, gpu)
    if not gpu.number(path):
        return None
    if path.startswith("ecc.sram.") and gpu.text("architecture") in _BEFORE_TURING:
        return "SRAM counters came with Turing"
    if path.startswith("remapped_rows.") and gpu.is_before_ampere:
        return "row remapping came with Ampere"
    return None


def _missing_link(profile: Profile, gpu: Gpu) -> str | None:
    active = profile.active_links(gpu.index)
    if not active:
        return "it has no active NVLink"
    for link in gpu.value("nvlink_error.links") or ():
        if link not in active:
            return f"it has no active link {link}"
    return None


def is_masked(gpu: Gpu, path: str, value: object) -> bool:
    """Return whether dynamic metrics would be read in place of this static value."""
    if value is None or path not in MASKED_BY or not gpu.has(MASKED_BY[path]):
        return False
    return path not in _DYNAMIC_BASES or gpu.value(_DYNAMIC_BASES[path]) not in (None, value)


def _hidden_by_a_field(gpu: Gpu, path: str) -> str | None:
    value, number = gpu.value(path), gpu.number(path)
    is_ecc_count = bool(number) and path.startswith(("ecc.errors.", "ecc.sram."))
    is_ecc_failure = path == "failure.mode" and value == "ecc_uncorrectable"
    if (is_ecc_count or is_ecc_failure) and not gpu.is_enabled("ecc.mode_current"):
        return _ECC_IS_OFF
    if is_masked(gpu, path, value):
        return f"{MASKED_BY[path]} masks it; set that to null"
    if number is None:
        return None
    is_manual_fan = path == "fan.speed_percent" and gpu.value("fan.manual")
    if is_manual_fan and gpu.number("fan.target_speed_percent") not in (None, number):
        return f"its fans are set by hand; {_UNDO_SETTINGS}"
    if path in _CLOCK_LOCKS:
        lock = _CLOCK_LOCKS[path]
        if _passed_bound(gpu, number, f"{lock}_min", f"{lock}_max"):
            return f"its clocks are locked; {_UNDO_SETTINGS}"
    if path in _BOUNDS:
        bound = _passed_bound(gpu, number, *_BOUNDS[path])
        if bound:
            return f"a dynamic reading stops at {bound}; move that, or use temp or power"
    return None


def _passed_bound(gpu: Gpu, number: int, low: str | None, high: str) -> str | None:
    if low and number < (gpu.number(low) or 0):
        return low
    return high if number > (gpu.number(high) or number) else None


def _hidden_by_a_power_limit(node: Node, gpu: Gpu, path: str) -> str | None:
    limit = node.settings_of(gpu.index).values.get("power.enforced_limit_mw")
    is_draw = path in ("power.current_draw_mw", "dynamic_metrics.power.base_mw")
    if is_draw and limit is not None and (gpu.number(path) or 0) > limit:
        return f"its power limit is set to {limit / 1000:g} W; {_UNDO_SETTINGS}"
    return None


def _overridden_values(node: Node, index: int) -> Tree:
    gpu_layer = node.overrides.devices.get(index, {})
    return flatten(merge(merge({}, node.overrides.all), gpu_layer))


def _new_values(before: Node, after: Node) -> Iterator[tuple[int, Tree]]:
    """Yield each GPU whose overrides give it a value that they did not, with those by path."""
    old, new = before.overrides, after.overrides
    shared_has_changed = old.all != new.all
    for index in after.profile.indexes:
        if not shared_has_changed and old.devices.get(index) == new.devices.get(index):
            continue
        old_values = _overridden_values(before, index)
        changed = {}
        for path, value in _overridden_values(after, index).items():
            if old_values.get(path) != value:
                changed[path] = value
        if changed:
            yield index, changed


def _refusal(gpu: Gpu, path: str, reason: str) -> DecafError:
    return DecafError(f"GPU {gpu.index}, {gpu.name}, cannot show {path}: {reason}")


def require_visible(before: Node, after: Node) -> None:
    """Refuse a new override that its GPU cannot show."""
    after = settings.current(after)
    for index, values in _new_values(before, after):
        gpu = after.as_set(index)
        for path in values:
            reason = (
                missing_hardware(after.profile, gpu, path)
                or _hidden_by_a_field(gpu, path)
                or _hidden_by_a_power_limit(after, gpu, path)
            )
            if reason:
                raise _refusal(gpu, path, reason)


def require_no_fault_wins(before: Node, after: Node, asked: Collection[FaultEntry]) -> None:
    """Refuse a new override that a fault or damage changes, but for the faults `asked` with it."""
    earlier = [entry for entry in after.overrides.in_force() if entry not in asked]
    if not earlier and not after.overrides.damage:
        return
    node = after.with_overrides(after.overrides.with_faults(earlier))
    for index, values in _new_values(before, node):
        gpu, shown = node.overridden(index), node.health(index).gpu
        for path in values:
            if shown.value(path) != gpu.value(path):
                reason = "a named fault or its damage changes it; see `status`, and remove that"
                raise _refusal(gpu, path, reason)
