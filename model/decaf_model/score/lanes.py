"""Episodes by place and name, so that those at an instant are found without a scan."""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable

from decaf_model.score.truth import Episode


class Lane:
    """Episodes of one name, by their start. `fresh` and `during` are asked in order of time."""

    __slots__ = ("_carried", "_reach", "_seen", "_starts", "episodes", "name")

    def __init__(self, name: str, episodes: list[Episode]) -> None:
        self.name, self.episodes, self._starts = name, episodes, [x.start for x in episodes]
        self._reach = list(itertools.accumulate((x.end for x in episodes), max))
        self._seen = self._carried = 0

    def latest(self, when: float, grace: float) -> Episode | None:
        """The last to have started, if any that has started lasts until `grace` before then."""
        count = bisect_right(self._starts, when)
        return (
            self.episodes[count - 1] if count and self._reach[count - 1] + grace >= when else None
        )

    def fresh(self, when: float) -> list[Episode]:
        """Those in force that no earlier call gave."""
        first, self._seen = self._seen, max(self._seen, bisect_right(self._starts, when))
        return [x for x in self.episodes[first : self._seen] if x.end >= when]

    def during(self, start: float, end: float) -> list[Episode]:
        """Those that start in that time, and that no earlier call gave."""
        first = max(self._carried, bisect_right(self._starts, start))
        self._carried = max(first, bisect_right(self._starts, end - 1e-6))
        return self.episodes[first : self._carried]


def lanes_by(
    place: Callable[[Episode], Hashable], episodes: Iterable[Episode]
) -> dict[Hashable, list[Lane]]:
    groups: dict[tuple[Hashable, str], list[Episode]] = {}
    for episode in episodes:
        groups.setdefault((place(episode), episode.name), []).append(episode)
    lanes: dict[Hashable, list[Lane]] = {}
    for (key, name), own in groups.items():
        lanes.setdefault(key, []).append(Lane(name, own))
    return lanes
