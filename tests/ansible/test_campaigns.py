"""The playbooks `campaign` and `report`, on nodes in folders."""

import json
import time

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
    return "\n".join(
        next(result["msg"] for result in results if result["task"] == "Print the plan")
    )


def test_a_campaign_that_one_host_cannot_have_changes_none(fleet):
    campaign = {"steps": [{"fault": "hang", "hosts": "all"}, {"fault": "row-remap-pending"}]}
    assert "on two, GPU 0, Tesla T4, cannot have" in fleet.refusal(
        "campaign", decaf_campaign=campaign
    )
    unscoped = {"steps": [{"fault": "hang", "groups": None}]}
    assert "steps[0].groups has no value" in fleet.refusal("campaign", decaf_campaign=unscoped)
    assert "flapping-link" in fleet.refusal("campaign")
    assert timers(fleet, "one") == []


def test_check_start_rerun_and_call_off(fleet):
    step = {"fault": "overheat", "hosts": "all", "gpus": 2, "after": "1h", "for": "1m"}
    variables = {"decaf_campaign": {"name": ODD, "steps": [step]}, "decaf_campaign_strict": False}
    plan = printed(fleet.play("campaign", "--check", **variables))
    assert (plan.count("overheat"), timers(fleet, "one")) == (2, [])
    assert "No answer, or no node up: bare, gone" in plan
    assert fleet.changes("campaign", **variables) == {"one", "two"}
    gpus = ",".join(str(timer["gpu"]) for timer in timers(fleet, "two"))
    assert f"two   {gpus}  overheat" in plan
    results = fleet.play("campaign", **variables)
    assert not any(result.get("changed") for result in results)
    assert results[-1]["end"] > time.time() + 3000  # What decaf_wait would wait for.
    step["for"] = "2m"
    assert "one, two still has faults of" in fleet.refusal("campaign", **variables)
    assert {timer["for"] for timer in timers(fleet, "two")} == {"1m"}
    assert fleet.changes("campaign", **variables, decaf_campaign_state="absent") == {"one", "two"}
    assert timers(fleet, "one") == []


def test_a_campaign_that_cannot_be_delivered_whole_is_not_started(fleet):
    step = {"fault": "hang", "hosts": "all", "after": "1h", "for": "1s", "repeat": 2, "every": "1m"}
    variables = {"decaf_campaign": {"name": "away", "steps": [step]}}
    message = fleet.refusal("campaign", **variables)
    assert "not started: no answer, or no node up, on bare, gone" in message
    assert timers(fleet, "one") == []
    assert fleet.changes("campaign", **variables, decaf_campaign_strict=False) == {"one", "two"}
    message = "4 planned faults were not delivered: no answer, or no node up, on bare, gone"
    assert f"[WARNING]: {message}" in " ".join(fleet.done.stderr.split())
    message = fleet.refusal("campaign", **variables, decaf_campaign_state="absent")
    assert "not called off everywhere: no answer, or no node up, on gone" in message
    assert timers(fleet, "one") == []


def test_a_campaign_is_taken_back_if_a_host_goes_away_after_the_survey(fleet):
    campaign = {"steps": [{"fault": "hang", "hosts": "all", "after": "1h"}]}
    flaky = {
        **fleet.hosts["two"],
        **fleet.hosts["gone"],
        "ansible_connection": "{{ 'ssh' if decaf_plan is defined else 'local' }}",
    }
    both = Fleet(fleet.folder, {"one": fleet.hosts["one"], "two": flaky}, **fleet.variables)
    message = both.refusal("campaign", decaf_campaign=campaign)
    assert message.startswith("1 planned fault was not delivered: no answer, or no node up, on two")
    assert timers(fleet, "one") == []


def test_a_plan_with_no_fault_is_refused(fleet):
    rates = {"mix": "llama3", "period": "1s", "within": "1s"}
    assert "no fault to inject" in fleet.refusal(
        "campaign", "-lone", decaf_campaign={"rates": rates}
    )


def test_a_host_that_gets_its_schedule_late_plays_all_of_it(fleet):
    schedule = [{"command": "fault", "name": "hang", "gpu": [0], "after": "1h", "for": "1s"}]
    options = {"name": "late", "start": "2001-09-09T01:46:40Z", "schedule": schedule}
    options["sent"] = "{{ now().timestamp() }}"
    fleet.tasks({"decaf.gpu.campaign": options, "when": "inventory_hostname == 'one'"})
    assert 3000 < timers(fleet, "one")[0]["starts_in"] <= 3600
    Node(fleet.folder / "one/var/lib/nvml-mock/driver/config").do("reset")


def test_a_host_makes_up_for_its_clock(fleet):
    schedule = [{"command": "fault", "name": "hang", "gpu": [0], "after": "1h"}]
    options = {"name": "old", "start": "2001-09-09T02:46:40Z", "sent": 1e9, "schedule": schedule}
    fleet.tasks({"decaf.gpu.campaign": options, "when": "inventory_hostname == 'one'"})
    assert 6600 < timers(fleet, "one")[0]["starts_in"] <= 7200
    fleet.play("heal", "--limit=one")


def test_the_report_has_the_campaign_and_the_gaps(fleet):
    campaign = {"name": ODD, "steps": [{"xid": 13, "count": 3, "hosts": "all"}]}
    fleet.play("campaign", "-lone,two", decaf_campaign=campaign, decaf_wait=True, decaf_lead=0)
    fleet.play("report", decaf_report_dir=str(fleet.folder / "out"), decaf_report_campaign=ODD)
    report = json.loads((fleet.folder / "out/report.json").read_text())
    faults = [(row["host"], row["xid"], row["count"], row["campaign"]) for row in report["faults"]]
    assert sorted(faults) == [(host, 13, 3, ODD) for host in ("one", "two")]
    assert [(row["host"], (row["problem"] or "")[:11]) for row in report["hosts"]] == [
        ("bare", "Decaf is no"),
        ("gone", "unreachable"),
        ("one", ""),
        ("two", ""),
    ]
    assert "typo" in fleet.refusal("report", "-lone", decaf_report_campaign="typo")


def test_calling_off_fails_where_the_agent_is_stopped(tmp_path):
    """A stopped agent leaves its commands but no node, and takes its schedule up when it starts."""
    commands = tmp_path / "stopped/usr/local/bin"
    commands.mkdir(parents=True)
    (commands / "nvml-mock-ctl").touch()
    message = Fleet.in_folders(tmp_path, stopped={}).refusal(
        "campaign", decaf_campaign="llama3", decaf_campaign_state="absent"
    )
    assert "would go on with its schedule" in message
