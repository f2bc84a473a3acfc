"""Commands that pin one reading."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from decaf_model.base.kinds import PERCENT, U32, Enum, Float
from decaf_model.base.schema import Field, List
from decaf_model.base.tree import Tree
from decaf_model.changes.edit import ChangeRequest, Edit, asks_to_clear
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


class PinReading(ChangeRequest):
    """Writes a value to each of `paths`. A None there switches a dynamic metric off."""

    paths: ClassVar[tuple[str, ...]]

    def values(self) -> Sequence[object]:
        raise NotImplementedError

    def apply(self, edit: Edit) -> None:
        for path, value in zip(self.paths, self.values()):
            edit.put(path, value)

    def undo(self, edit: Edit) -> None:
        edit.revert(*self.paths)


class PinTemperature(PinReading):
    command = "temp"
    params = (Field("celsius", CELSIUS, required=True),)
    paths = ("thermal.temperature_gpu_c", "dynamic_metrics.temperature")

    def __init__(self, arguments: Tree) -> None:
        self.celsius: int | None = arguments.get("celsius")

    def values(self) -> Sequence[object]:
        return [self.celsius, None]


class PinPower(PinReading):
    command = "power"
    params = (Field("watts", Float(0, U32 // 1000), required=True),)
    paths = ("power.current_draw_mw", "dynamic_metrics.power")

    def __init__(self, arguments: Tree) -> None:
        self.watts: float = arguments.get("watts") or 0

    def values(self) -> Sequence[object]:
        return [round(self.watts * 1000), None]


class PinFan(ChangeRequest):
    command = "fan"
    params = (Field("percent", PERCENT, required=True),)

    def __init__(self, arguments: Tree) -> None:
        self.percent: int | None = arguments.get("percent")

    def apply(self, edit: Edit) -> None:
        edit.put("fan.speed_percent", self.percent)
        fanless = [gpu.index for gpu in edit.gpus() if not gpu.number("fan.count")]
        if len(fanless) == len(edit.indexes):
            edit.put("fan.count", 1)
            return
        for index in fanless:
            Edit(edit.draft, index).put("fan.count", 1)

    def undo(self, edit: Edit) -> None:
        edit.revert("fan.speed_percent", "fan.count")


class PinUtilization(PinReading):
    command = "util"
    params = (Field("percent", PERCENT, required=True),)
    paths = ("utilization.gpu", "utilization.memory", "dynamic_metrics.utilization")

    def __init__(self, arguments: Tree) -> None:
        self.percent: int | None = arguments.get("percent")

    def values(self) -> Sequence[object]:
        return [self.percent, self.percent, None]


class PinClocks(PinReading):
    command = "clocks"
    params = (Field("mhz", MHZ, required=True),)
    paths = ("clocks.sm_current", "clocks.graphics_current")

    def __init__(self, arguments: Tree) -> None:
        self.mhz: int | None = arguments.get("mhz")

    def values(self) -> Sequence[object]:
        return [self.mhz, self.mhz]


class PinThrottleReasons(PinReading):
    command = "throttle"
    params = (Field("reasons", List(REASON, 32, loose=True), required=True),)
    paths = tuple(f"clocks_throttle_reasons.{reason}" for reason in enums.THROTTLE_REASONS)

    def __init__(self, arguments: Tree) -> None:
        self.reasons: list[str] = arguments.get("reasons") or []

    def values(self) -> Sequence[object]:
        return [reason in self.reasons for reason in enums.THROTTLE_REASONS]

    def apply(self, edit: Edit) -> None:
        clears = asks_to_clear(self.command, "none", self.reasons)
        super().apply(edit)
        if clears:  # For all GPUs, that also ends the reasons that this batch has given one.
            for gpu_edit in edit.overriding("clocks_throttle_reasons"):
                gpu_edit.drop(*self.paths)


class PinPerformanceState(PinReading):
    command = "pstate"
    params = (Field("pstate", enums.PSTATE, required=True),)
    paths = ("performance_state",)

    def __init__(self, arguments: Tree) -> None:
        self.pstate: str | None = arguments.get("pstate")

    def values(self) -> Sequence[object]:
        return [self.pstate]


COMMANDS = (
    PinTemperature,
    PinPower,
    PinFan,
    PinUtilization,
    PinClocks,
    PinThrottleReasons,
    PinPerformanceState,
)
