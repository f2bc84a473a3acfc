"""A fault's definition, as typed values. faults/definition_keys.py has what users write."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from decaf_model.base.durations import parse_duration
from decaf_model.base.tree import Tree
from decaf_model.node import fault_options
from decaf_model.node.drivers import EVERY_DRIVER, DriverRanges, includes, ranges_of
from decaf_model.node.gpu import Gpu, top_of
from decaf_model.node.work import WorkEffects
from decaf_model.spec.fields import DEVICE, MASKED_BY

ACTION_CHANGED = 154  # The Xid that the driver logs for each new recovery action.
# Whose processes a fault ends. The culprit is the one that its Xid names.
NOBODY, CULPRIT, EVERYONE = "nobody", "culprit", "everyone"
INSTANCE_KEYS = ("gpu_instance_id", "compute_instance_id")
# For each value of `affects`, the options that say where the fault is.
PLACES_OF = {
    "gpu": (),
    "process": INSTANCE_KEYS,
    "nvlink": ("link",),
    "infiniband": ("hca",),
    "node": (),
}
# The parts that can be replaced, and for each value of `affects` the one that is usually at fault.
PARTS = ("gpu", "adapter", "nvswitch", "host")
BOARD, ADAPTER, SWITCH, HOST = PARTS
USUAL_PARTS = {"infiniband": ADAPTER, "node": HOST}
# The types of NVML event that only a fault raises.
EVENTS = {
    "single_bit_ecc_storm": 0x200,
    "dram_retirement": 0x400,
    "dram_retirement_failure": 0x800,
    "non_fatal_poison": 0x1000,
    "fatal_poison": 0x2000,
    "gpu_unavailable": 0x4000,
}
_BLOCKS_WITH_RATES = ("clocks_throttle_reasons", "power", "dynamic_metrics")
# For each key of `errors` but `stall`, its field of Symptoms.
SYMPTOM_OF = {
    "gpu_lost": "lost",
    "gpu_missing": "missing",
    "gpu_init_fails": "no_adapter",
    "calls_hang": "hung",
    "reset_required": "reset_required",
    "no_new_processes": "no_new_work",
    "fan_unreadable": "fan_unreadable",
    "power_unreadable": "power_unreadable",
    "pcie_replays_per_second": "replays_a_second",
    "pcie_acs_on": "acs_on",
    "nvlink_down": "link_down",
    "nvlink_errors_per_second": "link_errors_a_second",
    "ib_port_down": "port_down",
    "ib_port_flaps": "port_flaps",
    "ib_rate_degraded": "port_degraded",
    "ib_port_errors": "port_errors",
    "ib_adapter_missing": "hca_missing",
    "ib_pcie_narrow": "hca_pcie_narrow",
    "ib_issm_missing": "issm_missing",
    "fabric_manager_down": "no_fabric_manager",
    "fabric_manager_mismatch": "fabric_manager_mismatch",
    "driver_not_loaded": "no_driver",
    "version_mismatch": "version_mismatch",
}


class Symptoms(NamedTuple):
    """What only a fault can cause, as no field holds it."""

    lost: bool = False
    missing: bool = False
    hung: bool = False
    reset_required: bool = False
    stall_ms: int = 0
    replays_a_second: int = 0
    link_down: bool = False
    port_down: bool = False
    port_flaps: bool = False
    port_degraded: bool = False
    port_errors: bool = False
    no_fabric_manager: bool = False
    no_driver: bool = False
    version_mismatch: bool = False
    fabric_manager_mismatch: bool = False
    no_adapter: bool = False
    link_errors_a_second: int = 0
    fan_unreadable: bool = False
    power_unreadable: bool = False
    no_new_work: bool = False
    hca_missing: bool = False
    hca_pcie_narrow: bool = False
    issm_missing: bool = False
    acs_on: bool = False

    def worst(self, other: Symptoms) -> Symptoms:
        """Combine two faults' symptoms, taking the worse of each."""
        return Symptoms._make(map(max, self, other))


NO_SYMPTOMS = Symptoms()


class Xid(NamedTuple):
    code: int
    text: str
    names_process: bool = False
    only_with_process: bool = False
    drivers: DriverRanges = EVERY_DRIVER


class LogRecord(NamedTuple):
    """A kernel record that is no Xid. Its text may have several lines."""

    text: str
    level: str = "warning"
    drivers: DriverRanges = EVERY_DRIVER


class AerError(NamedTuple):
    """PCIe errors of one type. spec/aer.py has the names, and the values of `at`."""

    error: str
    times: int = 1
    at: str = "gpu"


class FaultReading(NamedTuple):
    """A device field's value under a fault: `value`, or else one scaled from the field `source`."""

    path: str
    value: Any = None
    source: str | None = None
    percent: int = 100
    add: int = 0
    optional: bool = False

    def lacking_on(self, gpu: Gpu) -> str | None:
        """Return the field or block without which the GPU cannot show this reading."""
        if self.source:
            return self.source if gpu.number(self.source) is None else None
        block = top_of(self.path)
        # Every GPU can be throttled, whether or not its profile lists the reasons.
        if block in (self.path, "clocks_throttle_reasons") or self.value is None:
            return None
        return None if gpu.has(block) else block

    def value_on(self, gpu: Gpu) -> Any:
        """Return the value on a GPU that can show it, within the field's range."""
        if not self.source:
            return self.value
        usual = gpu.number(self.source) or 0
        scaled = usual * self.percent // 100
        if usual > 0 and self.percent > 0:
            scaled = max(1, scaled)
        field: Any = DEVICE.find(self.path)
        return min(max(scaled + self.add, field.kind.low), field.kind.high)


class Stage(NamedTuple):
    """A fault from `seconds` after its start until its next stage, or its effects on peers.

    `xids`, `log`, `events` and `kills` happen once, as the stage begins. `counters` and `aer` are
    what this stage adds. The rest lasts, and includes what earlier stages have left in force.

    actions: the recovery actions that the GPU goes through, of which the last holds.
    """

    seconds: float = 0
    xids: tuple[Xid, ...] = ()
    log: tuple[LogRecord, ...] = ()
    events: tuple[int, ...] = ()
    kills: str = NOBODY
    counters: Mapping[str, int] = {}
    readings: tuple[FaultReading, ...] = ()
    symptoms: Symptoms = NO_SYMPTOMS
    actions: tuple[str, ...] = ()
    log_on_init: tuple[LogRecord, ...] = ()
    peers: Peers | None = None
    aer: tuple[AerError, ...] = ()
    work: WorkEffects = WorkEffects()

    @property
    def xid(self) -> int:
        """Return the code of its first Xid, or 0."""
        return self.xids[0].code if self.xids else 0

    @property
    def changes_more_than_numbers(self) -> bool:
        """Return whether it changes a text, a list or the rate at which a GPU's counter climbs."""
        for reading in self.readings:
            field: Any = DEVICE.find(reading.path)
            if reading.value is None and not reading.source:
                return True  # It may be a whole block.
            if field.kind.slot != "int" or top_of(reading.path) in _BLOCKS_WITH_RATES:
                return True
        return bool(self.symptoms.replays_a_second)

    def on_driver(self, version: str) -> Stage:
        """Return it with only the Xids and the records that this version of the driver has."""
        return self._replace(
            xids=tuple(xid for xid in self.xids if includes(xid.drivers, version)),
            log=_on_driver(self.log, version),
            log_on_init=_on_driver(self.log_on_init, version),
        )

    def readings_on(self, gpu: Gpu) -> Tree:
        """Return the values that it gives this GPU's fields, by path."""
        values: Tree = {}
        for reading in self.readings:
            if not reading.lacking_on(gpu):
                if reading.path in MASKED_BY:
                    values[MASKED_BY[reading.path]] = None
                values[reading.path] = reading.value_on(gpu)
        return values


class Peers(NamedTuple):
    """What a fault does to other GPUs. `gpus` is `all`, `others` or `nvlink`."""

    gpus: str
    only_under_load: bool
    effects: Stage


class Variant(NamedTuple):
    """A fault as it goes on some architectures. `refusal` says why none of them has it."""

    architectures: tuple[str, ...]
    stages: tuple[Stage, ...]
    refusal: str | None


class Fault:
    """A definition that faults/format.py has checked. `digest` tells it from every other.

    Its stages have the defaults of its `options`, but for those that are `chosen`.
    """

    def __init__(self, document: Tree, digest: str, chosen: fault_options.Chosen = ()) -> None:
        self.document = document
        self.digest = digest
        self.chosen = chosen
        self.options: list[Tree] = document.get("options", [])
        self.name: str = document["name"]
        self.description: str = document.get("description", "")
        self.cure: str = document["cure"]
        self.affects: str = document.get("affects", "gpu")
        self.part: str = document.get("part") or USUAL_PARTS.get(self.affects, BOARD)
        self.needs: tuple[str, ...] = tuple(document.get("needs", ()))
        self.fail_modes: tuple[str, ...] = tuple(document.get("fail_modes", ()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fault):
            return False
        return (self.name, self.digest, self.chosen) == (other.name, other.digest, other.chosen)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return self.name

    def with_options(self, chosen: fault_options.Chosen | None) -> Fault:
        return _with_options(self, chosen) if chosen and self.options else self

    @functools.cached_property
    def size(self) -> int:
        """Return its length as JSON."""
        return len(json.dumps(self.document))

    @property
    def whole_node(self) -> bool:
        return self.affects == "node"

    @property
    def places(self) -> tuple[str, ...]:
        """Return the options that say where on its GPU it is."""
        return PLACES_OF[self.affects]

    @functools.cached_property
    def variants(self) -> list[Variant]:
        """Return the usual variant, which names no architecture, and then the others."""
        keys = fault_options.resolved(self.document, dict(self.chosen))
        variants = [_variant(keys)]
        for changes in keys.get("variants", ()):
            variants.append(_variant({**keys, **changes}))
        return variants

    def variant_on(self, gpu: Gpu) -> Variant:
        for variant in self.variants[1:]:
            if gpu.text("architecture") in variant.architectures:
                return variant
        return self.variants[0]

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Return the stages of the usual variant."""
        return self.variants[0].stages

    @functools.cached_property
    def every_stage(self) -> list[Stage]:
        """Return the stages of all variants."""
        stages: list[Stage] = []
        for variant in self.variants:
            stages += variant.stages
        return stages

    @functools.cached_property
    def may_spread(self) -> bool:
        return any(stage.peers for stage in self.every_stage)

    @property
    def xid(self) -> int:
        """Return the Xid with which the usual variant starts, or 0."""
        return self.stages[0].xid

    @property
    def is_countable(self) -> bool:
        """Return whether it starts with an Xid that can be repeated."""
        return self.xid not in (0, ACTION_CHANGED)

    @property
    def survives_reload(self) -> bool:
        """Return whether the GPU itself remembers it, as it does whatever has set an action."""
        has_action = any(stage.actions for stage in self.every_stage)
        return has_action or bool(self.document.get("survives_reload"))


@functools.lru_cache(256)
def _with_options(fault: Fault, chosen: fault_options.Chosen) -> Fault:
    return Fault(fault.document, fault.digest, chosen)


def _variant(keys: Tree) -> Variant:
    stages = [_stage(keys, {}, Stage())]
    errors = dict(keys.get("errors", {}))
    for later in keys.get("stages", ()):
        stages.append(_stage(later, errors, stages[-1]))
        errors.update(later.get("errors", {}))
    return Variant(tuple(keys.get("architectures", ())), tuple(stages), keys.get("refuse"))


def _stage(keys: Tree, earlier_errors: Tree, earlier: Stage) -> Stage:
    readings = {reading.path: reading for reading in earlier.readings}
    for path in sorted(keys.get("readings", ())):
        readings[path] = _reading(path, keys["readings"][path])
    actions = keys.get("recovery_action", earlier.actions)
    return Stage(
        seconds=parse_duration(keys.get("after", "0")),
        xids=tuple(_xid(xid) for xid in keys.get("xids", ())),
        log=_records(keys.get("log", ())),
        events=tuple(EVENTS[name] for name in keys.get("events", ())),
        kills=keys.get("kills", NOBODY),
        counters=keys.get("counters", {}),
        aer=tuple(AerError(**error) for error in keys.get("aer", ())),
        readings=tuple(readings.values()),
        work=earlier.work.followed_by(keys.get("work", {})),
        symptoms=_symptoms({**earlier_errors, **keys.get("errors", {})}),
        actions=tuple(action for action in actions if action != "none"),
        log_on_init=_records(keys["log_on_init"]) if "log_on_init" in keys else earlier.log_on_init,
        peers=_peers(keys["peers"]) if "peers" in keys else earlier.peers,
    )


def _peers(keys: Tree) -> Peers:
    return Peers(keys["gpus"], keys.get("when") == "under_load", _stage(keys, {}, Stage()))


def _xid(keys: Tree) -> Xid:
    return Xid(**keys)._replace(drivers=ranges_of(keys.get("drivers")))


def _records(records: Iterable[str | Tree]) -> tuple[LogRecord, ...]:
    return tuple(map(_record, records))


def _record(keys: str | Tree) -> LogRecord:
    if isinstance(keys, str):
        return LogRecord(keys)
    text = "\n".join(keys["lines"])
    return LogRecord(text, keys.get("level", "warning"), ranges_of(keys.get("drivers")))


def _on_driver(records: Iterable[LogRecord], version: str) -> tuple[LogRecord, ...]:
    return tuple(record for record in records if includes(record.drivers, version))


def _reading(path: str, keys: Any) -> FaultReading:
    if not isinstance(keys, dict):
        return FaultReading(path, keys)
    optional = keys.get("optional", False)
    if "value" in keys:
        return FaultReading(path, keys["value"], optional=optional)
    source = keys.get("from", path)
    return FaultReading(path, None, source, keys.get("percent", 100), keys.get("add", 0), optional)


def _symptoms(errors: Tree) -> Symptoms:
    fields: Tree = {SYMPTOM_OF[key]: value for key, value in errors.items() if key != "stall"}
    fields["stall_ms"] = round(1000 * parse_duration(errors.get("stall", "0")))
    if fields.get("missing"):
        fields["lost"] = True
    if fields.get("fabric_manager_mismatch"):
        fields["no_fabric_manager"] = True
    return Symptoms(**fields)
