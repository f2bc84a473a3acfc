"""What defines a fault, and one occurrence of it on a node. The definitions are in faults/."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Final, Literal, NamedTuple, Optional, Union

from decaf_model.base.errors import DecafError, quote
from decaf_model.base.tree import Tree
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile

ALL: Final = "all"
Target = Union[int, Literal["all"]]
# The recovery ladder, from the least step to the greatest. RESTART is a reboot.
LADDER = ("none", "fabric-manager-restart", "gpu-reset", "driver-reload", "restart", "replacement")
NO_STEP, MANAGER_RESTART, RESET, RELOAD, RESTART, REPLACEMENT = LADDER
ACTION_CHANGED = 154
Need = Callable[[Profile, Gpu], Optional[str]]  # Why a GPU cannot have a fault.
# Whose processes a fault ends. The culprit is the one that its Xid names.
NOBODY, CULPRIT, EVERYONE = "nobody", "culprit", "everyone"
INSTANCE_KEYS = ("gpu_instance_id", "compute_instance_id")


class Symptoms(NamedTuple):
    """What only a fault can cause, as no field holds it. Of several faults, the worst counts."""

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
    no_adapter: bool = False
    link_errors_a_second: int = 0
    fan_unreadable: bool = False
    power_unreadable: bool = False
    no_new_work: bool = False

    def worst(self, other: Symptoms) -> Symptoms:
        return Symptoms._make(map(max, self, other))


NO_SYMPTOMS = Symptoms()


class Xid(NamedTuple):
    """`text` follows the code, after a pid if it `names_process`.

    event:         a type of NVML event that comes with it, beside that of every Xid.
    needs_process: it is logged only where there is one to name.
    """

    code: int
    text: str
    names_process: bool = False
    event: int = 0
    needs_process: bool = False


class Report(NamedTuple):
    """What the driver says of a fault: its Xids, and the recovery actions that it goes through."""

    xids: tuple[Xid, ...]
    actions: tuple[str, ...]


class Onset(NamedTuple):
    """A fault that starts with other symptoms and no action, until its Xid has come `times`."""

    symptoms: Symptoms
    times: int
    seconds_apart: float


class Fault:
    """
    xid, text:     its Xid, with `names_process` and `event`. Those of `then` follow it.
    log:           other kernel records. faults/xids.py has the names that these texts may use.
    on_open:       records that are logged for each new client.
    action:        the recovery action that the driver asks for.
    unless:        the report in place of all that, on the GPUs that a function picks.
    kills:         whose processes end.
    needs:         what it is refused without, and ends without.
    real_on:       what a new one is refused without, though an entry that is stored plays on.
    shows:         device fields by path, or a function from the GPU to those.
    counts:        added to the counters that the GPU has. All but volatile ones outlast the cure.
    takes:         the keys of an entry that say where on the GPU it is.
    modes:         the modes of `fail` that stand for it.
    is_recorded:   the GPU keeps it across a reload, as it keeps any that asks for a reset.
    """

    def __init__(
        self,
        name: str,
        about: str,
        *,
        cure: str,
        xid: int = 0,
        text: str = "",
        names_process: bool = False,
        event: int = 0,
        then: tuple[Xid, ...] = (),
        log: tuple[str, ...] = (),
        on_open: tuple[str, ...] = (),
        action: str = "none",
        unless: tuple[Callable[[Gpu], bool], Report] | None = None,
        kills: str = NOBODY,
        needs: tuple[Need, ...] = (),
        real_on: tuple[Need, ...] = (),
        symptoms: Symptoms = NO_SYMPTOMS,
        onset: Onset | None = None,
        shows: Tree | Callable[[Gpu], Tree] | None = None,
        counts: Mapping[str, int] | None = None,
        takes: tuple[str, ...] = (),
        modes: tuple[str, ...] = (),
        whole_node: bool = False,
        is_recorded: bool = False,
    ) -> None:
        self.name, self.about, self.cure, self.action = name, about, cure, action
        self.xid, self.log, self.on_open, self.kills = xid, log, on_open, kills
        self.needs, self.takes, self.modes, self.whole_node = needs, takes, modes, whole_node
        self.symptoms, self._shows, self.counts = symptoms, shows or {}, counts or {}
        self.real_on, self.onset, self._unless = real_on, onset, unless
        self._outlasts_reload = is_recorded or action != "none"
        xids = (Xid(xid, text, names_process, event), *then) if xid else ()
        self._report = Report(xids, (action,) * (action != "none"))

    def __repr__(self) -> str:
        return self.name

    def shows(self, gpu: Gpu) -> Tree:
        return self._shows(gpu) if callable(self._shows) else self._shows

    def report_on(self, gpu: Gpu) -> Report:
        return self._unless[1] if self._unless and self._unless[0](gpu) else self._report

    def xid_on(self, gpu: Gpu) -> int:
        """The first, or 0."""
        return next((xid.code for xid in self.report_on(gpu).xids), 0)

    @property
    def reports(self) -> tuple[Report, ...]:
        """On any GPU."""
        return (self._report, self._unless[1]) if self._unless else (self._report,)

    @property
    def is_countable(self) -> bool:
        """Whether it has an Xid that can be repeated. 154 only follows a change of action."""
        return self.xid not in (0, ACTION_CHANGED)

    def is_cured_by(self, step: str) -> bool:
        if step in (RESTART, REPLACEMENT):
            return LADDER.index(self.cure) <= LADDER.index(step)
        is_volatile = self.cure == NO_STEP or (self.cure == RESET and not self._outlasts_reload)
        return self.cure == step or (is_volatile and step in (RESET, RELOAD))


BARE_XID = Fault(
    "xid",
    "Only occurrences of a code, which go as soon as they are sent.",
    cure=RESET,
    takes=INSTANCE_KEYS,
)


class UnknownFault(Fault):
    """Keeps the place of a fault that another release has stored. No step cures it.

    `key` is for a fault that this release has, but whose entry has a key that it does not.
    """

    def __init__(self, name: str, key: str | None = None) -> None:
        what = f"key {quote(key)} of the fault" if key else "fault"
        super().__init__(name, f"unknown {what} {quote(name)}", cure=REPLACEMENT)


class UnknownFaultError(DecafError):
    """A name that this release has no definition for. What holds it must not be written over."""


class FaultEntry(NamedTuple):
    """One of the `faults` of overrides.yaml. It loses `at`, `after` and `pause` when it starts.

    pause:      set while it waits to be in force again. A new number gives it a new timer.
    repeated:   how often its Xid has come again during its onset.
    under_load: the GPU was lost while it computed, so the whole node asks for a reboot.
    """

    gpu: Target
    fault: Fault
    link: int | None = None
    hca: int | None = None
    code: int | None = None
    repeats: int | None = None
    id: str | None = None
    campaign: str | None = None
    episode: int | None = None
    at: str | None = None
    after: str | None = None
    lasts: str | None = None
    gpu_instance_id: int | None = None
    compute_instance_id: int | None = None
    every: str | None = None
    returns_after: str | None = None
    pause: int | None = None
    repeated: int | None = None
    under_load: bool | None = None
    cleared: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[object, ...]:
        """Entries that share this are episodes of one fault."""
        place = self.link, self.hca, self.gpu_instance_id, self.compute_instance_id
        return self.gpu, self.fault, place, self.id, self.campaign

    @property
    def xid(self) -> int:
        return self.code or self.fault.xid

    @property
    def is_waiting(self) -> bool:
        return bool(self.at or self.after) or self.fault is BARE_XID

    @property
    def is_timed(self) -> bool:
        return bool(self.lasts) or self.is_waiting

    @property
    def has_begun(self) -> bool:
        """It is in force, or has been and will be again."""
        return bool(self.pause) or not self.is_waiting

    @property
    def is_in_onset(self) -> bool:
        onset = self.fault.onset
        return onset is not None and (self.repeats or 1) + (self.repeated or 0) < onset.times

    @property
    def symptoms(self) -> Symptoms:
        onset = self.fault.onset
        return onset.symptoms if onset and self.is_in_onset else self.fault.symptoms

    def actions_on(self, gpu: Gpu) -> tuple[str, ...]:
        """The recovery actions that it has gone through, of which the last holds."""
        is_silent = self.is_in_onset or "action" in self.cleared
        return () if is_silent else self.fault.report_on(gpu).actions

    @property
    def key(self) -> FaultEntry:
        """What stays the same while it is in force."""
        has_changed = self.cleared or self.repeated or self.under_load
        return self._replace(cleared=(), repeated=None, under_load=None) if has_changed else self

    @property
    def label(self) -> str:
        """The key as text. Stored timers have it, and in the first release it named no field."""
        first = (x for x in self[2:_UNNAMED] if x is not None)
        later = zip(self._fields[_UNNAMED:-1], self.key[_UNNAMED:-1])
        return json.dumps(
            [self.gpu, self.fault.name, *first, *(x for x in later if x[1] is not None)]
        )

    @property
    def started(self) -> FaultEntry:
        return self._replace(at=None, after=None, pause=None)

    def paused(self, duration: str) -> FaultEntry:
        """Gone without a trace, to come back afresh."""
        return self.key._replace(at=None, after=duration, pause=(self.pause or 0) + 1)

    @property
    def counts(self) -> dict[str, int]:
        own = self.fault.counts.items()
        return {path: count for path, count in own if scope_of(path) not in self.cleared}

    def without(self, *parts: str) -> FaultEntry:
        """No longer showing its `volatile` or `aggregate` counts, or its `action`."""
        had = {*map(scope_of, self.fault.counts), self.fault.action != "none" and "action"}
        return self._replace(
            cleared=tuple(sorted({*self.cleared, *(x for x in parts if x in had)}))
        )

    def link_on(self, profile: Profile, index: int) -> int:
        return min(profile.active_links(index), default=0) if self.link is None else self.link

    def adapter_on(self, profile: Profile, index: int) -> int:
        return profile.adapters_beside(index).start if self.hca is None else self.hca

    def age_key(self, profile: Profile, index: int) -> str:
        """The name under which a GPU's past has the age of a fault of an adapter."""
        return f"mlx5_{self.adapter_on(profile, index)}/{self.fault.name}"

    def document(self) -> Tree:
        values = (self.gpu, self.fault.name, *self[2:-1], list(self.cleared) or None)
        return {key: value for key, value in zip(ENTRY_KEYS, values) if value is not None}


_UNNAMED = FaultEntry._fields.index("lasts") + 1
_SPELLINGS = {"fault": "name", "repeats": "count", "lasts": "for"}
ENTRY_KEYS = tuple(_SPELLINGS.get(name, name) for name in FaultEntry._fields)


class Timer(NamedTuple):
    """An entry's start and end on the monotonic clock, so that setting the date moves neither.

    `request` is the start that was asked for, which the entry itself loses. `batch` is a checksum
    of all the faults that were asked for with it. Both tell when the same is asked for again.
    """

    start: float
    end: float | None
    request: str | None = None
    batch: int = 0


def scope_of(path: str) -> str | None:
    """Which of NVML's two ways to clear ECC counts reaches a counter."""
    return "volatile" if "volatile" in path else "aggregate" if path.startswith("ecc.") else None
