# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""The files of a scored drill."""

from __future__ import annotations

from collections.abc import Mapping

from . import _report
from ._source import make_importable

make_importable()

from decaf_model.score import junit, scoring


def texts(hosts: Mapping[str, _report.Result], score: _report.Result) -> dict[str, str]:
    """The page has only the faults that were scored, each with its outcome."""
    report = _report.gathered(hosts, score["title"])
    rest = {key: value for key, value in score.items() if key != "faults"}
    return {
        "score.json": scoring.as_json(score),
        "score.xml": junit.as_xml(score),
        "report.json": scoring.as_json(report),
        "report.html": _report.as_page({**report, "faults": score["faults"], "score": rest}),
    }
