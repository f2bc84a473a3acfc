"""The board: its cooling, its power and its infoROM."""

from __future__ import annotations

from decaf_model.base.tree import Tree
from decaf_model.faults.bus import halved
from decaf_model.faults.needs import unless
from decaf_model.node.fault import REPLACEMENT, RESTART, Fault, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile

_SLOWDOWN = "thermal.slowdown_threshold_c"


def _has_slowdown(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.number(_SLOWDOWN) is not None, f"it has no {_SLOWDOWN}")


def _has_fans(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.number("fan.count"), "it has no fan; `set fan.count=1` gives it one")


def _reads_power(_: Profile, gpu: Gpu) -> str | None:
    paths = ("power.current_draw_mw", "dynamic_metrics.power.base_mw")
    return unless(any(gpu.number(x) is not None for x in paths), "it reports no power draw")


def _has_inforom(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.has("inforom"), "its profile has no inforom")


def _slowed(gpu: Gpu, *reasons: str) -> Tree:
    return {
        "clocks_throttle_reasons.gpu_idle": False,
        **{f"clocks_throttle_reasons.{reason}": True for reason in ("hw_slowdown", *reasons)},
        **halved(gpu, "clocks.sm_current", "clocks.graphics_current"),
    }


def _overheated(gpu: Gpu) -> Tree:
    return {
        "thermal.temperature_gpu_c": (gpu.number(_SLOWDOWN) or 0) + 2,
        "dynamic_metrics.temperature": None,
        **_slowed(gpu, "hw_thermal_slowdown", "sw_thermal_slowdown"),
    }


FAULTS = (
    Fault(
        "overheat",
        "Two degrees past slowdown, thermal throttling, and half the clocks.",
        cure=RESTART,
        needs=(_has_slowdown,),
        shows=_overheated,
    ),
    Fault(
        "power-brake",
        "The power brake is on, its counter climbs, and the clocks are halved.",
        cure=RESTART,
        shows=lambda gpu: _slowed(gpu, "hw_power_brake_slowdown"),
    ),
    Fault(
        "fan-error",
        "The fan speed gives UNKNOWN, which nvidia-smi shows as ERR!.",
        cure=REPLACEMENT,
        needs=(_has_fans,),
        symptoms=Symptoms(fan_unreadable=True),
    ),
    Fault(
        "power-reading-error",
        "The power draw gives UNKNOWN, which nvidia-smi shows as ERR!.",
        cure=RESTART,
        needs=(_reads_power,),
        symptoms=Symptoms(power_unreadable=True),
    ),
    Fault(
        "inforom-corrupted",
        "Its validation fails, so nvidia-smi warns and exits with 14.",
        cure=REPLACEMENT,
        needs=(_has_inforom,),
        shows={"inforom.corrupted": True},
    ),
)
