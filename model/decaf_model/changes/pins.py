"""Commands that pin one reading."""

from __future__ import annotations

from collections.abc import Callable

from decaf_model.base.kinds import PERCENT, U32, Enum, Float, Kind
from decaf_model.base.schema import Field, List
from decaf_model.base.tree import Tree
from decaf_model.changes.edit import Command, Edit, alone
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
    """A command that writes `values(argument)` to `paths`, and then calls `then`."""

    def write(edit: Edit, args: Tree) -> None:
        for path, value in zip(paths.split(), values(args[param])):
            edit.put(path, value)
        then(edit, args[param])

    def undo(edit: Edit, _: Tree) -> None:
        edit.revert(*paths.split(), *also_drops.split())

    return Command(name, (Field(param, kind, required=True),), write, undo)


def _milliwatts(watts: float) -> int:
    return round(watts * 1000)


def _ensure_a_fan(edit: Edit, _: int) -> None:
    fanless = [gpu.index for gpu in edit.gpus() if not gpu.number("fan.count")]
    if len(fanless) == len(edit.indexes):
        edit.put("fan.count", 1)
        return
    for index in fanless:
        Edit(edit.draft, index).put("fan.count", 1)


def _clear_own_reasons(edit: Edit, reasons: list[str]) -> None:
    """Make `none` for all GPUs end the reasons that the same batch has given one of them."""
    if "none" in reasons:
        for one in edit.overriding("clocks_throttle_reasons"):
            one.drop(*(f"clocks_throttle_reasons.{name}" for name in enums.THROTTLE_REASONS))


def _reason_flags(reasons: list[str]) -> list[object]:
    alone("throttle", "none", reasons)
    return [reason in reasons for reason in enums.THROTTLE_REASONS]


COMMANDS = (
    _pin(
        "temp",
        "celsius",
        CELSIUS,
        "thermal.temperature_gpu_c dynamic_metrics.temperature",
        lambda celsius: [celsius, None],
    ),
    _pin(
        "power",
        "watts",
        Float(0, U32 // 1000),
        "power.current_draw_mw dynamic_metrics.power",
        lambda watts: [_milliwatts(watts), None],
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
        _clear_own_reasons,
    ),
    _pin("pstate", "pstate", enums.PSTATE, "performance_state", lambda pstate: [pstate]),
)
