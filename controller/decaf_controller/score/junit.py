"""A score as JUnit XML. Cases are named for faults and alerts, so that a CI can follow them."""

from __future__ import annotations

from xml.etree import ElementTree

from decaf_controller.score import detection, text
from decaf_model.base.errors import one_line
from decaf_model.base.tree import Tree

MOST_LISTED = 100
NO_TIME = "0"  # Readers want a time, and a case takes none.
Cases = dict[str, list[str]]  # Each with what is wrong.


def _suites(score: Tree) -> dict[str, Cases]:
    faults: Cases = {name: [] for name in score["by_fault"]}
    for x in score["faults"]:
        if x["detection"] != detection.FOUND:
            what = "wrong GPU blamed" if x.get("blame") == detection.WRONG else x["detection"]
            faults[x["fault"]].append(f"{what} on {text.place(x)} at {x['start']}")
    alerts: Cases = {name: [] for name in score["by_alert"]}
    for x in text.false_alarms(score):
        alerts[x["name"]].append(f"false alarm on {text.place(x)} at {x['start']}")
    gate = {x["check"]: [] if x["passed"] else [text.failure(x)] for x in score["gate"]}
    worse = {} if score["regressions"] is None else {"regressions": score["regressions"]}
    return {"gate": gate, "faults": faults, "alerts": alerts, "baseline": worse}


def as_xml(score: Tree) -> str:
    """What XML cannot hold, such as a control character, is written as its escape."""
    title = one_line(score.get("title", "Decaf drill"))
    root = ElementTree.Element("testsuites", name=title, time=NO_TIME)
    for suite, cases in _suites(score).items():
        if not cases:
            continue
        counts = {"tests": str(len(cases)), "failures": str(sum(map(bool, cases.values())))}
        counts.update(errors="0", time=NO_TIME)
        parent = ElementTree.SubElement(root, "testsuite", counts, name=suite)
        for name, problems in cases.items():
            names = {"classname": f"decaf.{suite}", "name": one_line(name)}
            case = ElementTree.SubElement(parent, "testcase", names, time=NO_TIME)
            if problems:
                more = f", and {len(problems) - 1:,} more" * (len(problems) > 1)
                failure = ElementTree.SubElement(case, "failure")
                failure.set("message", one_line(problems[0]) + more)
                failure.text = "\n".join(map(one_line, problems[:MOST_LISTED]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
