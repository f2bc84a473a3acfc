"""Read the alerts that fired from the `ALERTS` series of a Prometheus-compatible server."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from decaf_controller.score.alerts import OPEN, Alert
from decaf_controller.score.ground_truth import clock_offset
from decaf_controller.score.prometheus_api import Api, Login
from decaf_controller.score.sources.base import Reading, Source, SourceOption
from decaf_model.base import document
from decaf_model.base.durations import LENGTH, format_instant, parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader

POINTS_A_PAGE = 10_000  # Prometheus refuses over 11,000.
MAX_PAGES = 1000
LEAD_SECONDS = 60  # Reading starts this early, to tell an alert that was firing before the drill.
FIRING = 'ALERTS{alertstate="firing"}'
# The value is when the rule really first held, and the sample has the time of the data.
QUERY_OFFSETS = "ALERTS_FOR_STATE - timestamp(ALERTS_FOR_STATE) > 0"
# vmalert moves both of those, but publishes its flags as metrics.
EVAL_DELAY = 'last_over_time(flag{name="rule.evalDelay"}[1d])'
Labels = frozenset[tuple[str, str]]


class Grid(NamedTuple):
    """The instants from `first` to `last` steps after 1970.

    Thanos and VictoriaMetrics move a range to multiples of its step, so no other is asked for.
    """

    step_ms: int
    first: int
    last: int

    @classmethod
    def within(cls, start: float, end: float, step: float) -> Grid:
        step_ms = max(1, round(step * 1000))
        return cls(step_ms, math.ceil(start * 1000 / step_ms), math.floor(end * 1000 / step_ms))

    def time(self, number: int) -> float:
        return number * self.step_ms / 1000


class Prometheus(Source):
    options = (
        SourceOption(
            "prometheus",
            "decaf_prometheus",
            "The address of a server that has the series ALERTS and up.",
        ),
        SourceOption("token", "decaf_prometheus_token", "A bearer token for it.", is_secret=True),
        SourceOption("username", "decaf_prometheus_username", "For basic authentication."),
        SourceOption(
            "password", "decaf_prometheus_password", "For basic authentication.", is_secret=True
        ),
        SourceOption(
            "tenant", "decaf_prometheus_tenant", "Sent as X-Scope-OrgID and THANOS-TENANT."
        ),
        SourceOption(
            "ca_file",
            "decaf_prometheus_ca_file",
            "The certificates to trust, in PEM, on the controller.",
        ),
        SourceOption(
            "step", "decaf_prometheus_step", "The resolution of alerts' times.", default="1s"
        ),
    )

    def read(self, start: float, end: float) -> Reading:
        values = self.values
        step = parse_duration(LENGTH.read(document.wrap(values["step"]), "step", Reader()))
        if round(step, 3) == 0:
            raise DecafError("step: give 1ms or more")
        login = Login(values["token"], values["username"], values["password"], values["tenant"])
        ca_file = self.find_file(values["ca_file"]) if values["ca_file"] else None
        api = Api(values["prometheus"], login, ca_file)
        return AlertSeries(api, step, self.card.max_gap).read(start, end)


class AlertSeries:
    def __init__(self, api: Api, step: float, max_gap: float) -> None:
        self._api = api
        self._step = step
        self._max_gap = max_gap

    def read(self, start: float, end: float) -> Reading:
        """Return the alerts that fired in that time, on the controller's clock."""
        try:
            offset, lag = self._clock()
            until = time.time() - lag
            start, end = start + offset, min(end, until) + offset
            self._check_coverage(start, end)
            grid = Grid.within(start - LEAD_SECONDS - self._step, end, self._step)
            return Reading(self._api.url, self._alerts(grid, offset), until)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._api.error("its answer is not that of Prometheus's API") from None

    def _clock(self) -> tuple[float, int]:
        """Return how far the server's clock is ahead, and how far its data lags behind that."""
        asked = time.time()
        result = self._api.ask("query", query="time()")
        answered = time.time()
        # VictoriaMetrics gives a vector. Its value lags, and its timestamp has no fraction.
        timestamp, value = result[0]["value"] if isinstance(result[0], dict) else result
        lag = max(0, math.ceil(round(timestamp - float(value), 3)))
        return clock_offset(float(value) + lag, asked, answered), lag

    def _check_coverage(self, start: float, end: float) -> None:
        """No alert while the server was down is not the same as a missed fault."""
        step = max(1, math.floor(min(self._max_gap, end - start) / 4))
        grid = Grid.within(start, end, step)
        query = f"count(count_over_time(up[{math.ceil(self._max_gap * 1000)}ms]))"
        scraped = {number for _, points in self._range(query, grid) for number, _ in points}
        for number in range(grid.first, grid.last + 1):
            if number not in scraped:
                raise self._api.error(
                    f"its data is {'partial' if scraped else 'empty'}: it had no recent sample of"
                    f" `up` at {format_instant(grid.time(number))}, during the drill"
                )

    def _alerts(self, grid: Grid, offset: float) -> list[Alert]:
        runs_of: dict[Labels, list[list[int]]] = {}
        for labels, points in self._range(FIRING, grid):
            runs = runs_of.setdefault(labels, [])
            for number, _ in points:
                if runs and number - 1 <= runs[-1][1]:
                    runs[-1][1] = number
                else:
                    runs.append([number, number])
        delays = self._query_offsets(grid)
        eval_delay = self._eval_delay()
        alerts = []
        for labels, runs in runs_of.items():
            other_labels = dict(sorted(labels))
            name = other_labels.pop("alertname")
            delay = delays.get(labels, delays.get(name, 0)) + eval_delay
            for first, last in runs:
                end = OPEN if last >= grid.last else grid.time(last + 1) - offset
                alerts.append(Alert(name, other_labels, grid.time(first) - offset, end, delay))
        return alerts

    def _query_offsets(self, grid: Grid) -> dict[Labels | str, int]:
        """Return the ruler's query offset in seconds, for each series and each alert's name."""
        offsets: dict[Labels | str, int] = {}
        for labels, points in self._range(QUERY_OFFSETS, grid):
            # The value has no fraction, so the difference is up to a second short.
            seconds = math.ceil(max(float(value) for _, value in points))
            for key in (labels, dict(labels)["alertname"]):
                offsets[key] = max(seconds, offsets.get(key, 0))
        return offsets

    def _eval_delay(self) -> float:
        flags = self._api.ask("query", query=EVAL_DELAY)
        return max((parse_duration(flag["metric"]["value"]) for flag in flags), default=0.0)

    def _range(self, query: str, grid: Grid) -> Iterator[tuple[Labels, list[tuple[int, str]]]]:
        """Yield each series, a page at a time, with its values by the numbers of their steps."""
        if grid.last - grid.first >= MAX_PAGES * POINTS_A_PAGE:
            limit = f"{MAX_PAGES * POINTS_A_PAGE:,}"
            raise self._api.error(
                f"the drill is over {limit} steps long; narrow it, or lengthen them"
            )
        for first in range(grid.first, grid.last + 1, POINTS_A_PAGE):
            last = min(grid.last, first + POINTS_A_PAGE - 1)
            page = self._api.ask(
                "query_range",
                query=query,
                start=f"{grid.time(first):.3f}",
                end=f"{grid.time(last):.3f}",
                step=f"{grid.time(1):.3f}",
                nocache="1",  # VictoriaMetrics may have cached the time before a ruler's writes.
            )
            for series in page:
                labels = dict(series["metric"])
                labels.pop("__name__", None)
                labels.pop("alertstate", None)
                points = [
                    (round(when * 1000 / grid.step_ms), value) for when, value in series["values"]
                ]
                yield frozenset(labels.items()), points
