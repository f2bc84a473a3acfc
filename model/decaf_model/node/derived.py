"""The values that follow from a GPU's other fields, worked out once so that C only reads."""

from __future__ import annotations

from decaf_model.base.kinds import I64, NOT_AVAILABLE
from decaf_model.base.tree import Tree, flatten, get
from decaf_model.node.gpu import Gpu
from decaf_model.spec import enums

YES, NO = 1, 2  # How a fabric health mask spells a condition. 0 is "not supported".
PARTITION_SHIFT = 12
_DRAW_OF = {
    "power.average_draw_mw": "power.current_draw_mw",
    "power.module.average_draw_mw": "power.module.draw_mw",
}


def leaves(device: Tree, driver_version: str) -> Tree:
    """A GPU's fields by path, with those that are implied."""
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
    if "supported_clocks.memory_clocks" in values:
        clocks = values["supported_clocks.memory_clocks"]
        values["supported_clocks.memory_clocks"] = (
            _clocks(clocks) if isinstance(clocks, list) else clocks
        )
    return values


def stale_averages(made: Gpu, now: Gpu) -> list[str]:
    """A profile's average draw belongs to the profile's draw, and goes once that has changed."""
    return [
        average
        for average, draw in _DRAW_OF.items()
        if now.number(average) is not None
        and now.number(average) == made.number(average)
        and now.value(draw) != made.value(draw)
    ]


def throttle_mask(device: Tree) -> int:
    reasons = device["clocks_throttle_reasons"]
    return sum(
        1 << bit for bit, name in enumerate(enums.THROTTLE_REASONS) if reasons.get(name) is True
    )


def power_draw(values: Tree) -> int:
    """The mean draw in mW. The dynamic one keeps within the limits."""

    def number(path: str) -> int | None:
        value = values.get(path)
        return value if isinstance(value, int) else None

    base = number("dynamic_metrics.power.base_mw")
    if base is None:
        return number("power.current_draw_mw") or 0
    return min(max(base, number("power.min_limit_mw") or 0), number("power.max_limit_mw") or 2**32)


def mean_power_draw(values: Tree, cap: int | None) -> float:
    """The mean of the noisy, clamped draw, so that energy is the integral of what clients read.

    `cap` is a limit that a setter made. native/nvml/api/power.c has the same sum.
    """
    path = "dynamic_metrics.power.base_mw"
    base, variance = values.get(path), values.get("dynamic_metrics.power.variance_mw")
    ceiling = 2**32 if cap is None else cap
    if not (isinstance(base, int) and variance):
        return min(power_draw(values), ceiling)
    least, most = (min(power_draw({**values, path: end}), ceiling) for end in (0, 2**32))

    def area(draw: int) -> float:
        inside = min(max(draw, least), most)
        return inside * (draw - inside / 2)

    return float((area(base + variance) - area(base - variance)) / (2 * variance))


def _ecc_totals(values: Tree) -> Tree:
    """A total is never below the sum of its parts."""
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
        health = fabric.get("health", {})
        conditions = [health.get(name, False) for name in enums.FABRIC_CONDITIONS]
        codes = [{True: YES, False: NO}.get(condition, 0) for condition in conditions]
        codes.append(
            enums.MISCONFIGURATION.codes.get(health.get("incorrect_configuration", "none"), 0)
        )
        mask = sum(code << 2 * place for place, code in enumerate(codes))
        mask |= {True: YES, False: NO}.get(health.get("partition_assigned"), 0) << PARTITION_SHIFT
    elif mask == NOT_AVAILABLE:
        mask = 0
    summary = fabric.get("health_summary", "auto")
    if summary == "auto":
        degraded, *faults = (mask >> shift & 3 == YES for shift in (0, 2, 4, 6))
        if any(faults) or mask >> 8 & 0xF > 1:
            summary = "unhealthy"
        else:
            summary = "limited_capacity" if degraded else "healthy" if mask else "not_supported"
    elif summary == NOT_AVAILABLE:
        summary = "not_supported"
    return {"fabric.health_mask": mask, "fabric.health_summary": summary}


def _clocks(memory_clocks: list[Tree]) -> list[Tree]:
    expanded = []
    for clock in memory_clocks:
        graphics, span = clock.get("graphics_clocks"), clock.get("graphics_range")
        if span and not graphics:
            steps = min(1024, int((span["max"] + 0.999 - span["min"]) / span["step"]) + 1)
            graphics = [int(span["min"] + n * span["step"]) for n in reversed(range(steps))]
        expanded.append({"freq_mhz": clock["freq_mhz"], "graphics_clocks": graphics})
    return expanded
