"""Put a journal's records together into episodes: each fault once, with its start and its end."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from decaf_model.base.tree import Tree
from decaf_model.node.records import (
    CLEARED,
    INJECTED,
    SENT,
    SPLIT,
    SPREAD,
    STAGE,
    Injection,
    JournalRecord,
)

MAX_GPUS = 1024  # A damaged record must not make millions of episodes.


class JournalEpisode(NamedTuple):
    """One fault. A `start` whose record is missing is None.

    spread: it reached other GPUs, which are `peers`.
    digest: that of its definition. Releases up to 0.2.0 recorded none.
    stages: the number of each later stage that began, with its time.
    """

    what: Injection
    start: str | None
    end: str | None = None
    ended_by: str | None = None
    spread: bool = False
    peers: tuple[int, ...] = ()
    digest: str | None = None
    stages: tuple[tuple[int, str], ...] = ()

    def document(self) -> Tree:
        document = self.what.document()
        if self.digest:
            document["definition"] = self.digest
        if self.stages:
            document["stages"] = [{"stage": stage, "start": time} for stage, time in self.stages]
        if self.spread:
            document.update(spread=True, peers=list(self.peers))
        document.update(start=self.start, end=self.end, ended_by=self.ended_by)
        return document


def in_force(records: Iterable[JournalRecord]) -> dict[Injection, list[JournalRecord]]:
    """Return the faults that have not ended, each with the records that tell of it."""
    faults: dict[Injection, list[JournalRecord]] = {}
    for record in records:
        what = record.what
        if not what:
            continue
        if record.event == INJECTED:
            faults.setdefault(what, [record])
        elif record.event in (STAGE, SPREAD) and what in faults:
            if not any(_repeats(record, earlier) for earlier in faults[what]):
                faults[what].append(record)
        elif record.event in (CLEARED, SPLIT) and what in faults:
            start = faults.pop(what)[0]
            for part in _parts(record, what):
                faults[part] = [start._replace(what=part)]
    return faults


def _repeats(record: JournalRecord, earlier: JournalRecord) -> bool:
    return (record.event, record.stage) == (earlier.event, earlier.stage)


def from_records(records: Iterable[JournalRecord]) -> list[JournalEpisode]:
    """Return the episodes in the order of their first records."""
    episodes: list[JournalEpisode | None] = []
    open_at: dict[Injection, int] = {}
    for record in records:
        what = record.what
        if not what:
            continue
        if record.event == SENT:
            episodes.append(JournalEpisode(what, record.time, record.time))
            continue
        if what not in open_at:
            open_at[what] = len(episodes)
            start = record.time if record.event == INJECTED else None
            episodes.append(JournalEpisode(what, start, digest=record.digest))
        position = open_at[what]
        episode = episodes[position]
        assert episode
        if record.event == SPREAD:
            peers = tuple(sorted({*episode.peers, *record.peers}))
            episodes[position] = episode._replace(spread=True, peers=peers)
        elif record.event == STAGE:
            stages = {**dict(episode.stages), record.stage: record.time}
            episodes[position] = episode._replace(stages=tuple(stages.items()))
        elif record.event == CLEARED:
            del open_at[what]
            episodes[position] = episode._replace(end=record.time, ended_by=record.by)
        elif record.event == SPLIT:
            del open_at[what]
            episodes[position] = None
            for part in _parts(record, what):
                open_at[part] = len(episodes)
                episodes.append(episode._replace(what=part))
    return [episode for episode in episodes if episode]


def _parts(record: JournalRecord, what: Injection) -> list[Injection]:
    """Return the faults, one for each GPU, into which a SPLIT record divides `what`."""
    return [what._replace(gpu=index) for index in range(min(record.gpus, MAX_GPUS))]
