"""Judge how each fault's host left service and came back."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from decaf_controller.score.alerts import OPEN
from decaf_controller.score.breakage import Breakage, breaks_its_host
from decaf_controller.score.drains import DrainMatcher, needs_a_drain
from decaf_controller.score.fleet_records import HostOutage
from decaf_controller.score.ground_truth import DrillEpisode, GroundTruth
from decaf_controller.score.remediation import RepairGrader
from decaf_controller.score.results import (
    ALREADY_DRAINED,
    EARLIER,
    FOUND,
    HEALTHY,
    HELD,
    HOST_ONLY,
    LATE,
    MISSED,
    NEVER_DRAINED,
    NOT_NEEDED,
    RESUMED,
    RETURNED_BROKEN,
    STILL_OUT,
    TRUE,
    UNPLANNED,
    Detection,
    OutageResult,
    Service,
)
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.work import Work, WorkByHost
from decaf_model.node.fault import ALL, REPLACEMENT, Target

ROUNDING_SECONDS = 1  # A source may have cut the fraction off the time of a resume.


class ServiceGrader:
    def __init__(
        self,
        truth: GroundTruth,
        outages: Mapping[str, Sequence[HostOutage]],
        repairs: RepairGrader,
        breakage: Breakage,
        card: Scorecard,
    ) -> None:
        self._truth = truth
        self._outages = outages
        self._repairs = repairs
        self._breakage = breakage
        self._card = card
        self.matcher = DrainMatcher(truth, outages, card)
        self._drains: dict[str, list[HostOutage]] = {}
        self._drain_ends: dict[str, list[float]] = {}
        for host, host_outages in outages.items():
            self._drains[host] = [item for item in host_outages if item.drained_at is not None]
            self._drain_ends[host] = [outage.end for outage in self._drains[host]]
        self._tests = WorkByHost(process for process in truth.work if process.is_test)
        self._repair_times = repairs.times_by_host()
        self._next_alike = _next_alike(truth.episodes)
        self.first_drains = {episode: self._first_drain(episode) for episode in truth.episodes}
        self._holds = {
            drain
            for episode, drain in self.first_drains.items()
            if drain and self._awaits_replacement(episode, drain)
        }

    def _first_drain(self, episode: DrillEpisode) -> HostOutage | None:
        """Return the drain that the fault's host was in when it began, or else the next in time."""
        drains = self._drains.get(episode.host)
        if not drains:
            return None
        position = bisect_right(self._drain_ends[episode.host], episode.start)
        for drain in drains[position : position + 2]:
            assert drain.drained_at is not None
            was_ending = drain.end <= episode.start + self._card.tolerance
            if not was_ending or self.matcher.answered_by.get(episode) is drain:
                return drain if drain.drained_at <= episode.answer_until else None
        return self.matcher.answered_by.get(episode)

    def _is_left_to_the_end(self, episode: DrillEpisode, drain: HostOutage) -> bool:
        """Return whether the host stayed out with the fault until the drill was over or healed."""
        if not breaks_its_host(episode, self._card) or self._repairs.has_cured(episode):
            return False
        return episode.ended_by != "timer" and drain.end + self._card.tolerance >= episode.end

    def _awaits_replacement(self, episode: DrillEpisode, drain: HostOutage) -> bool:
        return episode.least_step == REPLACEMENT and self._is_left_to_the_end(episode, drain)

    def of(self, episode: DrillEpisode) -> Service:
        drain = self.first_drains[episode]
        if not needs_a_drain(episode, self._card):
            return Service(NOT_NEEDED)
        if not drain:
            return Service(NEVER_DRAINED)
        assert drain.drained_at is not None
        was_out = drain.drained_at < episode.start and episode not in self.matcher.answered_by
        time_to_drain = None if was_out else round(max(0.0, drain.drained_at - episode.start), 3)
        if drain.end + self._card.tolerance < episode.shows_until:
            return self._returned_broken(episode, drain, time_to_drain)
        if drain.end == OPEN or self._is_left_to_the_end(episode, drain):
            return Service(HELD if drain in self._holds else STILL_OUT, time_to_drain)
        time_to_resume = round(drain.end - episode.start, 3)
        came_again = self._next_alike.get(episode, 0) >= drain.end - self._card.tolerance
        tested = self._was_tested(drain, episode)
        return Service(RESUMED, time_to_drain, time_to_resume, tested, came_again)

    def detection(self, episode: DrillEpisode, by_alerts: Detection, service: Service) -> Detection:
        """Return a fault's detection by its alerts or its drain, whichever came first."""
        deadline = self._card.of(episode.name).deadline
        answer = self.matcher.answered_by.get(episode)
        if answer and answer.drained_at is not None:
            seconds = round(max(0.0, answer.drained_at - episode.start), 3)
            if by_alerts.time_to_detect is not None and by_alerts.time_to_detect <= seconds:
                return by_alerts
            return by_alerts._replace(
                detection=LATE if seconds > deadline else FOUND,
                time_to_detect=seconds,
                blame=by_alerts.blame or HOST_ONLY,
            )
        drain = self.first_drains[episode]
        if by_alerts.detection != MISSED or not drain or service.service == RETURNED_BROKEN:
            return by_alerts
        was_out_in_time = drain.start <= min(episode.start + deadline, episode.shows_until)
        return by_alerts._replace(detection=ALREADY_DRAINED) if was_out_in_time else by_alerts

    def _returned_broken(
        self, episode: DrillEpisode, drain: HostOutage, time_to_drain: float | None
    ) -> Service:
        """Its time to resume is that of the drain in which it was at last repaired."""
        ends = self._drain_ends[episode.host]
        drains = self._drains[episode.host]
        time_to_resume = None
        last = bisect_left(ends, episode.end - self._card.tolerance)
        is_repaired = self._repairs.has_cured(episode) and last < len(drains)
        if is_repaired and drains[last].start <= episode.end and ends[last] != OPEN:
            time_to_resume = round(ends[last] - episode.start, 3)
        following = bisect_right(ends, drain.end)
        is_out_again = following < len(drains) and drains[following].start <= episode.end
        tested = self._was_tested(drain, episode)
        return Service(RETURNED_BROKEN, time_to_drain, time_to_resume, tested, is_out_again)

    def _was_tested(self, drain: HostOutage, episode: DrillEpisode) -> bool:
        """Return whether a test ran on its part between the drain's last repair and its resume."""
        repair_times = self._repair_times.get(drain.host, [])
        taken = bisect_right(repair_times, drain.end)
        since = max(drain.start, repair_times[taken - 1]) if taken else drain.start
        until = drain.end + ROUNDING_SECONDS
        for test in self._tests.started_between(drain.host, since, until):
            if test.end <= until and _reaches(test, episode):
                return True
        return False

    def outages(self) -> list[OutageResult]:
        """Return the drill's outages by their start, each with its verdict."""
        of_the_drill = {drain for episode, drain in self.first_drains.items() if episode.is_scored}
        graded = []
        for host_outages in self._outages.values():
            for outage in host_outages:
                if outage.start <= self._truth.end or outage in of_the_drill:
                    graded.append(
                        OutageResult(outage, self._verdict(outage), self._ends_broken(outage))
                    )
        graded.sort(key=lambda result: (result.outage.start, result.outage.host))
        return graded

    def _verdict(self, outage: HostOutage) -> str:
        if outage.drained_at is None:
            return UNPLANNED
        if outage in self.matcher.explained:
            return TRUE
        return EARLIER if outage.drained_at < self._truth.start else HEALTHY

    def _ends_broken(self, outage: HostOutage) -> bool:
        if outage.drained_at is None or outage.end == OPEN:
            return False
        tolerance = self._card.tolerance
        return self._breakage.of_host(outage.host).covers(
            outage.end - tolerance, outage.end + tolerance
        )


def _reaches(test: Work, episode: DrillEpisode) -> bool:
    """Return whether a test used the fault's adapter, or else its GPU."""
    if episode.kind.hca is not None:
        return episode.kind.hca in test.hcas
    return bool(test.gpus) if episode.gpu == ALL else episode.gpu in test.gpus


def _next_alike(episodes: Sequence[DrillEpisode]) -> dict[DrillEpisode, float]:
    """Return, for each fault that came again on its GPU, when it did."""
    latest: dict[tuple[str, Target, str], DrillEpisode] = {}
    starts = {}
    for episode in episodes:
        key = episode.host, episode.gpu, episode.name
        if key in latest:
            starts[latest[key]] = episode.start
        latest[key] = episode
    return starts
