"""Scoring, on drills whose right answers are plain."""

import json
from xml.etree import ElementTree

import pytest

from decaf_controller.campaign import format, planner
from decaf_controller.report import junit, score_files
from decaf_controller.score import baseline, scorecard
from decaf_model.base.errors import DecafError
from decaf_model.faults.catalogue import BUILTIN
from support.campaigns import NO_INFINIBAND, fleet_of
from support.drills import alert, fault, journal, large, score, scored, step
from support.tools import REPO

HOT = [fault("overheat", 3, 0, 60)]


def column(rows, key):
    return [row.get(key) for row in rows]


def test_a_clock_that_is_ahead():
    hosts = {"gpu-1": journal([fault("hang", 0, 500, 560)], clock_offset=500)}
    assert score(hosts, [alert("GpuBad", 3, 60)])["faults"][0]["time_to_detect"] == 3


def test_remediation():
    faults = [
        fault("double-bit-ecc", 0, 0, 20, "gpu-reset"),
        fault("nvlink-down", 1, 1, 90, "restart"),
    ]
    faults.append(fault("overheat", 2, 2, 50))
    steps = [
        step("gpu-reset", 0, 10, refused="held"),
        step("gpu-reset", 0, 20),
        step("gpu-reset", 2, 30),
    ]
    steps += [step("gpu-reset", 5, 40), step("restart", "all", 90)]
    result = score({"gpu-1": journal(faults, steps)}, [alert("GpuBad", 3, 90)])
    assert column(result["faults"], "repair") == ["right", "excessive", "unrepaired"]
    assert column(result["steps"], "verdict") == [
        "refused",
        "cured",
        "no-effect",
        "needless",
        "cured",
    ]
    assert (result["totals"]["idle_steps"], result["totals"]["healthy_resets"]) == (3, 1)


MANAGER = {"target": "nvidia-fabricmanager"}
STOP = step("service-stop", "all", 70, **MANAGER)
START_IT = step("service-start", "all", 80, **MANAGER)


@pytest.mark.parametrize(
    ("steps", "verdicts"),
    [
        ([START_IT], "support"),
        ([STOP, START_IT], "support needless"),
        ([STOP, step("gpu-reset", 3, 75), START_IT], "support needless support"),
        ([step("gpu-reset", 3, 50), STOP, START_IT], "no-effect support support"),
        ([STOP, step("restart", "all", 75), START_IT], "support needless support"),
        ([step("pci-remove", 3, 20), step("pci-rescan", "all", 21)], "no-effect support"),
        (
            [step(f"module-{action}", "all", 9, target="nvidia") for action in ("unload", "load")],
            "support no-effect",
        ),
    ],
)
def test_a_part_of_a_step_is_not_judged(steps, verdicts):
    result = score({"gpu-1": journal(HOT, steps)}, [alert("GpuBad", 3, 60)])
    assert column(result["steps"], "verdict") == verdicts.split()


def test_a_pinned_reading_explains_only_the_alerts_that_follow_it():
    faults = [fault("override:thermal", "all", 0, None), fault("hang", 0, 0, 2000)]
    alerts = [alert("GpuBad", start, start + 5, node="gpu-1", gpu="4") for start in (10, 1000)]
    result = score(faults, [alert("GpuHung", 1, 2000, node="gpu-1", gpu="0"), *alerts])
    assert column(result["faults"], "fault") == ["hang"]
    assert column(result["alerts"], "verdict") == ["true", "true", "false"]


def test_an_alert_has_the_grace_to_clear_in():
    alerts = [alert("GpuBad", 3, float("inf"))]
    card = {"gate": {"max_uncleared": 0}}
    assert score(HOT, alerts, now=70)["faults"][0]["cleared"] is None
    assert score(HOT, alerts, card, now=130)["passed"] is False
    with pytest.raises(DecafError, match="has yet to clear, and has 50 s left"):
        score(HOT, alerts, card, now=70)


def test_bad_scorecards_and_baselines(tmp_path):
    for card, cause in (
        ({"gate": {"min_detected": 1}}, "a percentage such as 95%"),
        ({"gate": {"max_false_alarms": None}}, "gate.max_false_alarms: give a value"),
        ({"gate": None}, "gate: give a threshold"),
        ({"labels": None}, "the scorecard is empty"),
        ({"expect": [{"faults": "hang", "alerts": []}]}, r"expect\[0\].alerts: give a name"),
        ({"expect": [{"faults": "override:termal"}]}, "the nearest is 'override:thermal'"),
        ({"ignore_faults": "overhaet"}, "the nearest is 'overheat'"),
        ({"hosts": {"b7": "gpu-7"}}, "the inventory has no host 'gpu-7'"),
    ):
        with pytest.raises(DecafError, match=cause):
            score(HOT, [alert("GpuBad", 3, 60)], card)
    for text, cause in (
        ('{"version": 1, "faults": []}', "not a score"),
        ('{"version": 2}', "newer"),
    ):
        path = tmp_path / "score.json"
        path.write_text(text)
        with pytest.raises(DecafError, match=cause):
            baseline.load(str(path))
    path = tmp_path / "card.yml"
    path.write_text("# To do.\n")
    with pytest.raises(DecafError, match="the scorecard is empty"):
        scorecard.load(str(path))


def test_totals_the_gate_and_a_baseline():
    card = {"gate": {"min_detected": "90%", "max_false_alarms": 0, "max_detect_p95": "10s"}}
    result = score(*large(7, 10), card, earlier=scored(*large(7, 9)).summary)
    assert result["totals"]["detect"] == {"median": 8, "p95": None, "never": 7}
    assert column(result["gate"], "passed") == [True, False, False]
    assert result["regressions"] == [
        "overheat: found 21 of 28, was 21 of 21",
        "GpuBad: 7 false alarms, was 0",
    ]
    assert json.loads(score_files.as_json(result)) == result
    with pytest.raises(DecafError, match="the baseline has none of this drill's faults"):
        score([fault("hang", 0, 0, 9)], [], earlier=baseline.summary_in(result))


def test_alert_text_stays_text_in_xml():
    result = scored(HOT, [alert("]]><b>&\0", 200, 210)])
    root = ElementTree.fromstring(junit.as_xml(result, "Drill"))
    assert {float(node.get("time")) for node in root.iter() if node.tag != "failure"} == {0}
    failed = root.findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["overheat", "]]><b>&\\x00"]


@pytest.mark.parametrize(
    ("hosts", "alerts", "now", "cause"),
    [
        ({"gpu-1": {"msg": "timed out"}}, [], 999, "no journal from gpu-1: timed out"),
        ({"gpu-1": journal(HOT, complete=False)}, [], 999, "lacks records on gpu-1"),
        ([], [], 999, "nothing to score"),
        (HOT, [alert("GpuBad", 1, 2, node="db")], 999, "match no host.*node='db'"),
        ([fault("new-fault", 0, 0, 9)], [], 999, "the fault 'new-fault', which this release does"),
        (HOT, [alert("GpuBad", -9, 9)], 70, "too early.*50 s left"),
    ],
)
def test_what_cannot_be_scored(hosts, alerts, now, cause):
    with pytest.raises(DecafError, match=cause):
        score(hosts, alerts, now=now)


def test_every_fault_plays_each_supported_one_once_and_alone():
    plan = planner.plan(format.load(str(REPO / "examples/campaigns/every-fault.yml")), fleet_of(8))
    assert sorted(planned.name for planned in plan.faults) == sorted(
        set(BUILTIN.names()) - NO_INFINIBAND.keys()
    )
    assert len({(planned.host, planned.start) for planned in plan.faults}) == len(plan.faults)
