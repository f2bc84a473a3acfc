"""The host's record of the tests and jobs that ran on it: a folder with a file for each process.

Any user reports work, through the agent, so this is kept apart from the journal of faults. A file's
name comes from what the kernel says of the process, which can therefore replace no other's record.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections import Counter
from typing import NamedTuple

from decaf_model.base import files, procfs
from decaf_model.base.clock import Now
from decaf_model.base.durations import format_instant, parse_instant
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.running import Running
from decaf_model.base.tree import Tree
from decaf_model.spec.fields import MAX_ADAPTERS, MAX_GPUS

VERSION = 1
TEST, JOB = "test", "job"
KEPT, UNSAVED, CORRUPT = "kept", "unsaved", "corrupt"
MAX_RECORDS, MAX_SPANS, MAX_NAME_LENGTH = 5000, 200, 253
PRUNED_AT_ONCE = 250
LATEST_TIME = 2**37
_SUFFIX = ".json"
_PRUNED_MARK = "pruned"  # Its time of change is that of the newest record that was deleted.


class Span(NamedTuple):
    """Completed steps of a job, from one date to another. `pace` is 1 on healthy hardware."""

    start: float
    end: float
    pace: float
    state: str

    def rounded(self) -> Span:
        return Span(round(self.start, 3), round(self.end, 3), round(self.pace, 4), self.state)


class Report(NamedTuple):
    """What a workload says of itself. `serial` tells it from others in the same process."""

    serial: int
    program: str
    kind: str
    run: str
    job: str | None
    gpus: list[int]
    hcas: list[int]
    start: float
    end: float | None
    exit: int | None
    spans: list[Span]

    @classmethod
    def from_json(cls, fields: Tree) -> Report:
        """Return a report that is within every limit, or raise DecafError."""
        try:
            report = cls(**fields)
            report = report._replace(spans=[Span(*span) for span in report.spans])
        except TypeError:
            raise DecafError("the report has the wrong keys") from None
        is_valid = {
            "serial": _is_whole(report.serial, 0, 2**31),
            "program": is_name(report.program),
            "kind": report.kind in (TEST, JOB),
            "run": is_name(report.run),
            "job": report.job is None or is_name(report.job),
            "gpus": _are_indexes(report.gpus, MAX_GPUS),
            "hcas": _are_indexes(report.hcas, MAX_ADAPTERS),
            "start": _is_number(report.start, LATEST_TIME),
            "end": report.end is None or _is_number(report.end, LATEST_TIME),
            "exit": report.exit is None or _is_whole(report.exit, -255, 255),
            "spans": len(report.spans) <= MAX_SPANS and all(map(_is_span, report.spans)),
        }
        for key in cls._fields:
            if not is_valid[key]:
                raise DecafError(f"the report has a wrong value for {key}")
        return report


def is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME_LENGTH and value.isprintable()


def _is_whole(value: object, low: int, high: int) -> bool:
    return type(value) is int and low <= value <= high


def _is_number(value: object, high: int) -> bool:
    return isinstance(value, (int, float)) and 0 <= value <= high


def _are_indexes(value: object, count: int) -> bool:
    if not isinstance(value, list) or len(value) > count:
        return False
    return all(_is_whole(index, 0, count - 1) for index in value)


def _is_span(span: Span) -> bool:
    has_times = _is_number(span.start, LATEST_TIME) and _is_number(span.end, LATEST_TIME)
    return has_times and _is_number(span.pace, 1) and span.state in (KEPT, UNSAVED, CORRUPT)


class WorkHistory(NamedTuple):
    """`missing_until` is when the last process reported whose record is lost, if one is."""

    entries: list[Tree]
    missing_until: str | None


class WorkLog:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def put(self, report: Report, uid: int, process: Running, now: Now) -> None:
        """Store a process's report in the place of its last."""
        name = f"{uid}-{now.boot_id[:8]}-{process.pid}-{process.started}-{report.serial}{_SUFFIX}"
        path = os.path.join(self.folder, name)
        if not os.path.exists(path):
            self._make_room()
        stored = {
            "version": VERSION,
            "uid": uid,
            "boot": now.boot_id,
            "process": process._asdict(),
            "seen": round(now.wall, 3),
            "report": report._asdict(),
        }
        files.write(path, json.dumps(stored, separators=(",", ":")).encode() + b"\n")

    def history(self, now: Now, warn: Warn, since: str = "") -> WorkHistory:
        """Return the work that had not ended by an instant, oldest first."""
        cutoff = parse_instant(since) if since else 0
        entries = []
        last_gap = 0.0
        for name in self._names():
            path = os.path.join(self.folder, name)
            try:
                entry = _entry_of(json.loads(files.read_bytes(path)), now)
            except FileNotFoundError:
                continue
            except (DecafError, ValueError, KeyError, TypeError) as error:
                cause = error if isinstance(error, DecafError) else "it is damaged"
                warn(f"{path}: this record of work is left out, as {cause}")
                last_gap = max(last_gap, _last_change(path))
                continue
            if not entry["end"] or parse_instant(entry["end"]) >= cutoff:
                entries.append(entry)
        # After the records, so that none can be deleted unnoticed between the two readings.
        pruned_until = _last_change(os.path.join(self.folder, _PRUNED_MARK))
        if pruned_until and pruned_until >= cutoff:
            warn(
                f"some records of work up to {format_instant(pruned_until)} were deleted,"
                f" as a host keeps {MAX_RECORDS}"
            )
        last_gap = max(last_gap, pruned_until)
        entries.sort(key=lambda entry: entry["start"])
        has_gap = last_gap and last_gap >= cutoff
        return WorkHistory(entries, format_instant(last_gap) if has_gap else None)

    def _names(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if name.endswith(_SUFFIX)]
        except FileNotFoundError:
            return []

    def _make_room(self) -> None:
        """If the folder is full, delete the oldest records of the user who has the most."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.folder)
            os.chmod(self.folder, 0o755)
        names = self._names()
        if len(names) < MAX_RECORDS:
            return
        ((user, _),) = Counter(name.partition("-")[0] for name in names).most_common(1)
        dated_paths = []
        for name in names:
            if name.startswith(f"{user}-"):
                path = os.path.join(self.folder, name)
                with contextlib.suppress(FileNotFoundError):
                    dated_paths.append((os.stat(path).st_mtime, path))
        oldest = sorted(dated_paths)[:PRUNED_AT_ONCE]
        if oldest:
            self._mark_pruned(oldest[-1][0])
        for _, path in oldest:
            files.remove(path)

    def _mark_pruned(self, until: float) -> None:
        path = os.path.join(self.folder, _PRUNED_MARK)
        if os.path.exists(path):
            until = max(until, os.stat(path).st_mtime)
        else:
            files.write(path, b"")
        os.utime(path, (until, until))


def _last_change(path: str) -> float:
    """Return when a file was last written, or 0 if there is none."""
    try:
        return os.stat(path).st_mtime
    except FileNotFoundError:
        return 0


def _entry_of(stored: Tree, now: Now) -> Tree:
    """Return a record as `history` shows it. A process that has vanished ended when last seen."""
    if stored["version"] != VERSION:
        raise DecafError(f"it has version {stored['version']}, and this release reads {VERSION}")
    report = Report.from_json(stored["report"])
    end = report.end
    if end is None and not _is_running(stored, now):
        end = stored["seen"]
    entry: Tree = {
        "program": report.program,
        "kind": report.kind,
        "uid": stored["uid"],
        "gpus": report.gpus,
        "start": format_instant(report.start),
        "end": None if end is None else format_instant(max(end, report.start)),
        "exit": report.exit,
        "run": report.run,
    }
    if report.hcas:
        entry["hcas"] = report.hcas
    if report.job:
        entry["job"] = report.job
    if report.kind == JOB:
        entry["spans"] = [_span_entry(span) for span in report.spans]
    return entry


def _span_entry(span: Span) -> Tree:
    return {**span._asdict(), "start": format_instant(span.start), "end": format_instant(span.end)}


def _is_running(stored: Tree, now: Now) -> bool:
    try:
        return stored["boot"] == now.boot_id and procfs.is_alive(Running(**stored["process"]))
    except PermissionError:  # /proc shows that there is such a process, and hides the rest.
        return True
