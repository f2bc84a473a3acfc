"""A node as the JSON that the state file carries for the next writer, who then parses no YAML.

Its keys are only ever added to, so that a release can take over from a newer one after a rollback.
The history's two rings follow the JSON as they are, and the JSON has their sizes.
"""

from __future__ import annotations

import json

from decaf_model.base.running import Running
from decaf_model.base.tree import Tree
from decaf_model.node.fault import FaultEntry, Timer
from decaf_model.node.history import EventHistory, GpuCounters, RateCounter
from decaf_model.node.lifecycle import DriverState, Job
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.overrides import Overrides
from decaf_model.node.profile import Profile
from decaf_model.node.records import Injection, JournalRecord, JournalState, documents_of
from decaf_model.node.settings import GpuSettings
from decaf_model.spec import mig

_MARKS = ("origin", "origin_wall_us", "last_id", "loaded_after", "last_dropped")
_OF_A_PAST = ("action", "fault", "accounted", "accounting_cleared")
# Older releases read these fields of a job by position, and no more. The others go by key.
_JOB_BY_POSITION = ("running", "gpus", "fields", "pending_kill", "allocated")
_JOB_BY_KEY = tuple(name for name in Job._fields if name not in _JOB_BY_POSITION)


def encode(node: Node, heap: tuple[int, int]) -> bytes:
    """`heap` is for the compiler."""
    history, journal_state = node.history, node.journal_state
    kept: Tree = {
        "name": node.name,
        "profile": node.profile.document,
        "overrides": node.overrides.document(),
        "config_stamp": node.config_stamp,
        "overrides_stamp": node.overrides_stamp,
        "unsaved": node.unsaved,
        **node.driver._asdict(),
        "driver": {index: _of_settings(own) for index, own in node.settings.items()},
        "in_force": [each.document() for each in journal_state.in_force],
        "backlog": documents_of(journal_state.unflushed),
        "sequence": journal_state.sequence,
        "history": {
            **{name: getattr(history, name) for name in _MARKS},
            "last_unsaid": history.last_unlogged,
            "events": len(history.events),
            "messages": len(history.ring),
            "kept": _of_pasts(history),
        },
        "heap": heap,
    }
    if node.driver_state != DriverState():
        kept["life"] = _of_life(node.driver_state)
    if node.overrides.faults:
        from decaf_model.faults import entries

        kept["fault_definitions"] = entries.definitions_for_state(node.overrides)
    if node.played:
        kept["played"] = node.played
    if node.clock:
        timers = {entry.label: timer for entry, timer in node.timers.items()}
        kept["timers"] = {label: timer[:2] for label, timer in timers.items()}
        kept["timer_requests"] = {label: timer[2:] for label, timer in timers.items()}
        kept["timers_boot"], kept["timers_epoch"] = node.clock
    line = json.dumps(kept, separators=(",", ":"), check_circular=False).encode()
    return b"".join((line, b"\n", history.events, history.ring))


def decode(text: bytes) -> tuple[Node, tuple[int, int]]:
    line, _, rings = text.partition(b"\n")
    kept = json.loads(line)
    past, overrides = kept["history"], _overrides(kept["overrides"], kept.get("fault_definitions"))
    events, ring = rings[: past["events"]], rings[past["events"] :]
    marks = {name: past[name] for name in _MARKS}
    in_force, unflushed = kept.get("in_force", ()), kept.get("backlog", ())
    node = Node(
        kept["name"],
        Profile(kept["profile"]),
        overrides,
        {int(index): _settings(own) for index, own in kept.get("driver", {}).items()},
        _timers(kept, overrides.faults) if "timers" in kept else {},
        (kept["timers_boot"], kept["timers_epoch"]) if "timers" in kept else None,
        DriverSetup(**{name: kept[name] for name in DriverSetup._fields if name in kept}),
        JournalState(
            tuple(map(Injection.read, in_force)),
            unflushed=tuple(map(JournalRecord.read, unflushed)),
            sequence=kept.get("sequence", 0),
        ),
        EventHistory(
            _pasts(past["kept"]),
            events=events,
            ring=ring,
            last_unlogged=past["last_unsaid"],
            **marks,
        ),
        kept["config_stamp"],
        kept["overrides_stamp"],
        kept.get("unsaved", False),
        _life(kept["life"]) if "life" in kept else DriverState(),
        played=tuple(kept.get("played", ())),
    )
    end, limit = kept.get("heap", (0, 0))
    return node, (end, limit)


def _overrides(given: Tree, definitions: Tree | None) -> Overrides:
    devices = {int(index): own for index, own in given.get("devices", {}).items()}
    if "faults" not in given and "damage" not in given:
        return Overrides(given.get("all", {}), devices, {}, ())
    from decaf_model.faults import entries

    faults = entries.from_state(given.get("faults", []), definitions)
    return Overrides(
        given.get("all", {}), devices, entries.damage_of(given.get("damage", {})), faults
    )


def _of_life(driver_state: DriverState) -> Tree:
    jobs = [[getattr(job, name) for name in _JOB_BY_POSITION] for job in driver_state.jobs]
    details = [{name: getattr(job, name) for name in _JOB_BY_KEY} for job in driver_state.jobs]
    return {**driver_state._asdict(), "jobs": jobs, "job_details": details}


def _jobs(driver_state: Tree) -> tuple[Job, ...]:
    jobs = []
    all_details = driver_state.get("job_details") or [{}] * len(driver_state["jobs"])
    for values, details in zip(driver_state["jobs"], all_details):
        record = dict(zip(_JOB_BY_POSITION, values))
        record.update(running=Running(*record["running"]), gpus=tuple(record["gpus"]))
        record.update({name: details[name] for name in _JOB_BY_KEY if name in details})
        jobs.append(Job(**record))
    return tuple(jobs)


def _life(kept: Tree) -> DriverState:
    return DriverState(
        tuple(kept["modules"]),
        kept["version"],
        {int(index): how for index, how in kept["detached"].items()},
        {unit: Running(*running) for unit, running in kept["services"].items()},
        tuple(kept["crashed"]),
        None if kept["registered"] is None else tuple(kept["registered"]),
        _jobs(kept),
    )


def _timers(kept: Tree, faults: tuple[FaultEntry, ...]) -> dict[FaultEntry, Timer]:
    labelled, requests = ((x.key, x.label) for x in faults), kept.get("timer_requests", {})
    return {
        key: Timer(*kept["timers"][label], *requests.get(label, ()))
        for key, label in labelled
        if label in kept["timers"]
    }


def _of_settings(own: GpuSettings) -> Tree:
    kept: Tree = {"set": own.values, "under": own.inherited}
    if own.layout is not None:
        kept["mig"] = [
            {**x._asdict(), "compute": [each._asdict() for each in x.compute]} for x in own.layout
        ]
    return kept


def _settings(kept: Tree) -> GpuSettings:
    layout = (
        mig.Instance(
            x["profile"], x["start"], tuple(mig.ComputeInstance(**y) for y in x["compute"])
        )
        for x in kept.get("mig", ())
    )
    return GpuSettings(kept["set"], tuple(layout) if "mig" in kept else None, kept["under"])


def _of_pasts(history: EventHistory) -> Tree:
    kept: Tree = {}
    for index, past in history.gpus.items():
        for name, accrual in past.rate_counters.items():
            kept[f"{index}/{name}"] = accrual
        for event, levels in past.levels.items():
            kept[f"{index}/event{event}"] = levels
        if any(rest := past[2:]):
            values = zip(_OF_A_PAST, (past.action and [past.action], *rest[1:]))
            kept.update({f"{index}/{name}": value for name, value in values if value})
    return kept


def _pasts(kept: Tree) -> dict[int, GpuCounters]:
    by_gpu: dict[str, Tree] = {}
    for key, value in kept.items():
        index, _, name = key.partition("/")
        by_gpu.setdefault(index, {})[name] = value
    return {int(index): _past(own) for index, own in by_gpu.items()}


def _past(own: Tree) -> GpuCounters:
    action, failure, accounted, cleared = (own.pop(name, None) for name in _OF_A_PAST)
    rate_counters, levels = {}, {}
    for name, value in own.items():
        if name.startswith("event"):
            levels[int(name[5:])] = value
        else:
            rate_counters[name] = RateCounter._make(value)
    rest = (
        action[0] if action else 0,
        failure and tuple(failure),
        tuple(accounted or ()),
        cleared or 0,
    )
    return GpuCounters(rate_counters, levels, *rest)
