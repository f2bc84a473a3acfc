"""The tests and the training jobs that Decaf's workloads recorded on the hosts."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from decaf_controller.score.alerts import OPEN
from decaf_model.base.durations import parse_instant
from decaf_model.base.tree import Tree
from decaf_model.journal.work import TEST, Span


class Work(NamedTuple):
    """One process of a workload, on the controller's clock.

    run: the same for all ranks of one launch.
    job: the scheduler's name for it, if it has one.
    """

    host: str
    program: str
    is_test: bool
    gpus: tuple[int, ...]
    hcas: tuple[int, ...]
    start: float
    end: float
    exit_code: int | None
    run: str
    job: str | None
    spans: tuple[Span, ...]

    @classmethod
    def read(cls, host: str, record: Tree, offset: float) -> Work:
        spans = []
        for span in record.get("spans", ()):
            start, end = parse_instant(span["start"]), parse_instant(span["end"])
            spans.append(Span(start - offset, end - offset, span["pace"], span["state"]))
        return cls(
            host=host,
            program=record["program"],
            is_test=record["kind"] == TEST,
            gpus=tuple(record["gpus"]),
            hcas=tuple(record.get("hcas", ())),
            start=parse_instant(record["start"]) - offset,
            end=parse_instant(record["end"]) - offset if record["end"] else OPEN,
            exit_code=record.get("exit"),
            run=record["run"],
            job=record.get("job"),
            spans=tuple(spans),
        )


class WorkByHost:
    """Finds a host's processes by when they started."""

    def __init__(self, work: Iterable[Work]) -> None:
        """`work` is in the order of its starts."""
        self._work: dict[str, list[Work]] = {}
        self._starts: dict[str, list[float]] = {}
        for process in work:
            self._work.setdefault(process.host, []).append(process)
            self._starts.setdefault(process.host, []).append(process.start)

    def started_between(self, host: str, earliest: float, latest: float) -> list[Work]:
        starts = self._starts.get(host)
        if not starts:
            return []
        return self._work[host][bisect_left(starts, earliest) : bisect_right(starts, latest)]
