"""Scoring, on drills whose right answers are plain."""

import json
from xml.etree import ElementTree

import pytest

from decaf_model.base.errors import DecafError
from decaf_model.campaign import format, planner
from decaf_model.faults.catalogue import FAULTS
from decaf_model.score import alert_file, baseline, junit, scorecard, scoring
from support.campaigns import NO_INFINIBAND, fleet_of
from support.drills import START, alert, at, fault, journal, large, score, step
from support.tools import REPO

HOT = [fault("overheat", 3, 0, 60)]


def column(rows, key):
    return [row.get(key) for row in rows]


@pytest.mark.parametrize(
    ("labels", "blame"),
    [
        ({"instance": "gpu-1.example.org:9400", "gpu": "3"}, "right"),
        ({"instance": "10.0.0.1:9400", "pci_bus_id": "00000000:13:00.0"}, "right"),
        ({"Hostname": "GPU-1", "UUID": "GPU-a1-3", "gpu": "2"}, "right"),
        ({"uuid": "a1-3"}, "right"),
        ({"box": "b7", "card": "3"}, "right"),
        ({"node": "gpu-1"}, "host-only"),
        ({"node": "gpu-1", "gpu": "4"}, "wrong"),
    ],
)
def test_labels(labels, blame):
    card = {"labels": {"host": "box", "gpu": "card"}, "hosts": {"b7": "gpu-1"}}
    (row,) = score(HOT, [alert("A", 7, 70, **labels)], card, names={"gpu-1": ["10.0.0.1"]})[
        "faults"
    ]
    assert (row["blame"], row["time_to_detect"], row["time_to_clear"]) == (blame, 7, 10)


def test_overlapping_faults_share_an_alert_and_an_ended_one_does_not():
    faults = [
        fault("hang", 0, 0, 10),
        fault("overheat", 1, 15, 60),
        fault("power-brake", 2, 16, 60),
    ]
    rows = score(faults, [alert("A", 20, 60)])["faults"]
    assert column(rows, "shared") == [None, True, True]
    card = {"expect": [{"faults": "power-*", "alerts": "Brake"}], "deadline": "4s"}
    rows = score(faults, [alert("A", 20, 60)], card)["faults"]
    assert column(rows, "detection") == ["missed", "late", "missed"]


def test_a_firing_alert_covers_only_its_own_fault_again():
    faults = [fault("hang", 0, 0, 10), fault("hang", 0, 20, 30), fault("overheat", 0, 40, 50)]
    rows = score(faults, [alert("A", 2, 99)])["faults"]
    assert column(rows, "detection") == ["found", "found", "missed"]


def test_a_clock_that_is_ahead():
    hosts = {"gpu-1": journal([fault("hang", 0, 500, 560)], clock_offset=500)}
    assert score(hosts, [alert("A", 3, 60)])["faults"][0]["time_to_detect"] == 3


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
    found = score({"gpu-1": journal(faults, steps)}, [alert("A", 3, 90)])
    assert column(found["faults"], "repair") == ["right", "excessive", "unrepaired"]
    assert column(found["steps"], "verdict") == [
        "refused",
        "cured",
        "no-effect",
        "needless",
        "cured",
    ]
    assert (found["totals"]["idle_steps"], found["totals"]["healthy_resets"]) == (3, 1)


MANAGER = {"target": "nvidia-fabricmanager"}
STOP, START_IT = (
    step("service-stop", "all", 70, **MANAGER),
    step("service-start", "all", 80, **MANAGER),
)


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
            [step(f"module-{x}", "all", 9, target="nvidia") for x in ("unload", "load")],
            "support no-effect",
        ),
    ],
)
def test_a_part_of_a_step_is_not_judged(steps, verdicts):
    found = score({"gpu-1": journal(HOT, steps)}, [alert("A", 3, 60)])
    assert column(found["steps"], "verdict") == verdicts.split()


def test_a_pinned_reading_explains_only_the_alerts_that_follow_it():
    faults = [fault("override:thermal", "all", 0, None), fault("hang", 0, 0, 2000)]
    alerts = [alert("A", x, x + 5, node="gpu-1", gpu="4") for x in (10, 1000)]
    found = score(faults, [alert("B", 1, 2000, node="gpu-1", gpu="0"), *alerts])
    assert column(found["faults"], "fault") == ["hang"]
    assert column(found["alerts"], "verdict") == ["true", "true", "false"]


def test_an_alert_has_the_grace_to_clear_in():
    alerts, card = [alert("A", 3, float("inf"))], {"gate": {"max_uncleared": 0}}
    assert score(HOT, alerts, now=70)["faults"][0]["cleared"] is None
    assert score(HOT, alerts, card, now=130)["passed"] is False
    with pytest.raises(DecafError, match="has yet to clear, and has 50 s left"):
        score(HOT, alerts, card, now=70)


def test_bad_scorecards_and_baselines(tmp_path):
    for card, cause in (
        ({"gate": {"min_detected": 1}}, "a percentage such as 95%"),
        ({"gate": {"max_false_alarms": None}}, "gate.max_false_alarms: give a value"),
        ({"gate": None}, "gate: give a threshold"),
        ({"ignore_faults": "overhaet"}, "the nearest is 'overheat'"),
        ({"hosts": {"b7": "gpu-7"}}, "the inventory has no host 'gpu-7'"),
    ):
        with pytest.raises(DecafError, match=cause):
            score(HOT, [alert("A", 3, 60)], card)
    for text, cause in (
        ('{"version": 1, "faults": []}', "not a score"),
        ('{"version": 2}', "newer"),
    ):
        (path := tmp_path / "score.json").write_text(text)
        with pytest.raises(DecafError, match=cause):
            baseline.load(str(path))
    (path := tmp_path / "card.yml").write_text("# To do.\n")
    with pytest.raises(DecafError, match="the scorecard is empty"):
        scorecard.load(str(path))


def test_totals_the_gate_and_a_baseline():
    card = {"gate": {"min_detected": "90%", "max_false_alarms": 0, "max_detect_p95": "10s"}}
    found = score(*large(7, 10), card, earlier=score(*large(7, 9)))
    assert found["totals"]["detect"] == {"median": 8, "p95": 11}
    assert column(found["gate"], "passed") == [True, False, False]
    assert found["regressions"] == [
        "overheat: found 21 of 28, was 21 of 21",
        "GpuBad: 7 false alarms, was 0",
    ]
    assert json.loads(scoring.as_json(found)) == found


def test_alert_text_stays_text_in_xml():
    found = score(HOT, [alert("]]><b>&\0", 200, 210)])
    failed = ElementTree.fromstring(junit.as_xml(found)).findall(".//testcase[failure]")
    assert [x.get("name") for x in failed] == ["overheat", "]]><b>&\\x00"]


@pytest.mark.parametrize(
    ("hosts", "alerts", "now", "cause"),
    [
        ({"gpu-1": {"msg": "timed out"}}, [], 999, "no journal from gpu-1: timed out"),
        ({"gpu-1": journal(HOT, complete=False)}, [], 999, "lacks records on gpu-1"),
        ([], [], 999, "nothing to score"),
        (HOT, [alert("A", 1, 2, node="db")], 999, "match no host.*node='db'"),
        (HOT, [alert("A", -99, -90)], 999, "no alert is of this drill"),
        (HOT, [alert("A", -9, 9)], 70, "too early.*50 s left"),
    ],
)
def test_what_cannot_be_scored(hosts, alerts, now, cause):
    with pytest.raises(DecafError, match=cause):
        score(hosts, alerts, now=now)


def body(status, end, **rest):
    labels = {"alertname": "A", "node": "gpu-1"}
    own = {"status": status, "labels": labels, "startsAt": at(5), "endsAt": end}
    return json.dumps({"version": "4", "alerts": [own], **rest}) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        f"alertname,start,end,node\nA,{at(5)},{at(9)},gpu-1\n",
        f"alertname,start,end,node,gpu\nA,{at(5)},{at(9)},gpu-1,NaN\n",
        f"\ufeffAlerts\r\n\r\nAlert Name;Start;End;node\r\nA;{START + 5};{START + 9}000;gpu-1\r\n;;;\r\n",
        json.dumps([{"name": "A", "start": START + 5, "end": at(9), "node": "gpu-1"}]),
        body("firing", "0001-01-01T00:00:00Z") + body("resolved", at(9)),
    ],
)
def test_files(tmp_path, text):
    (path := tmp_path / "alerts").write_bytes(text.encode())
    assert alert_file.load(str(path)) == [alert("A", 5, 9)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no alerts"),
        (body("firing", None, truncatedAlerts=2), "left alerts out"),
        (body("firing", None)[:-9], "not valid JSON"),
        ("name,start\nA,2027-01-31 09:30:00", ":2: .*no time zone"),
        ("name,start\nA,01/02/2027", ":2: expected a time"),
    ],
)
def test_bad_files(tmp_path, text, cause):
    (path := tmp_path / "alerts").write_text(text)
    with pytest.raises(DecafError, match=cause):
        alert_file.load(str(path))


def test_every_fault_plays_each_supported_one_once_and_alone():
    plan = planner.plan(format.load(str(REPO / "examples/campaigns/every-fault.yml")), fleet_of(8))
    assert sorted(x.change["name"] for x in plan.faults) == sorted(FAULTS.keys() - NO_INFINIBAND)
    assert len({(x.host, x.start) for x in plan.faults}) == len(plan.faults)
