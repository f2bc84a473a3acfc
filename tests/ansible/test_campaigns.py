"""The playbooks `campaign` and `report`, on nodes in folders."""

import json

import pytest

from support.node import Node
from support.plays import Fleet

pytestmark = pytest.mark.xdist_group("campaigns")
ODD = "<b>{x}&'$(y)"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaigns")
    fleet = Fleet.in_folders(folder, one={}, two={"node_agent_profile": "t4"})
    fleet.play("site")
    nowhere = {
        "ansible_connection": "ssh",
        "ansible_ssh_common_args": "-F none -o ProxyCommand=false",
    }
    fleet.hosts.update(gone=nowhere, bare={"decaf_root": str(folder / "bare")})
    yield fleet
    fleet.play("uninstall", "--limit=one,two")


def timers(fleet, host):
    return Node(fleet.folder / host / "var/lib/nvml-mock/driver/config").do("status")["timers"]


def printed(results):
    return "\n".join(next(x["msg"] for x in results if x["task"] == "Print the plan"))


def test_a_campaign_that_one_host_cannot_have_changes_none(fleet):
    campaign = {"steps": [{"fault": "hang", "hosts": "all"}, {"fault": "row-remap-pending"}]}
    assert "on two, GPU 0, Tesla T4, cannot have" in fleet.refusal(
        "campaign", decaf_campaign=campaign
    )
    assert "flapping-link" in fleet.refusal("campaign")
    assert timers(fleet, "one") == []


def test_check_start_rerun_and_call_off(fleet):
    step = {"fault": "overheat", "hosts": "all", "gpus": 2, "after": "1h", "for": "1m"}
    given = {"decaf_campaign": {"name": ODD, "steps": [step]}}
    plan = printed(fleet.play("campaign", "--check", **given))
    assert (plan.count("overheat"), timers(fleet, "one")) == (2, [])
    assert "No answer, or no node up: bare, gone" in plan
    assert fleet.changes("campaign", **given) == {"one", "two"}
    gpus = ",".join(str(x["gpu"]) for x in timers(fleet, "two"))
    assert f"two   {gpus}  overheat" in plan
    assert fleet.changes("campaign", **given) == set()
    assert fleet.changes("campaign", **given, decaf_campaign_state="absent") == {"one", "two"}
    assert timers(fleet, "one") == []


def test_faults_that_are_not_delivered_are_a_warning_or_a_failure(fleet):
    step = {"fault": "hang", "hosts": "all", "after": "1h", "for": "1s", "repeat": 2, "every": "1m"}
    given = {"decaf_campaign": {"name": "away", "steps": [step]}}
    said = "4 planned faults were not delivered: no answer, or no node up, on bare, gone"
    assert fleet.refusal("campaign", **given, decaf_campaign_strict=True) == said
    assert (len(timers(fleet, "one")), len(timers(fleet, "two"))) == (2, 2)
    fleet.play("campaign", **given, decaf_campaign_state="absent")
    assert "not called off everywhere: no answer, or no node up, on gone" in fleet.done.stderr
    assert fleet.changes("campaign", **given) == {"one", "two"}
    assert f"[WARNING]: {said}" in " ".join(fleet.done.stderr.split())
    fleet.play("heal", "--limit=one,two")
    fleet.play("campaign", "--limit=one,two", "--check", **given, decaf_campaign_strict=True)
    assert "WARNING" not in fleet.done.stderr


def test_a_host_that_goes_away_after_the_survey_counts_too(fleet):
    plan = {"undelivered": {}, "schedules": {"a": [{}, {}, {}], "b": [{}]}}
    results = {"a": {"unreachable": True}, "b": {"changed": True}}
    task = {"decaf.gpu.campaign_delivery": {"plan": plan, "results": results}, "run_once": True}
    assert fleet.tasks(task)[0]["undelivered"] == {"a": 3}


def test_a_host_makes_up_for_its_clock(fleet):
    schedule = [{"command": "fault", "name": "hang", "gpu": [0], "after": "1h"}]
    options = {"name": "old", "start": "2001-09-09T01:46:40Z", "sent": 1e9, "schedule": schedule}
    fleet.tasks({"decaf.gpu.campaign": options, "when": "inventory_hostname == 'one'"})
    assert 3000 < timers(fleet, "one")[0]["starts_in"] <= 3600
    fleet.play("heal", "--limit=one")


def test_the_report_has_the_campaign_and_the_gaps(fleet):
    campaign = {"name": ODD, "steps": [{"xid": 13, "count": 3, "hosts": "all"}]}
    fleet.play("campaign", decaf_campaign=campaign, decaf_wait=True, decaf_lead=0)
    fleet.play("report", decaf_report_dir=str(fleet.folder / "out"), decaf_report_campaign=ODD)
    report = json.loads((fleet.folder / "out/report.json").read_text())
    assert sorted((x["host"], x["xid"], x["count"], x["campaign"]) for x in report["faults"]) == [
        (host, 13, 3, ODD) for host in ("one", "two")
    ]
    assert [(x["host"], (x["problem"] or "")[:11]) for x in report["hosts"]] == [
        ("bare", "Decaf is no"),
        ("gone", "unreachable"),
        ("one", ""),
        ("two", ""),
    ]
