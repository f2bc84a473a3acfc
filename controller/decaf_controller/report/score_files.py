"""The files of a scored drill."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from decaf_controller.report import fleet_report, junit
from decaf_controller.score import cycle_collector
from decaf_controller.score.results import VERSION, Score
from decaf_model.base.tree import Tree

# A quote that a letter follows opens a string, so this is never inside one.
_NEXT_ROW = re.compile(r'\}, \{"(?=[a-z])')


@cycle_collector.paused()
def texts(journals: Mapping[str, Tree], score: Score, title: str, origin: str) -> dict[str, str]:
    """Return each file's text by its name. The page has only the faults that were scored."""
    document = {"version": VERSION, "title": title, "source": origin, **score.document()}
    report = fleet_report.gathered(journals, title)
    without_faults = {key: value for key, value in document.items() if key != "faults"}
    page = {**report, "faults": document["faults"], "score": without_faults}
    return {
        "score.json": as_json(document),
        "score.xml": junit.as_xml(score, title),
        "report.json": as_json(report),
        "report.html": fleet_report.as_page(page),
    }


def as_json(document: Tree) -> str:
    """Write a row to a line, which diffs well and is many times quicker than indented JSON."""
    members = []
    for key, value in document.items():
        if isinstance(value, list) and value:
            rows = json.dumps(value, check_circular=False).removeprefix("[").removesuffix("]")
            text = "[\n  " + _NEXT_ROW.sub('},\n  {"', rows) + "\n ]"
        else:
            text = json.dumps(value, indent=1).replace("\n", "\n ")
        members.append(f' "{key}": {text}')
    return "{\n" + ",\n".join(members) + "\n}\n"
