"""The journal's records: what was injected and cleared on a node, and when."""

from __future__ import annotations

import json
from typing import NamedTuple

from decaf_model.base.clock import Now
from decaf_model.base.durations import format_instant
from decaf_model.base.tree import Tree
from decaf_model.node.fault import ALL, BARE_XID, INSTANCE_KEYS, FaultEntry, Target

INJECTED, CLEARED, SENT = "injected", "cleared", "sent"
SPLIT = "split"  # An override for all GPUs goes on as one for each, since they now differ.
SPREAD = "spread"  # A fault has made the node's other GPUs ask for a reboot.
DROPPED = "dropped"  # Records are missing here.
STEP = "step"


class Injection(NamedTuple):
    """A named fault, an Xid, `failure:MODE` or `override:BLOCK`. `values` is the block, as JSON."""

    gpu: Target
    fault: str
    xid: int | None = None
    link: int | None = None
    hca: int | None = None
    repeats: int | None = None
    id: str | None = None
    campaign: str | None = None
    episode: int | None = None
    gpu_instance_id: int | None = None
    compute_instance_id: int | None = None
    values: str | None = None

    @classmethod
    def of(cls, x: FaultEntry) -> Injection:
        episode = None if x.fault is BARE_XID else x.episode
        labels = x.id, x.campaign, episode, x.gpu_instance_id, x.compute_instance_id
        return cls(x.gpu, x.fault.name, x.xid or None, x.link, x.hca, x.repeats, *labels)

    @classmethod
    def read(cls, given: Tree) -> Injection:
        values = json.dumps(given["values"], sort_keys=True) if "values" in given else None
        return cls._make((given["gpu"], given["fault"], *map(given.get, _DETAILS), values))

    def document(self) -> Tree:
        found = {key: x for key, x in zip(("gpu", "fault", *_DETAILS), self) if x is not None}
        return found if self.values is None else {**found, "values": json.loads(self.values)}


_DETAILS = ("xid", "link", "hca", "count", "id", "campaign", "episode", *INSTANCE_KEYS)


class Actor(NamedTuple):
    """The process that took a step."""

    pid: int
    uid: int
    command: str


class Step(NamedTuple):
    """Something done to the driver. `target` is a module, a unit or a version."""

    step: str
    actor: Actor
    gpu: Target = ALL
    target: str | None = None
    refused: str | None = None

    @classmethod
    def read(cls, given: Tree) -> Step:
        actor = Actor._make(given[key] for key in Actor._fields)
        return cls(given["step"], actor, given["gpu"], given.get("target"), given.get("refused"))

    def document(self) -> Tree:
        found = {**self._asdict(), "actor": None, **self.actor._asdict()}
        return {key: value for key, value in found.items() if value is not None}


class JournalRecord(NamedTuple):
    """`sequence` counts a node's records from 1, so that a gap shows. `gpus` is for SPLIT."""

    time: str
    event: str
    what: Injection | None = None
    by: str | None = None
    sequence: int = 0
    gpus: int = 0
    step: Step | None = None

    @classmethod
    def read(cls, given: Tree) -> JournalRecord:
        what = None if given["event"] in (DROPPED, STEP) else Injection.read(given)
        sequence, gpus = (int(given.get(key, 0)) for key in ("sequence", "gpus"))
        step = Step.read(given) if given["event"] == STEP else None
        return cls(given["time"], given["event"], what, given.get("by"), sequence, gpus, step)

    def document(self) -> Tree:
        rest = {"by": self.by, "sequence": self.sequence, "gpus": self.gpus}
        return {
            "time": self.time,
            "event": self.event,
            **(self.what.document() if self.what else {}),
            **(self.step.document() if self.step else {}),
            **{key: value for key, value in rest.items() if value},
        }


class JournalState(NamedTuple):
    """The node's side of its journal.

    in_force: what is recorded as injected, and not yet as cleared.
    pending:  records of changes that have yet to be published.
    unflushed: the published records that the journal may lack. `sequence` is that of the last.
    """

    in_force: tuple[Injection, ...] = ()
    pending: tuple[JournalRecord, ...] = ()
    unflushed: tuple[JournalRecord, ...] = ()
    sequence: int = 0

    def with_step(self, step: Step, now: Now) -> JournalState:
        record = JournalRecord(format_instant(now.wall), STEP, step=step)
        return self._replace(pending=(*self.pending, record))

    def numbered(self, logged: int) -> JournalState:
        """Number the pending records. `logged` is the last that the journal has."""
        last = max(self.sequence, logged)
        pending = (record._replace(sequence=n) for n, record in enumerate(self.pending, last + 1))
        late = (record for record in self.unflushed if record.sequence > logged)
        return JournalState(self.in_force, (), (*late, *pending), last + len(self.pending))
