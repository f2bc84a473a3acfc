"""The values that follow from a GPU's other fields, worked out once for every client."""

from __future__ import annotations

from decaf_model.base.kinds import I64, NOT_AVAILABLE
from decaf_model.base.tree import Tree, flatten, get
from decaf_model.node.gpu import Gpu
from decaf_model.spec import enums

YES, NO = 1, 2  # How a fabric health mask spells a condition. 0 is "not supported".
_CONDITION_CODES: dict[object, int] = {True: YES, False: NO}
MISCONFIGURATION_SHIFT, PARTITION_SHIFT = 8, 12
_DRAW_OF = {
    "power.average_draw_mw": "power.current_draw_mw",
    "power.module.average_draw_mw": "power.module.draw_mw",
}


def leaves(device: Tree, driver_version: str) -> Tree:
    """Return a GPU's fields by path, with those that are implied."""
    values = flatten(device)
    if "gsp_firmware" in device:
        values.setdefault("gsp_firmware.version", driver_version)
    if "performance_state" in values:
        values.setdefault("power.power_state", values["performance_state"])
    for static, dynamic, key in (
        ("thermal.temperature_gpu_c", "dynamic_metrics.temperature", "base_c"),
        ("power.current_draw_mw", "dynamic_metrics.power", "base_mw"),
    ):
        if get(device, dynamic) is not None:
            values.setdefault(f"{dynamic}.{key}", values.get(static, NOT_AVAILABLE))
    if get(device, "dynamic_metrics.utilization") is not None:
        values.setdefault("dynamic_metrics.utilization.pattern", "steady")
    if get(device, "ecc.errors") or get(device, "ecc.sram"):
        values.update(_ecc_totals(values))
    if "fabric" in device:
        values.update(_fabric_health(device["fabric"]))
    return values


def stale_averages(in_profile: Gpu, gpu: Gpu) -> list[str]:
    """Return the paths of the profile's average draws whose own draw has changed since."""
    stale = []
    for average, draw in _DRAW_OF.items():
        value = gpu.number(average)
        is_the_profiles = value is not None and value == in_profile.number(average)
        if is_the_profiles and gpu.value(draw) != in_profile.value(draw):
            stale.append(average)
    return stale


def throttle_mask(device: Tree) -> int:
    reasons = device["clocks_throttle_reasons"]
    return sum(
        1 << bit for bit, name in enumerate(enums.THROTTLE_REASONS) if reasons.get(name) is True
    )


def power_draw(values: Tree) -> int:
    """Return the mean draw in mW. The dynamic one keeps within the limits."""

    def number(path: str) -> int | None:
        value = values.get(path)
        return value if isinstance(value, int) else None

    base = number("dynamic_metrics.power.base_mw")
    if base is None:
        return number("power.current_draw_mw") or 0
    return min(max(base, number("power.min_limit_mw") or 0), number("power.max_limit_mw") or 2**32)


def mean_power_draw(values: Tree, cap: int | None) -> float:
    """Return the mean of the noisy, clamped draw, so that energy is the integral of the readings.

    `cap` is a limit that a setter made. The library has the same sum.
    """
    path = "dynamic_metrics.power.base_mw"
    base, variance = values.get(path), values.get("dynamic_metrics.power.variance_mw")
    ceiling = 2**32 if cap is None else cap
    if not (isinstance(base, int) and variance):
        return min(power_draw(values), ceiling)
    least = min(power_draw({**values, path: 0}), ceiling)
    most = min(power_draw({**values, path: 2**32}), ceiling)

    def area(draw: int) -> float:
        inside = min(max(draw, least), most)
        return inside * (draw - inside / 2)

    return float((area(base + variance) - area(base - variance)) / (2 * variance))


def _ecc_totals(values: Tree) -> Tree:
    """Return the ECC totals by path. None is below the sum of its parts."""
    totals = {}
    for scope in ("volatile", "aggregate"):
        for bits, sram in (("single_bit", "correctable"), ("double_bit", "uncorrectable")):
            total = f"ecc.errors.{scope}.{bits}.total"
            prefixes = (f"ecc.errors.{scope}.{bits}.", f"ecc.sram.{scope}.{sram}")
            counts = {
                path: count
                for path, count in values.items()
                if path.startswith(prefixes) and isinstance(count, int)
            }
            if values.get(total) != NOT_AVAILABLE:
                totals[total] = min(I64, max(counts.pop(total, 0), sum(counts.values())))
    return totals


def _fabric_health(fabric: Tree) -> Tree:
    mask = fabric.get("health_mask")
    if mask is None:
        mask = _health_mask(fabric.get("health", {}))
    elif mask == NOT_AVAILABLE:
        mask = 0
    summary = fabric.get("health_summary", "auto")
    if summary == "auto":
        summary = _health_summary(mask)
    elif summary == NOT_AVAILABLE:
        summary = "not_supported"
    return {"fabric.health_mask": mask, "fabric.health_summary": summary}


def _health_mask(health: Tree) -> int:
    mask = 0
    for place, condition in enumerate(enums.FABRIC_CONDITIONS):
        mask |= _CONDITION_CODES.get(health.get(condition, False), 0) << 2 * place
    misconfiguration = health.get("incorrect_configuration", "none")
    mask |= enums.MISCONFIGURATION.codes.get(misconfiguration, 0) << MISCONFIGURATION_SHIFT
    return mask | _CONDITION_CODES.get(health.get("partition_assigned"), 0) << PARTITION_SHIFT


def _health_summary(mask: int) -> str:
    is_degraded, *other_conditions = (mask >> shift & 3 == YES for shift in (0, 2, 4, 6))
    is_misconfigured = mask >> MISCONFIGURATION_SHIFT & 0xF > 1
    if any(other_conditions) or is_misconfigured:
        return "unhealthy"
    if is_degraded:
        return "limited_capacity"
    return "healthy" if mask else "not_supported"


def with_graphics_clocks(memory_clock: Tree) -> Tree:
    """Return a memory clock with its range of graphics clocks as a list, highest first."""
    graphics = memory_clock.get("graphics_clocks")
    span = memory_clock.get("graphics_range")
    if span and not graphics:
        steps = min(1024, int((span["max"] + 0.999 - span["min"]) / span["step"]) + 1)
        graphics = [int(span["min"] + step * span["step"]) for step in reversed(range(steps))]
    return {"freq_mhz": memory_clock["freq_mhz"], "graphics_clocks": graphics}
