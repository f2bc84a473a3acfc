"""Which alert answers which fault. docs/scoring.md states the rules."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.node.fault import ALL
from decaf_model.score.lanes import Lane, lanes_by
from decaf_model.score.placing import Placed
from decaf_model.score.scorecard import Scorecard
from decaf_model.score.truth import OPEN, Episode, Truth

FOUND, LATE, MISSED = "found", "late", "missed"
BLAMES = RIGHT, HOST_ONLY, WRONG = "right", "host-only", "wrong"
TRUE, RELATED, WRONG_GPU, FALSE, EARLIER = "true", "related", "wrong-gpu", "false", "earlier"


class Answer(NamedTuple):
    """Of the alerts that answer a fault, the least is the best."""

    is_late: bool
    blame: int
    was_firing: bool
    seconds: float
    alert: int


class Detection:
    def __init__(self, truth: Truth, alerts: Sequence[Placed], card: Scorecard) -> None:
        self._truth, self._alerts, self._card = truth, alerts, card
        self._answers: dict[Episode, Answer] = {}
        on_gpus = lanes_by(lambda x: (x.host, x.gpu), truth.episodes)
        has_host_alerts = {x.host for x in alerts if x.gpu is None}
        on_hosts = lanes_by(_host, (x for x in truth.episodes if x.host in has_host_alerts))
        self.verdicts = []
        for number, alert in enumerate(alerts):
            if alert.gpu is None:
                lanes = on_hosts.get(alert.host, [])
            else:
                lanes = [x for gpu in (alert.gpu, ALL) for x in on_gpus.get((alert.host, gpu), ())]
            self.verdicts.append(self._judge(number, lanes))
        self._blame_other_gpus()
        self._check_it_is_time()
        self._uses = Counter(x.alert for x in self._answers.values())

    def _judge(self, number: int, lanes: list[Lane]) -> str:
        alert = self._alerts[number]
        if self._credit(number, lanes, is_wrong=False):
            return TRUE
        if any(x.latest(alert.start + self._card.tolerance, self._slack) for x in lanes):
            return RELATED
        return FALSE if alert.start >= self._truth.start else EARLIER

    @property
    def _slack(self) -> float:
        return self._card.grace + self._card.tolerance

    def _blame_other_gpus(self) -> None:
        """An alert on a healthy GPU is taken for a fault of its host that nothing else answers."""
        unanswered = (x for x in self._truth.episodes if x.is_scored and x not in self._answers)
        lanes = lanes_by(_host, unanswered)
        for number, alert in enumerate(self._alerts):
            is_spare = self.verdicts[number] == FALSE
            if is_spare and self._credit(number, lanes.get(alert.host, []), is_wrong=True):
                self.verdicts[number] = WRONG_GPU

    def _credit(self, number: int, lanes: list[Lane], *, is_wrong: bool) -> bool:
        alert, card = self._alerts[number], self._card
        lanes = [lane for lane in lanes if card.may_answer(alert.name, lane.name)]
        # The tolerance is for an alert that nothing else explains.
        for when, grace in ((alert.start, card.grace), (alert.start + card.tolerance, 0)):
            if causes := [(x, lane) for lane in lanes if (x := lane.latest(when, grace))]:
                break
        else:
            return False
        newest = max(x.start for x, _ in causes)
        names = set()
        for latest, lane in causes:
            own = lane.fresh(when)
            if latest.start == newest and latest.end < when <= latest.end + grace:
                own.append(latest)
            if own or latest.end >= when:
                names.add(lane.name)
            for episode in own:
                self._offer(episode, number, is_wrong=is_wrong, was_firing=False)
        for lane in () if is_wrong else lanes:
            if lane.name in names or card.of(lane.name).alerts:
                for episode in lane.during(when, alert.end):
                    self._offer(episode, number, is_wrong=False, was_firing=True)
        return True

    def _offer(self, episode: Episode, number: int, *, is_wrong: bool, was_firing: bool) -> None:
        alert = self._alerts[number]
        seconds = round(max(0.0, alert.start - episode.start), 3)
        blame = 2 if is_wrong else int(alert.gpu is None and episode.gpu != ALL)
        is_late = seconds > self._card.of(episode.name).deadline
        answer = Answer(is_late, blame, was_firing, seconds, number)
        self._answers[episode] = min(answer, self._answers.get(episode, answer))

    def _check_it_is_time(self) -> None:
        last = max((x for x in self._truth.episodes if x.is_scored), key=self._due)
        if (left := self._due(last) - self._truth.now) > 0:
            lacks = "an alert that has yet to clear" if last in self._answers else "no alert yet"
            raise DecafError(
                f"it is too early to score: {last.name} on {last.host} has {lacks}, and has"
                f" {math.ceil(left)} s left; wait, or shorten deadline or grace"
            )

    def _due(self, episode: Episode) -> float:
        """Until when its outcome could change."""
        over = episode.end + self._card.grace
        if not (answer := self._answers.get(episode)):
            return min(episode.start + self._card.of(episode.name).deadline, over)
        is_clearing = over != OPEN and self._alerts[answer.alert].end == OPEN
        return over if is_clearing and self._card.checks_clearing else 0

    def of(self, episode: Episode) -> Tree:
        if not (answer := self._answers.get(episode)):
            return {"detection": MISSED}
        alert = self._alerts[answer.alert]
        has_cleared = OPEN not in (episode.end, alert.end)
        is_decided = has_cleared or episode.end + self._card.grace <= self._truth.now
        return {
            "detection": LATE if answer.is_late else FOUND,
            "alert": answer.alert,
            "blame": BLAMES[answer.blame],
            "shared": self._uses[answer.alert] > 1,
            "time_to_detect": None if answer.was_firing else answer.seconds,
            "cleared": has_cleared if is_decided else None,
            "time_to_clear": round(max(0.0, alert.end - episode.end), 3) if has_cleared else None,
        }


def _host(episode: Episode) -> str:
    return episode.host
