"""The keys of a scorecard: how to read alerts, what is expected of them, and the gate."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from decaf_model.base import document, files
from decaf_model.base.document import Item
from decaf_model.base.durations import DURATION, LENGTH, parse_duration
from decaf_model.base.errors import DecafError, Warn, ignore, nearest
from decaf_model.base.kinds import BOOL, UINT, Float, Kind, Reader, Text, Version
from decaf_model.base.schema import Block, Field, List, Map
from decaf_model.base.tree import Tree
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.fault import BARE_XID
from decaf_model.spec.fields import DEVICE_ENTRY

OVERRIDE = "override:"
FAILURE = "failure:"


class _Percent(Float):
    def parse(self, text: str) -> float:
        if not text.endswith("%"):  # 1 could be 1% or all.
            raise ValueError
        return super().parse(text[:-1])

    def schema(self) -> Tree:
        return {"type": "string", "pattern": "^[0-9.]+ ?%$"}


class _Offset(Kind):
    expects = "a duration such as 3s or -1m"

    def parse(self, text: str) -> float:
        length = parse_duration(DURATION.parse(text.lstrip("+-")))
        return -length if text.startswith("-") else length


_FAULT_NAMES = (
    *FAULTS,
    BARE_XID.name,
    *sorted({FAILURE + mode for fault in FAULTS.values() for mode in fault.modes}),
    *(OVERRIDE + block for block in DEVICE_ENTRY.keys),
)


class _FaultPattern(Text):
    def read(self, item: Item, path: str, reader: Reader) -> str:
        pattern = str(super().read(item, path, reader)).lower()
        if not any(fnmatchcase(name, pattern) for name in _FAULT_NAMES):
            hint = nearest(pattern, _FAULT_NAMES)
            raise reader.error(item, path, f"no fault is {pattern!r}; the nearest is {hint!r}")
        return pattern


_WORD, _PERCENT = Text(253, r".+", "a name"), _Percent(0, 100)
_PERCENT.expects = "a percentage such as 95%"
_WORDS = List(_WORD, 1000, loose=True)
_FAULTS = List(_FaultPattern(253, r".+", "a fault's name"), 1000, loose=True)
EXPECTATION = Block(
    Field("faults", _FAULTS, "Names, in which `*` stands for any text", required=True),
    Field("alerts", _WORDS, "Only these answer them. If absent, those about such a fault do"),
    Field("deadline", LENGTH, "In place of the scorecard's"),
    Field("grace", DURATION, "In place of the scorecard's"),
)
GATE = (
    Field("gate.min_detected", _PERCENT, "Faults found by their deadline"),
    Field("gate.max_wrong_gpu", UINT, "Faults for which another GPU was blamed"),
    Field("gate.max_false_alarms", UINT, "Alerts that no fault or step explains"),
    Field("gate.max_detect_p95", DURATION, "Time to detect. A missed fault counts as never"),
    Field("gate.max_clear_p95", DURATION, "Time to clear"),
    Field("gate.max_uncleared", UINT, "Faults whose alert outlived them by over `grace`"),
    Field("gate.min_repaired", _PERCENT, "Of the faults that need a step, those that one cured"),
    Field("gate.max_repair_p95", DURATION, "Time to repair. An unrepaired fault counts as never"),
    Field("gate.max_excessive", UINT, "Faults cured by a greater step than was needed"),
    Field("gate.max_idle_steps", UINT, "Steps that were refused or cured nothing"),
    Field("gate.max_healthy_resets", UINT, "Resets of a GPU that had no fault"),
    Field("gate.max_regressions", UINT, "Against the baseline, if one is given"),
)
SCORECARD = Block(
    Field("version", Version(1)),
    Field("labels.host", _WORDS, "Labels that name the host, tried before the usual ones"),
    Field("labels.gpu", _WORDS, "Labels with a GPU's index, UUID or PCI address, likewise"),
    Field("hosts", Map(_WORD, _WORD), "From a label's value to the inventory's name"),
    Field("ignore_other_hosts", BOOL, "Leave out alerts that match no host", default=False),
    Field("ignore_alerts", _WORDS, "Left out, as `Watchdog` and `InfoInhibitor` always are"),
    Field("ignore_faults", _FAULTS, "Not scored, though they still explain alerts"),
    Field("expect", List(EXPECTATION, 1000), "The first entry that names a fault holds for it"),
    Field("deadline", LENGTH, "From a fault's start to its alert", default="5m"),
    Field("grace", DURATION, "From a fault's end to its alert's start or end", default="1m"),
    Field("tolerance", DURATION, "An alert may start this long before its fault", default="2s"),
    Field("clock_offsets", Map(_WORD, _Offset()), "How far a host's clock was ahead"),
    Field("timezone", _WORD, "Of a file's times that have none, such as `Europe/Oslo`"),
    Field("max_gap", LENGTH, "The longest that Prometheus may have gone unscraped", default="2m"),
    *GATE,
)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


class Expectation(NamedTuple):
    is_scored: bool
    is_setting: bool
    deadline: float
    grace: float
    alerts: tuple[str, ...]


class Scorecard:
    def __init__(self, given: Tree) -> None:
        given = _given(given)
        self.deadline, self.grace, self.tolerance, self.max_gap = (
            parse_duration(given.get(key, SCORECARD.keys[key].default))
            for key in ("deadline", "grace", "tolerance", "max_gap")
        )
        labels = _given(given.get("labels", {}))
        self.host_labels: list[str] = labels.get("host", [])
        self.gpu_labels: list[str] = labels.get("gpu", [])
        self.hosts: dict[str, str] = _given(given.get("hosts", {}))
        self.clock_offsets: dict[str, float] = _given(given.get("clock_offsets", {}))
        self.ignores_other_hosts: bool = given.get("ignore_other_hosts", False)
        self.timezone: str | None = given.get("timezone")
        self.gate = _given(given.get("gate", {}))
        self.checks_clearing = bool(self.gate.keys() & {"max_uncleared", "max_clear_p95"})
        self._given = given
        # A large drill asks these for each fault and alert, and has few names.
        self.of = functools.cache(self._of)
        self.expects = functools.cache(self._expects)
        self.ignores = functools.cache(self._ignores)

    def _of(self, fault: str) -> Expectation:
        entries = map(_given, self._given.get("expect", ()))
        entry = next((x for x in entries if _matches(fault, x["faults"])), {})
        # An override may be only a setting, so it counts if some entry asks for it by its kind.
        is_asked_for = any(x.startswith(OVERRIDE) for x in entry.get("faults", ()))
        is_setting = fault.startswith(OVERRIDE) and not is_asked_for
        return Expectation(
            not is_setting and not _matches(fault, self._given.get("ignore_faults", ())),
            is_setting,
            parse_duration(entry["deadline"]) if "deadline" in entry else self.deadline,
            parse_duration(entry["grace"]) if "grace" in entry else self.grace,
            tuple(entry.get("alerts", ())),
        )

    def _expects(self, alert: str, fault: str) -> bool:
        return _matches(alert, self.of(fault).alerts)

    def _ignores(self, alert: str) -> bool:
        return _matches(alert, ("Watchdog", "InfoInhibitor", *self._given.get("ignore_alerts", ())))


def _given(block: Tree) -> Tree:
    return {key: value for key, value in block.items() if value is not None}


def read(item: Item, source: str = "") -> Scorecard:
    given = SCORECARD.read(item, "", Reader(source)) if item.value else {}
    # Taken as absent, these would let any drill pass.
    for number, entry in enumerate(given.get("expect") or ()):
        if "alerts" in entry and not entry["alerts"]:
            raise DecafError(f"expect[{number}].alerts: give a name, or remove the key", source)
    if "gate" in given and not given["gate"]:
        raise DecafError("gate: give a threshold, or remove the key", source)
    if blank := [key for key, value in given.get("gate", {}).items() if value is None]:
        raise DecafError(f"gate.{blank[0]}: give a value, or remove the key", source)
    if not _given(given):
        raise DecafError("the scorecard is empty", source)
    return Scorecard(given)


def load(path: str, warn: Warn = ignore) -> Scorecard:
    return read(document.parse(files.read_bytes(path), path, warn), path)
