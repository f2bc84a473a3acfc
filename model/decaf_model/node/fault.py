"""What defines a fault, and one occurrence of it on a node. The definitions are in faults/."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Final, Literal, Optional, Union

from decaf_model.base.tree import Tree
from decaf_model.base.values import Value
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile

ALL: Final = "all"
Target = Union[int, Literal["all"]]
# The recovery ladder, from the least step to the greatest. RESTART is a reboot.
LADDER = ("none", "fabric-manager-restart", "gpu-reset", "driver-reload", "restart", "replacement")
NO_STEP, MANAGER_RESTART, RESET, RELOAD, RESTART, REPLACEMENT = LADDER
ACTION_CHANGED = 154
Need = Callable[[Profile, Gpu], Optional[str]]  # Why a GPU cannot have a fault.


class Symptoms(Value):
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

    def worst(self, other: Symptoms) -> Symptoms:
        return Symptoms._make(map(max, self, other))


NO_SYMPTOMS = Symptoms()


class Fault:
    """
    xid, text:     its Xid, and the words after the code. `names_process` puts a pid before them.
    log:           other kernel records. faults/xids.py has the names that these texts may use.
    on_open:       records that are logged for each new client.
    action:        the recovery action that the driver asks for.
    shows:         device fields by path, or a function from the GPU to those.
    counts:        added to the GPU's counters. Those that are not volatile outlast the cure.
    takes:         the keys of an entry that say where on the GPU it is.
    modes:         the modes of `fail` that stand for it.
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
        log: tuple[str, ...] = (),
        on_open: tuple[str, ...] = (),
        action: str = "none",
        needs: tuple[Need, ...] = (),
        symptoms: Symptoms = NO_SYMPTOMS,
        shows: Tree | Callable[[Gpu], Tree] | None = None,
        counts: Mapping[str, int] | None = None,
        takes: tuple[str, ...] = (),
        modes: tuple[str, ...] = (),
        whole_node: bool = False,
    ) -> None:
        self.name, self.about, self.cure, self.action = name, about, cure, action
        self.xid, self.text, self.names_process, self.log = xid, text, names_process, log
        self.needs, self.takes, self.modes, self.whole_node = needs, takes, modes, whole_node
        self.on_open = on_open
        self.symptoms, self._shows, self.counts = symptoms, shows or {}, counts or {}

    def __repr__(self) -> str:
        return self.name

    def shows(self, gpu: Gpu) -> Tree:
        return self._shows(gpu) if callable(self._shows) else self._shows

    @property
    def is_countable(self) -> bool:
        """Whether it has an Xid that can be repeated. 154 only follows a change of action."""
        return self.xid not in (0, ACTION_CHANGED)

    def is_cured_by(self, step: str) -> bool:
        """A GPU remembers across a reload that it has asked for a reset."""
        if step in (RESTART, REPLACEMENT):
            return LADDER.index(self.cure) <= LADDER.index(step)
        is_volatile = self.cure == NO_STEP or (self.cure == RESET and self.action == "none")
        return self.cure == step or (is_volatile and step in (RESET, RELOAD))


BARE_XID = Fault(
    "xid", "Only occurrences of a code, which go as soon as they are sent.", cure=RESET
)


class FaultEntry(Value):
    """One of the `faults` of overrides.yaml. It loses `at` and `after` when it starts."""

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
    cleared: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[object, ...]:
        """Entries that share this are episodes of one fault."""
        return self.gpu, self.fault, self.link, self.hca, self.id, self.campaign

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
    def key(self) -> FaultEntry:
        """What stays the same while its counts are cleared."""
        return self._replace(cleared=()) if self.cleared else self

    @property
    def label(self) -> str:
        """The key as text."""
        return json.dumps([self.gpu, self.fault.name, *(x for x in self[2:-1] if x is not None)])

    @property
    def started(self) -> FaultEntry:
        return self._replace(at=None, after=None)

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


_SPELLINGS = {"fault": "name", "repeats": "count", "lasts": "for"}
ENTRY_KEYS = tuple(_SPELLINGS.get(name, name) for name in FaultEntry._fields)


class Timer(Value):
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
