"""The ground truth: a node's records as a file, and the episodes that they make up.

A record is published with the state first, and appended here afterwards. So a writer that is killed
or finds the disk full loses none: readers take it from the state, and the next writer appends it.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterable, Sequence

from decaf_model.base import files
from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError, Warn, ignore
from decaf_model.base.tree import Tree
from decaf_model.base.values import Value
from decaf_model.node.records import (
    CLEARED,
    DROPPED,
    INJECTED,
    SENT,
    SPLIT,
    Injection,
    Ledger,
    Record,
)

VERSION = 1
MAX_BYTES = 1 << 20  # Of the file, and of the one older file that is kept.
TAIL_BYTES = 8 << 10
BY_UNKNOWN = "unknown"


class Episode(Value):
    """A `start` whose record is missing is None."""

    what: Injection
    start: str | None
    end: str | None = None
    ended_by: str | None = None

    def document(self) -> Tree:
        times = {"start": self.start, "end": self.end, "ended_by": self.ended_by}
        return {**self.what.document(), **times}


class Journal:
    def __init__(self, path: str) -> None:
        self.path, self._older = path, f"{path}.1"

    def last_sequence(self) -> int:
        for path in (self.path, self._older):
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
                for line in reversed(file.read().split(b"\n")):
                    with contextlib.suppress(DecafError):
                        if (record := _parsed(line, path)) and record.sequence:
                            return record.sequence
        return 0

    def catch_up(self, ledger: Ledger, logged: int, *, check: bool) -> None:
        """Append what follows the record `logged`. The caller holds the writers' lock.

        With `check`, or after a gap, it also ends the episodes that the node no longer has.
        """
        lacking = _lacking(ledger, logged)
        if check or (lacking and lacking[0].event == DROPPED):
            lacking += _endings([*self._read(ignore), *lacking], ledger)
        if lacking:
            self._append(lacking)

    def episodes(self, ledger: Ledger | None, warn: Warn) -> tuple[list[Episode], bool]:
        """Each fault once, and whether that is all. `ledger` was read before this is called."""
        records, unrecorded = self._read(warn), list[Injection]()
        logged = max((record.sequence for record in records), default=0)
        if ledger and logged <= ledger.sequence:  # Else a writer has got ahead of that reading.
            records += [*_lacking(ledger, logged), *ledger.fresh]
            records += _endings(records, ledger)
            running = _running(records)
            unrecorded = [each for each in ledger.in_force if each not in running]
        found = [*_episodes(records), *(Episode(each, None) for each in unrecorded)]
        is_whole = all(x.event != DROPPED for x in records) and all(x.start for x in found)
        return found, is_whole

    def steps(self, ledger: Ledger | None) -> list[Record]:
        """What was done to the driver, as far back as the journal goes."""
        records = self._read(ignore)
        logged = max((record.sequence for record in records), default=0)
        if ledger and logged <= ledger.sequence:
            records += [*_lacking(ledger, logged), *ledger.fresh]
        return [record for record in records if record.step]

    def sent(self, ledger: Ledger) -> list[Injection]:
        """The bare Xids that have an id, as far back as the journal goes."""
        lines = (x for _, data in self._contents() for x in data.split(b"\n") if b'"id"' in x)
        records = (*(_parsed(line, self.path) for line in lines), *ledger.backlog)
        return [x.what for x in records if x and x.what and x.what.id and x.event == SENT]

    def _read(self, warn: Warn) -> list[Record]:
        """Oldest first, with a DROPPED wherever some are missing."""
        records, last, is_damaged = list[Record](), 0, False
        for source, data in self._contents():
            for number, line in enumerate(data.split(b"\n"), 1):
                if not line.strip():
                    continue
                if not (record := _parsed(line, f"{source}:{number}")):
                    warn(f"{source}:{number}: skipping a damaged line")
                    is_damaged = True
                elif not 0 < record.sequence <= last:
                    is_next = record.sequence == last + 1 and (last or not is_damaged)
                    if not is_next and (record.sequence or is_damaged):
                        records.append(Record(record.time, DROPPED))
                    records.append(record)
                    last, is_damaged = record.sequence or last, False
        return records + [Record(_now(), DROPPED)] * (is_damaged and not last)

    def _contents(self) -> list[tuple[str, bytes]]:
        """Both files, with no rotation between the two readings."""
        while True:
            older, newer = map(_whole, (self._older, self.path))
            if _whole(self._older) == older:
                return [(self._older, older), (self.path, newer)]

    def _append(self, records: Sequence[Record]) -> None:
        files.refuse_planted(self.path)
        data, has_file = _lines(records), os.path.exists(self.path)
        if has_file and os.path.getsize(self.path) + len(data) <= MAX_BYTES:
            _add_to(self.path, data)
            return
        # Each file starts with the faults then in force, so that losing an older one loses none.
        head = _lines(_running(self._read(ignore)).values(), carried=True)
        if has_file and os.path.exists(self._older):
            head = _lines([Record(records[0].time, DROPPED)]) + head
        with files.replacing(self.path) as descriptor:
            files.write_at(descriptor, head + data, 0)
            if has_file:
                os.rename(self.path, self._older)


def _whole(path: str) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""


def _add_to(path: str, data: bytes) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    size = os.fstat(descriptor).st_size
    try:
        was_cut_off = size and os.pread(descriptor, 1, size - 1) != b"\n"
        files.write_at(descriptor, b"\n" + data if was_cut_off else data, size)
    except OSError:
        os.ftruncate(descriptor, size)
        raise
    finally:
        os.close(descriptor)


def _lines(records: Iterable[Record], *, carried: bool = False) -> bytes:
    mark = {"carried": True} if carried else {}
    found = (x._replace(sequence=0) if carried else x for x in records)
    return "".join(
        f"{json.dumps({'version': VERSION, **x.document(), **mark})}\n" for x in found
    ).encode()


def _parsed(line: bytes, where: str) -> Record | None:
    try:
        given = json.loads(line)
        if (version := given["version"]) > VERSION:
            raise DecafError(f"version {version} is newer than this release of Decaf reads", where)
        record = Record.read(given)
        hash(record)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        return None
    texts = (record.time, record.what.fault, record.by) if record.what else (record.time,)
    return record if all(isinstance(text, str) for text in texts) else None


def _now() -> str:
    return format_instant(time.time())


def _lacking(ledger: Ledger, logged: int) -> list[Record]:
    """What follows the record `logged`, starting with a DROPPED if not all of that is left."""
    late = [record for record in ledger.backlog if record.sequence > logged]
    last_lost = late[0].sequence - 1 if late else ledger.sequence
    return [Record(_now(), DROPPED, sequence=last_lost)] * (last_lost > logged) + late


def _endings(records: Sequence[Record], ledger: Ledger) -> list[Record]:
    """For the episodes whose end is missing."""
    in_force = set(ledger.in_force)
    over = [Record(_now(), CLEARED, x, BY_UNKNOWN) for x in _running(records) if x not in in_force]
    return [Record(_now(), DROPPED), *over] if over else []


def _parts(record: Record, what: Injection) -> list[Injection]:
    return [what._replace(gpu=index) for index in range(min(record.gpus, 1024))]


def _running(records: Iterable[Record]) -> dict[Injection, Record]:
    """The faults that have not ended, each with the record of its start."""
    running: dict[Injection, Record] = {}
    for record in records:
        if not (what := record.what):
            continue
        if record.event == INJECTED:
            running.setdefault(what, record)
        elif record.event in (CLEARED, SPLIT) and (start := running.pop(what, None)):
            running.update({part: start._replace(what=part) for part in _parts(record, what)})
    return running


def _episodes(records: Iterable[Record]) -> list[Episode]:
    found: list[Episode | None] = []
    places: dict[Injection, int] = {}
    for record in records:
        if not (what := record.what):
            continue
        if record.event == SENT:
            found.append(Episode(what, record.time, record.time))
        elif what not in places:
            places[what] = len(found)
            found.append(Episode(what, record.time if record.event == INJECTED else None))
        if record.event in (CLEARED, SPLIT) and (episode := found[(place := places.pop(what))]):
            ended = episode._replace(end=record.time, ended_by=record.by)
            found[place] = ended if record.event == CLEARED else None
            for part in _parts(record, what):
                places[part] = len(found)
                found.append(episode._replace(what=part))
    return [episode for episode in found if episode]
