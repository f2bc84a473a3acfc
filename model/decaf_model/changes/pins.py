"""Commands that pin one reading."""

from __future__ import annotations

from collections.abc import Callable

from decaf_model.base.kinds import PERCENT, U32, Enum, Float, Kind
from decaf_model.base.schema import Field, List
from decaf_model.base.tree import Tree, flatten
from decaf_model.changes.edit import Command, Edit, alone, dropping
from decaf_model.node.derived import power_draw
from decaf_model.node.gpu import Gpu
from decaf_model.spec import enums
from decaf_model.spec.fields import CELSIUS, MHZ

REASON_ALIASES = {
    "thermal": "hw_thermal_slowdown",
    "sw_thermal": "sw_thermal_slowdown",
    "power": "sw_power_cap",
    "power_brake": "hw_power_brake_slowdown",
    "idle": "gpu_idle",
    "app_clocks": "applications_clocks_setting",
    "display_clocks": "display_clocks_setting",
}
REASON = Enum.of(" ".join(("none", *enums.THROTTLE_REASONS)), aliases=REASON_ALIASES)
REASON.expects += f", or the short {', '.join(REASON_ALIASES)}"


def _pin(
    name: str,
    param: str,
    kind: Kind,
    paths: str,
    values: Callable[..., list[object]],
    then: Callable[..., None] = lambda *_: None,
    also_drops: str = "",
) -> Command:
    """A command that writes `values(argument)` to `paths`, and then checks the outcome."""

    def write(edit: Edit, args: Tree) -> None:
        for path, value in zip(paths.split(), values(args[param])):
            edit.put(path, value)
        then(edit, args[param])

    undo = dropping(*paths.split(), *also_drops.split())
    return Command(name, (Field(param, kind, required=True),), write, undo)


def _milliwatts(watts: float) -> int:
    return round(watts * 1000)


def _warn_if_capped(edit: Edit, celsius: int) -> None:
    def capped(gpu: Gpu) -> bool:
        return 0 < (gpu.number("thermal.shutdown_threshold_c") or 0) < celsius

    edit.warn_where(
        capped, "the reading stops at thermal.shutdown_threshold_c; raise that with `set`"
    )


def _warn_if_clamped(edit: Edit, watts: float) -> None:
    def clamped(gpu: Gpu) -> bool:
        pinned = {**flatten(gpu.fields), "dynamic_metrics.power.base_mw": _milliwatts(watts)}
        return power_draw(pinned) != _milliwatts(watts)

    edit.warn_where(
        clamped,
        "the reading keeps within power.min_limit_mw and max_limit_mw; move those with `set`",
    )


def _ensure_a_fan(edit: Edit, _: int) -> None:
    counts = [gpu.number("fan.count") or 0 for gpu in edit.gpus()]
    if not all(counts):
        edit.put("fan.count", max(1, *counts))


def _reason_flags(reasons: list[str]) -> list[object]:
    alone("throttle", "none", reasons)
    return [reason in reasons for reason in enums.THROTTLE_REASONS]


COMMANDS = (
    _pin(
        "temp",
        "celsius",
        CELSIUS,
        "thermal.temperature_gpu_c dynamic_metrics.temperature.base_c"
        " dynamic_metrics.temperature.ramp_c dynamic_metrics.temperature.variance_c",
        lambda celsius: [celsius, celsius, 0, 0],
        _warn_if_capped,
    ),
    _pin(
        "power",
        "watts",
        Float(0, U32 // 1000),
        "power.current_draw_mw dynamic_metrics.power.base_mw dynamic_metrics.power.variance_mw",
        lambda watts: [_milliwatts(watts), _milliwatts(watts), 0],
        _warn_if_clamped,
    ),
    _pin("fan", "percent", PERCENT, "fan.speed_percent", lambda n: [n], _ensure_a_fan, "fan.count"),
    _pin(
        "util",
        "percent",
        PERCENT,
        "utilization.gpu utilization.memory dynamic_metrics.utilization",
        lambda percent: [percent, percent, None],
    ),
    _pin("clocks", "mhz", MHZ, "clocks.sm_current clocks.graphics_current", lambda n: [n, n]),
    _pin(
        "throttle",
        "reasons",
        List(REASON, 32, loose=True),
        " ".join(f"clocks_throttle_reasons.{reason}" for reason in enums.THROTTLE_REASONS),
        _reason_flags,
    ),
    _pin("pstate", "pstate", enums.PSTATE, "performance_state", lambda pstate: [pstate]),
)
