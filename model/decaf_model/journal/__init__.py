"""The ground truth: a node's records, as files.

A record is published with the state first, and appended here afterwards. So a writer that is killed
or finds the disk full loses none: readers take it from the state, and the next writer appends it.

The newest records are in the file itself, those before them in the file `.1`, and the rest in the
archive. Each file starts with copies of the faults then in force, so a reader can start at any.
In each file, the first record that names a fault's definition has the definition itself.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from decaf_model.base import files
from decaf_model.base.clock import Now
from decaf_model.base.errors import Warn, ignore
from decaf_model.journal import episodes, lines
from decaf_model.journal.archive import Archive
from decaf_model.journal.episodes import JournalEpisode
from decaf_model.node.definition import Fault
from decaf_model.node.records import (
    CLEARED,
    DROPPED,
    SENT,
    Injection,
    JournalRecord,
    JournalState,
    definitions_in,
)

__all__ = ["History", "Journal", "JournalEpisode"]

MAX_BYTES = 1 << 20  # Of one file.
TAIL_BYTES = 24 << 10  # More than a record with the longest definition.
BY_UNKNOWN = "unknown"
Content = tuple[str, bytes]  # A file's path and its lines.


class History(NamedTuple):
    """What a journal has from some time on. Records up to `missing_until` may be missing."""

    episodes: list[JournalEpisode]
    steps: list[JournalRecord]
    missing_until: str | None
    definitions: dict[str, Fault]


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path
        self._older = f"{path}.1"
        self._archive = Archive(path)

    def last_sequence(self) -> int:
        for path in (self.path, self._older):
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
                sequence = _last_sequence_in(file.read())
                if sequence:
                    return sequence
        return max((file.last_sequence for file in self._archive.files()), default=0)

    def catch_up(self, journal_state: JournalState, logged: int, now: Now, *, check: bool) -> None:
        """Append what follows the record `logged`. The caller holds the writers' lock.

        With `check`, or after a gap, it also ends the episodes that the node no longer has.
        """
        lacking = _lacking(journal_state, logged, now)
        if check or (lacking and lacking[0].event == DROPPED):
            lacking += _endings([*self._recent_records(now), *lacking], journal_state, now)
        if lacking:
            self._append(lacking, now)

    def history(
        self, journal_state: JournalState | None, now: Now, warn: Warn, since: str = ""
    ) -> History:
        """Return what had not ended by the instant `since`. `journal_state` was read earlier."""
        records = lines.decode(self._contents_since(since, warn), warn, now)
        logged = max((record.sequence for record in records), default=0)
        unrecorded: list[JournalEpisode] = []
        # With a later record than the state has, a writer has got ahead of that reading.
        if journal_state and logged <= journal_state.sequence:
            records += [*_lacking(journal_state, logged, now), *journal_state.pending]
            records += _endings(records, journal_state, now)
            recorded = episodes.in_force(records)
            unrecorded = [
                JournalEpisode(what, None)
                for what in journal_state.in_force
                if what not in recorded
            ]
        every_episode = episodes.from_records(records) + unrecorded
        missing_until = _missing_until(records, every_episode, now)
        return History(
            [episode for episode in every_episode if not episode.end or episode.end >= since],
            [record for record in records if record.step and record.time >= since],
            missing_until if missing_until and missing_until >= since else None,
            definitions_in(records),
        )

    def sent(self, journal_state: JournalState) -> list[Injection]:
        """Return the bare Xids that have an id, as far back as the journal goes."""
        records: list[JournalRecord | None] = list(journal_state.unflushed)
        for path, data in self._contents_newest_first(ignore):
            if b'"id"' in data:
                records += [
                    lines.parse(line, path) for line in data.split(b"\n") if b'"id"' in line
                ]
        sent = (record.what for record in records if record and record.event == SENT)
        return [what for what in sent if what and what.id]

    def _contents_since(self, since: str, warn: Warn) -> list[Content]:
        """Return the files from the last one that began before `since`, oldest first."""
        contents = []
        for path, data in self._contents_newest_first(warn):
            contents.append((path, data))
            first = next(lines.numbered_records(data.split(b"\n")), None) if since else None
            if first and first.time < since:
                break
        return contents[::-1]

    def _contents_newest_first(self, warn: Warn) -> Iterator[Content]:
        while True:  # Until no rotation comes between the readings.
            older = _read(self._older)
            archived = self._archive.files()
            newer = _read(self.path)
            if _read(self._older) == older:
                break
        yield self.path, newer
        yield self._older, older
        for file in reversed(archived):
            data = file.read()
            if data is None:
                warn(f"{file.path}: skipping a file that cannot be read")
            elif data != older:  # A rotation archives that file before it replaces it.
                yield file.path, data

    def _recent_records(self, now: Now) -> list[JournalRecord]:
        """Return enough records to tell what is in force. The caller holds the writers' lock."""
        return lines.decode([(path, _read(path)) for path in (self._older, self.path)], ignore, now)

    def _stored_definitions(self, records: Sequence[JournalRecord]) -> set[str]:
        """Return the digests of these records' definitions that the newest file has."""
        digests = definitions_in(records)
        data = _read(self.path) if digests else b""
        return {digest for digest in digests if lines.has_definition(data, digest)}

    def _append(self, records: Sequence[JournalRecord], now: Now) -> None:
        files.refuse_untrusted_link(self.path)
        has_file = os.path.exists(self.path)
        if has_file:
            data = lines.encode(records, self._stored_definitions(records))
            if os.path.getsize(self.path) + len(data) <= MAX_BYTES:
                _add_to(self.path, data)
                return
        data = _new_file(self._recent_records(now), records)
        if has_file and os.path.exists(self._older):
            files.refuse_untrusted_link(self._older)
            older = _read(self._older)
            self._archive.add(older, _last_sequence_in(older))
        with files.replacing(self.path) as descriptor:
            files.write_at(descriptor, data, 0)
            if has_file:
                os.rename(self.path, self._older)


def _new_file(recent: Sequence[JournalRecord], new: Sequence[JournalRecord]) -> bytes:
    """Return copies of the records of the faults in force, and then the new records."""
    carried: list[JournalRecord] = []
    for fault_records in episodes.in_force(recent).values():
        carried += fault_records
    definitions = definitions_in([*recent, *new])
    records = [
        record._replace(definition=definitions.get(record.digest or ""))
        for record in [*carried, *new]
    ]
    return lines.encode(records, stored=(), carried=len(carried))


def _read(path: str) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""


def _last_sequence_in(data: bytes) -> int:
    last = next(lines.numbered_records(reversed(data.split(b"\n"))), None)
    return last.sequence if last else 0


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


def _lacking(journal_state: JournalState, logged: int, now: Now) -> list[JournalRecord]:
    """Return what follows the record `logged`, after a DROPPED if not all of that is left."""
    late = [record for record in journal_state.unflushed if record.sequence > logged]
    last_lost = late[0].sequence - 1 if late else journal_state.sequence
    if last_lost > logged:
        return [lines.dropped_now(now, last_lost), *late]
    return late


def _endings(
    records: Sequence[JournalRecord], journal_state: JournalState, now: Now
) -> list[JournalRecord]:
    """Return records that end the episodes whose end is missing."""
    in_force = set(journal_state.in_force)
    over = [what for what in episodes.in_force(records) if what not in in_force]
    if not over:
        return []
    dropped = lines.dropped_now(now)
    return [dropped, *(JournalRecord(dropped.time, CLEARED, what, BY_UNKNOWN) for what in over)]


def _missing_until(
    records: Sequence[JournalRecord], every_episode: Sequence[JournalEpisode], now: Now
) -> str | None:
    """Return the time of the last gap. A fault with no start shows one that nothing else does."""
    gaps = [record.time for record in records if record.event == DROPPED]
    if not gaps:
        present = lines.dropped_now(now).time
        gaps = [episode.end or present for episode in every_episode if not episode.start]
    return max(gaps, default=None)
