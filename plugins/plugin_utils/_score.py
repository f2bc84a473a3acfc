# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""The time that is scored, and the files of a scored drill."""

from __future__ import annotations

from collections.abc import Mapping

from ._source import make_importable

make_importable()

from decaf_controller.report import fleet_report
from decaf_controller.score import junit, scoring
from decaf_model.base import document
from decaf_model.base.durations import DURATION, INSTANT, parse_duration, parse_instant
from decaf_model.base.kinds import Reader


def parse_since(text: str, now: float) -> float:
    """Return an instant, or the time a duration before `now`, in seconds since 1970."""
    if ":" in text:
        return parse_instant(INSTANT.read(document.wrap(text), "since", Reader()))
    return now - parse_duration(DURATION.read(document.wrap(text), "since", Reader()))


def texts(hosts: Mapping[str, fleet_report.Result], score: fleet_report.Result) -> dict[str, str]:
    """The page has only the faults that were scored, each with its outcome."""
    report = fleet_report.gathered(hosts, score["title"])
    rest = {key: value for key, value in score.items() if key != "faults"}
    return {
        "score.json": scoring.as_json(score),
        "score.xml": junit.as_xml(score),
        "report.json": scoring.as_json(report),
        "report.html": fleet_report.as_page({**report, "faults": score["faults"], "score": rest}),
    }
