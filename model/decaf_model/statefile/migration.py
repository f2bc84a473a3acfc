"""Version 1 of the state file's JSON, which Decaf 0.1.0 and 0.2.0 write. Only this file knows it.

Version 1 has lists where version 2 has keys, and the two share their other keys. `upgrade` reads
it. `add_keys_for_rollback` writes enough of it for a failed upgrade to go back without a reboot.
The positions here are those releases', and never change.
"""

from __future__ import annotations

import json

from decaf_model.base.tree import Tree

_RUNNING = ("pid", "started", "name")
_JOB = ("running", "gpus", "fields", "pending_kill", "allocated")
_RATE_COUNTER = ("base", "rate", "since")
_FAILURE = ("mode", "xid", "after_calls", "probability", "seed")
_MESSAGE = ("sequence", "gpu", "what", "detail", "repeats")
# A timer's label has the values of these keys of its fault's entry, and then these with their keys.
_LABEL_VALUES = ("gpu", "name", "link", "hca", "code", "count", "id", "campaign", "episode")
_LABEL_TIMES = ("at", "after", "for")
_LABEL_PAIRS = ("gpu_instance_id", "compute_instance_id", "every", "returns_after", "pause")


def upgrade(stored: Tree, tail: bytes) -> None:
    """Give a state of version 1 the keys of version 2. `tail` is what follows the JSON's line."""
    history = stored["history"]
    # 0.1.0 passes on stale top-level keys that it does not know, but writes the history anew.
    if "gpus" in history:
        return
    stored["version"] = 2
    stored["heap_end"], stored["heap_limit"] = stored.get("heap", (0, -1))
    stored["fault_timers"] = _upgraded_timers(stored)
    stored["driver_state"] = _upgraded_driver_state(stored["life"]) if "life" in stored else {}
    fault_count = len(stored["overrides"].get("faults", ()))
    stored["fault_definitions"] = {"records": [], "digests": [""] * fault_count}  # All built-in.
    history["gpus"] = _upgraded_counters(history["kept"])
    lines = tail[history["events"] :].splitlines()
    messages = [dict(zip(_MESSAGE, json.loads(line))) for line in lines]
    history["message_lines"] = "".join(json.dumps(message) + "\n" for message in messages)


def _label(entry: Tree) -> str:
    values = [entry[key] for key in _LABEL_VALUES + _LABEL_TIMES if key in entry]
    pairs = [[key, entry[key]] for key in _LABEL_PAIRS if key in entry]
    return json.dumps(values + pairs)


def _upgraded_timers(stored: Tree) -> list[Tree]:
    timers = []
    for number, entry in enumerate(stored["overrides"].get("faults", ())):
        label = _label(entry)
        if label in stored.get("timers", {}):
            start, end = stored["timers"][label]
            request, batch = stored.get("timer_requests", {}).get(label, (None, 0))
            timers.append(
                {"fault": number, "start": start, "end": end, "request": request, "batch": batch}
            )
    return timers


def _upgraded_driver_state(life: Tree) -> Tree:
    services = {unit: dict(zip(_RUNNING, values)) for unit, values in life["services"].items()}
    jobs = [dict(zip(_JOB, values)) for values in life["jobs"]]
    for job in jobs:
        job["running"] = dict(zip(_RUNNING, job["running"]))
    return {**life, "services": services, "jobs": jobs}


def _upgraded_counters(kept: Tree) -> Tree:
    """Return a record for each GPU, from one mapping with keys such as `3/energy_mj`."""
    gpus: Tree = {}
    for key, value in kept.items():
        index, _, name = key.partition("/")
        record = gpus.setdefault(index, {"rate_counters": {}, "levels": {}})
        if name == "action":
            record["action"] = value[0]
        elif name == "fault":
            record["failure"] = dict(zip(_FAILURE, value[0]))
            record["failure_id"] = value[1]
        elif name == "accounted":
            record["accounted"] = value
        elif name == "accounting_cleared":
            record["accounting_cleared_us"] = value
        elif name.startswith("event"):
            record["levels"][name.removeprefix("event")] = value
        else:
            record["rate_counters"][name] = dict(zip(_RATE_COUNTER, value))
    return gpus


def add_keys_for_rollback(stored: Tree) -> None:
    """Add the timers, the driver's state and what has been announced, as version 1 has them.

    After a rollback, only the counters that climb, accounting and unlogged messages start afresh.
    """
    stored["heap"] = [stored["heap_end"], stored["heap_limit"]]
    stored["life"] = _driver_state_for_rollback(stored["driver_state"])
    if "fault_timers" in stored:
        stored["timers"], stored["timer_requests"] = {}, {}
        for timer in stored["fault_timers"]:
            label = _label(stored["overrides"]["faults"][timer["fault"]])
            stored["timers"][label] = [timer["start"], timer["end"]]
            stored["timer_requests"][label] = [timer["request"], timer["batch"]]
    history = stored["history"]
    history["messages"], history["kept"] = 0, {}
    for index, record in history["gpus"].items():
        if "action" in record:
            history["kept"][f"{index}/action"] = [record["action"]]
        if "failure" in record:
            failure = _values(record["failure"], _FAILURE)
            history["kept"][f"{index}/fault"] = [failure, record["failure_id"]]


def _driver_state_for_rollback(state: Tree) -> Tree:
    services = {unit: _values(running, _RUNNING) for unit, running in state["services"].items()}
    jobs = []
    for job in state["jobs"]:
        jobs.append(_values({**job, "running": _values(job["running"], _RUNNING)}, _JOB))
    return {**state, "services": services, "jobs": jobs}


def _values(record: Tree, keys: tuple[str, ...]) -> list[object]:
    return [record[key] for key in keys]
