"""Episodes by host, GPU and kind, so that those at an instant are found without a scan."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from decaf_controller.score.fault_kinds import FaultKind
from decaf_controller.score.ground_truth import DrillEpisode
from decaf_model.node.fault import ALL, Target


class Timeline:
    """The episodes of one kind on one GPU, by their start."""

    __slots__ = ("_episodes", "_open", "_passed", "_starts", "gpu", "kind")

    def __init__(self, episodes: list[DrillEpisode]) -> None:
        self.gpu = episodes[0].gpu
        self.kind = episodes[0].kind
        self._episodes = episodes
        self._starts = [episode.start for episode in episodes]
        self._open: list[DrillEpisode] = []
        self._passed = 0

    def open_at(self, when: float) -> list[DrillEpisode]:
        """Return those that an alert starting then could be of. `when` must never go back."""
        started = bisect_right(self._starts, when)
        candidates = self._open + self._episodes[self._passed : started]
        self._open = [episode for episode in candidates if episode.answer_until >= when]
        self._passed = started
        return self._open

    def starting(self, after: float, until: float) -> Iterator[DrillEpisode]:
        for position in range(bisect_right(self._starts, after), bisect_right(self._starts, until)):
            yield self._episodes[position]


class Timelines:
    def __init__(self, episodes: Iterable[DrillEpisode]) -> None:
        """`episodes` are in the order of their starts."""
        groups: dict[tuple[str, Target, FaultKind], list[DrillEpisode]] = {}
        for episode in episodes:
            groups.setdefault((episode.host, episode.gpu, episode.kind), []).append(episode)
        self._of_host: dict[str, list[Timeline]] = {}
        self._of_gpu: dict[tuple[str, Target], list[Timeline]] = {}
        for (host, gpu, _), group in groups.items():
            timeline = Timeline(group)
            self._of_host.setdefault(host, []).append(timeline)
            self._of_gpu.setdefault((host, gpu), []).append(timeline)

    def of_host(self, host: str) -> list[Timeline]:
        return self._of_host.get(host, [])

    def reaching(self, host: str, gpu: Target) -> list[Timeline]:
        """Return those of one GPU and of its whole node."""
        return self._of_gpu.get((host, gpu), []) + self._of_gpu.get((host, ALL), [])
