"""The ground truth: what was injected and cleared on a node, and when.

`node["in_force"]` is what has been recorded as injected and not yet as cleared. `node["unlogged"]`
has the records that the next publish appends to the file.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence

from decaf_model.base import files
from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.tree import Tree, get
from decaf_model.faults import entries
from decaf_model.faults.catalogue import FAULTS

VERSION = 1
MAX_BYTES = 1 << 20  # Of the file, and of the one older file that is kept.
MAX_VALUES_BYTES = 1000
INJECTED, CLEARED, SENT, DROPPED = "injected", "cleared", "sent", "dropped"
_OF_THE_MOMENT = ("version", "time", "event", "by")
_PINNED = ("thermal", "power", "utilization")


def _of_entry(entry: Tree) -> Tree:
    own = {key: entry[key] for key in entry if key not in ("at", "after", "for", "cleared")}
    name, code = own.pop("name"), own.pop("code", None)
    xid = code or FAULTS[name].xid
    return {"gpu": own.pop("gpu"), "fault": name, **({"xid": xid} if xid else {}), **own}


def _of_bucket(gpu: int | str, bucket: Tree) -> Iterator[Tree]:
    """Each block of overrides counts as a fault. Processes are load, and nulls only undo."""
    for block, values in bucket.items():
        follows_a_pin = block == "dynamic_metrics" and any(key in bucket for key in _PINNED)
        if values is None or follows_a_pin or block == "processes":
            continue
        record: Tree = {"gpu": gpu, "fault": f"override:{block}"}
        if block == "failure" and values.get("mode"):
            if values["mode"] == "healthy":
                continue
            xid = get(values, "xid.code")
            record.update({"fault": f"failure:{values['mode']}", **({"xid": xid} if xid else {})})
        yield {**record, "values": values} if len(str(values)) <= MAX_VALUES_BYTES else record


def in_force(document: Tree) -> list[Tree]:
    records = [*map(_of_entry, entries.in_force(document))]
    records += _of_bucket(entries.ALL, document.get(entries.ALL, {}))
    for index, bucket in document.get("devices", {}).items():
        records += _of_bucket(int(index), bucket)
    return records


def noted(node: Tree, by: str, when: float | None = None, sent: Sequence[Tree] = ()) -> Tree:
    """The node, with records of how its overrides differ from what was last noted."""
    before, after = node.get("in_force", []), in_force(node["overrides"])
    if before == after and not sent:
        return node
    old, new = ({_key(record): record for record in side} for side in (before, after))
    changes = [(CLEARED, record) for key, record in old.items() if key not in new]
    changes += [(INJECTED, record) for key, record in new.items() if key not in old]
    changes += [(SENT, _of_entry(entry)) for entry in sent]
    moment = format_instant(time.time() if when is None else when)
    records = [{"time": moment, "event": event, **own, "by": by} for event, own in changes]
    return {**node, "in_force": after, "unlogged": [*node.get("unlogged", []), *records]}


def _key(record: Tree) -> str:
    own = {key: value for key, value in record.items() if key not in _OF_THE_MOMENT}
    return json.dumps(own, sort_keys=True)


def _older(path: str) -> str:
    return f"{path}.1"


def _line(record: Tree) -> bytes:
    return json.dumps({"version": VERSION, **record}).encode() + b"\n"


def append(path: str, records: list[Tree]) -> None:
    """The caller holds the writers' lock."""
    files.refuse_planted(path)
    data = b"".join(map(_line, records))
    if os.path.exists(path) and os.path.getsize(path) + len(data) > MAX_BYTES:
        if os.path.exists(_older(path)):
            data = _line({"time": records[0]["time"], "event": DROPPED}) + data
        os.rename(path, _older(path))
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    try:
        if not (size := os.fstat(descriptor).st_size):
            os.fchmod(descriptor, 0o644)
        elif os.pread(descriptor, 1, size - 1) != b"\n":
            data = b"\n" + data  # A writer was cut off.
        files.write_at(descriptor, data, size)
    finally:
        os.close(descriptor)


def read(path: str, warn: Warn) -> list[Tree]:
    """Oldest first. A line that was cut off, or is no record, is skipped with a warning."""
    records = []
    for source in (_older(path), path):
        text = (files.read_optional(source) or b"").decode("utf-8-sig", "replace")
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
                if (version := record.pop("version")) > VERSION:
                    cause = f"version {version} is newer than this release of Decaf reads"
                    raise DecafError(cause, f"{source}:{number}")
                wanted = ("time",) if record["event"] == DROPPED else ("time", "fault", "by")
                if not all(isinstance(record[key], str) for key in wanted):
                    raise ValueError
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                warn(f"{source}:{number}: skipping a damaged line")
            else:
                records.append(record)
    return records


def episodes(records: list[Tree]) -> list[Tree]:
    """Each fault once, with its `start` and its `end`. A start that was dropped is None."""
    found: list[Tree] = []
    running: dict[str, Tree] = {}
    for record in records:
        if record["event"] == DROPPED:
            continue
        key = _key(record)
        episode = {key: value for key, value in record.items() if key not in _OF_THE_MOMENT}
        episode.update(start=record["time"], end=None, ended_by=None)
        if record["event"] == SENT:
            found.append({**episode, "end": record["time"]})
        elif record["event"] == INJECTED and key not in running:
            found.append(running.setdefault(key, episode))
        elif record["event"] == CLEARED:
            if key not in running:
                found.append(running.setdefault(key, {**episode, "start": None}))
            running.pop(key).update(end=record["time"], ended_by=record["by"])
    return found
