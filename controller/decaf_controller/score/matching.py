"""Which faults an alert answers, and what else explains it. docs/scoring.md states the rules.

What an alert answers depends on the faults alone, and never on other alerts. So deleting an alert
cannot make another one answer more.
"""

from __future__ import annotations

import functools
import heapq
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from decaf_controller.score import evidence
from decaf_controller.score.alerts import OPEN
from decaf_controller.score.gpu_labels import NO_SUCH_GPU
from decaf_controller.score.ground_truth import DrillEpisode, GroundTruth
from decaf_controller.score.label_mapping import MappedAlert
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.timelines import Timeline, Timelines


class Match(NamedTuple):
    """
    causes:      the faults that the alert started for.
    followers:   the faults that came while it fired, with no time between for it to clear.
    quiet_from:  when the last of all those stopped showing.
    is_tracking: its end shows that it followed them, and was not just stuck.
    """

    causes: list[DrillEpisode]
    followers: list[DrillEpisode]
    quiet_from: float
    is_tracking: bool


class Matcher:
    """Its methods must be given the alerts in the order of their starts."""

    def __init__(self, episodes: Iterable[DrillEpisode], card: Scorecard) -> None:
        self._timelines = Timelines(episodes)
        self._card = card
        self._may_answer = functools.cache(functools.partial(evidence.may_answer, card=card))

    def match(self, alert: MappedAlert) -> Match | None:
        timelines = self._answerable(alert, self._at_place_of(alert))
        causes = self._causes(alert, timelines)
        if not causes:
            return None
        followers, last = self._followers(alert, timelines, causes)
        expected = self._card.of(last.name)
        latest_end = max(last.shows_until, alert.start) + expected.grace + expected.deadline
        is_tracking = alert.end_is_seen and alert.end != OPEN and alert.end <= latest_end
        return Match(causes, followers, last.shows_until, is_tracking)

    def on_other_gpus(self, alert: MappedAlert) -> list[DrillEpisode]:
        """Return the faults that the alert would answer if it had named their GPU."""
        return self._causes(alert, self._answerable(alert, self._timelines.of_host(alert.host)))

    def is_explained(self, alert: MappedAlert) -> bool:
        """Return whether some fault could have raised the alert, though it is no answer."""
        for timeline in self._at_place_of(alert):
            if evidence.could_cause(timeline.kind, alert.kind) and self._is_open(timeline, alert):
                return True
        if alert.gpu == NO_SUCH_GPU:
            return False
        for timeline in self._timelines.of_host(alert.host):
            could_cause = evidence.could_cause_on_peer(timeline.kind, alert.kind, alert.gpu)
            if could_cause and self._is_open(timeline, alert):
                return True
        return False

    def _is_open(self, timeline: Timeline, alert: MappedAlert) -> bool:
        if timeline.open_at(alert.start):
            return True
        return any(timeline.starting(alert.start, alert.start + self._card.tolerance))

    def _at_place_of(self, alert: MappedAlert) -> list[Timeline]:
        if alert.gpu is None:
            return self._timelines.of_host(alert.host)
        if alert.gpu == NO_SUCH_GPU:
            return []
        return self._timelines.reaching(alert.host, alert.gpu)

    def _answerable(self, alert: MappedAlert, timelines: list[Timeline]) -> list[Timeline]:
        return [timeline for timeline in timelines if self._may_answer(alert.kind, timeline.kind)]

    def _causes(self, alert: MappedAlert, timelines: list[Timeline]) -> list[DrillEpisode]:
        """Return the newest fault that could have raised the alert, and those that share it."""
        started: list[DrillEpisode] = []
        for timeline in timelines:
            started += timeline.open_at(alert.start)
        # The tolerance is for an alert that no fault before it explains well.
        if not any(self._is_recent(episode, alert) for episode in started):
            upcoming: list[DrillEpisode] = []
            for timeline in timelines:
                upcoming += timeline.starting(alert.start, alert.start + self._card.tolerance)
            if upcoming:
                first_start = min(episode.start for episode in upcoming)
                started = [episode for episode in upcoming if episode.start == first_start]
        if len(started) <= 1:
            return started
        newest = max(started, key=lambda episode: episode.start)
        causes = []
        for episode in started:
            is_current = episode.start == newest.start or episode.shows_until >= alert.start
            if is_current and self._may_share(episode, newest):
                causes.append(episode)
        return causes

    def _is_recent(self, episode: DrillEpisode, alert: MappedAlert) -> bool:
        expected = self._card.of(episode.name)
        latest = min(episode.start + expected.deadline, episode.shows_until + expected.grace)
        return alert.start <= latest

    def _may_share(self, episode: DrillEpisode, other: DrillEpisode) -> bool:
        """One alert shows that two different faults were noticed only if the scorecard says so."""
        is_same_fault = (episode.name, episode.kind.xids) == (other.name, other.kind.xids)
        return is_same_fault or bool(self._card.of(episode.name).alerts)

    def _followers(
        self, alert: MappedAlert, timelines: list[Timeline], causes: list[DrillEpisode]
    ) -> tuple[list[DrillEpisode], DrillEpisode]:
        """Return the later faults that kept the alert firing, and the last to stop showing."""
        last = max(causes, key=lambda episode: episode.shows_until)
        after = max(alert.start, *(episode.start for episode in causes))
        later = heapq.merge(
            *(timeline.starting(after, alert.end) for timeline in timelines),
            key=lambda episode: episode.start,
        )
        followers = []
        for episode in later:
            quiet_from = max(last.shows_until, alert.start)
            if episode.start > quiet_from + self._card.of(last.name).grace:
                break
            is_repeat = (episode.gpu, episode.kind) == (last.gpu, last.kind)
            outlasts = episode.shows_until > last.shows_until
            held_on = alert.end >= episode.shows_until - self._card.tolerance
            if (outlasts or is_repeat) and held_on and self._may_share(episode, causes[0]):
                followers.append(episode)
            if outlasts:
                last = episode
        return followers, last


class StepTimes:
    """When each host's repair steps were taken."""

    def __init__(self, truth: GroundTruth) -> None:
        self._times: dict[str, list[float]] = {}
        for step in truth.steps:
            if not step.is_refused:
                self._times.setdefault(step.host, []).append(step.time)

    def explains(self, alert: MappedAlert, grace: float) -> bool:
        """Return whether the alert came just after a step that could have raised it."""
        times = self._times.get(alert.host, [])
        taken = bisect_right(times, alert.start)
        is_soon = taken > 0 and alert.start <= times[taken - 1] + grace
        return is_soon and evidence.could_follow_a_step(alert.kind)
