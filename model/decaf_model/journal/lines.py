"""Between the journal's lines and its records."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator

from decaf_model.base.clock import Now
from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError, Warn
from decaf_model.node.records import DROPPED, JournalRecord, documents_of

VERSION = 1


def encode(records: Iterable[JournalRecord], stored: Collection[str], carried: int = 0) -> bytes:
    """Return a line for each record, of which the first so many are `carried` copies.

    `stored` are the digests of the definitions that the file has already.
    """
    lines = []
    for number, document in enumerate(documents_of(records, stored)):
        if number < carried:
            document.pop("sequence", None)
            document["carried"] = True
        lines.append(json.dumps({"version": VERSION, **document}) + "\n")
    return "".join(lines).encode()


def has_definition(data: bytes, digest: str) -> bool:
    """Return whether a file has a whole line with this definition."""
    position = data.rfind(f'"definition": "{digest}", "defines"'.encode())
    if position < 0:
        return False
    line = data[data.rfind(b"\n", 0, position) + 1 :].partition(b"\n")[0]
    try:
        return parse(line, "") is not None
    except DecafError:
        return False


def parse(line: bytes, where: str) -> JournalRecord | None:
    """Return the line's record, or None if the line is damaged."""
    try:
        document = json.loads(line)
        version = document["version"]
        if version > VERSION:
            raise DecafError(f"version {version} is newer than this release of Decaf reads", where)
        record = JournalRecord.read(document)
        hash(record)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        return None
    texts: list[object] = [record.time, record.digest or ""]
    if record.what:
        texts += [record.what.fault, record.by]
    return record if all(isinstance(text, str) for text in texts) else None


def numbered_records(lines: Iterable[bytes]) -> Iterator[JournalRecord]:
    """Yield the records that have a sequence, and pass over every other line."""
    for line in lines:
        try:
            record = parse(line, "")
        except DecafError:
            continue
        if record and record.sequence:
            yield record


def decode(contents: Iterable[tuple[str, bytes]], warn: Warn, now: Now) -> list[JournalRecord]:
    """Return the records of consecutive files, with a DROPPED wherever some are missing.

    A DROPPED has a time by which the missing records had all been made.
    """
    records: list[JournalRecord] = []
    last_sequence = 0
    follows_damage = False
    for source, data in contents:
        for number, line in enumerate(data.split(b"\n"), 1):
            if not line.strip():
                continue
            record = parse(line, f"{source}:{number}")
            if not record:
                warn(f"{source}:{number}: skipping a damaged line")
                follows_damage = True
                continue
            if 0 < record.sequence <= last_sequence:
                continue
            if number == 1 and record.event == DROPPED and not record.sequence and records:
                # Up to 0.2.0, a new file began so when the file before the last was deleted.
                started = (old.time for old in records if old.sequence)
                records.insert(0, JournalRecord(next(started, records[-1].time), DROPPED))
                continue
            if record.sequence:
                is_gap = record.sequence != last_sequence + 1
                is_gap = is_gap or (follows_damage and not last_sequence)
                last_sequence = record.sequence
            elif b'"carried": true' in line:
                records.append(record)
                continue
            else:
                is_gap = follows_damage
            if is_gap:
                records.append(JournalRecord(record.time, DROPPED))
            records.append(record)
            follows_damage = False
    if follows_damage and not last_sequence:
        records.append(dropped_now(now))
    return records


def dropped_now(now: Now, sequence: int = 0) -> JournalRecord:
    return JournalRecord(format_instant(now.wall), DROPPED, sequence=sequence)
