"""The playbooks give the same results whichever strategy Ansible is configured with."""

import importlib.util
import json
from pathlib import Path

import pytest

from support.plays import Fleet, remote_tasks
from support.tools import REPO

pytestmark = pytest.mark.xdist_group("strategies")
MITOGEN = Path(importlib.util.find_spec("ansible_mitogen").origin).parent / "plugins/strategy"
UNREACHABLE = {
    "ansible_connection": "ssh",
    "ansible_ssh_common_args": "-F none -o ProxyCommand=false",
}


def under(strategy, folder, **hosts):
    fleet = Fleet.in_folders(folder, **hosts)
    fleet.environment.update(ANSIBLE_STRATEGY=strategy, ANSIBLE_STRATEGY_PLUGINS=str(MITOGEN))
    return fleet


def printed(results, task):
    (result,) = (result for result in results if result["task"] == task)
    return result["msg"]


@pytest.mark.parametrize("strategy", ["free", "mitogen_free"])
def test_a_whole_drill(strategy, tmp_path):
    fleet = under(strategy, tmp_path, one={}, two={})
    (tmp_path / "alerts.csv").write_text("name,host,start,end\nOld,one,2001-01-01T00:00:00Z,\n")
    names = ("site", "campaign", "status", "report", "heal", "score")
    plays = [{"import_playbook": str(REPO / f"playbooks/{name}.yml")} for name in names]
    (tmp_path / "drill.yml").write_text(json.dumps(plays))
    try:
        results = fleet.play(
            tmp_path / "drill.yml",
            "-vvv",
            check=False,
            decaf_campaign={"steps": [{"fault": "overheat", "hosts": "all"}]},
            decaf_lead=0,
            decaf_wait=True,
            decaf_alerts="alerts.csv",
            decaf_scorecard={"deadline": "1ms", "grace": "1ms", "gate": {"min_detected": "100%"}},
        )
        output = fleet.done.stdout + fleet.done.stderr
    finally:
        fleet.play("uninstall")
    failed = [result["task"] for result in results if result["failed"]]
    assert failed == ["Fail if the gate did"], output[-3000:]
    assert ["overheat" in row for row in printed(results, "Print the table")[1:]] == [True, True]
    assert "failed=1" in output
    assert "Using run_once" not in output
    assert ("EXEC /bin/sh" in output) == (strategy == "free")  # Mitogen starts no shell.


@pytest.mark.parametrize("strategy", ["host_pinned", "mitogen_linear"])
def test_a_failed_check_stops_every_host(strategy, tmp_path):
    fleet = under(strategy, tmp_path, one={}, two={"decaf_gpus": 1})
    assert remote_tasks(fleet.play("heal", check=False)) == []
    assert fleet.done.returncode


def test_hosts_that_are_unreachable_or_have_failed_keep_their_rows(tmp_path):
    fleet = under("host_pinned", tmp_path, failed={}, gone=UNREACHABLE, bare={})
    failing = {"fail": {}, "when": "inventory_hostname == 'failed'"}
    plays = [
        {"hosts": "all", "gather_facts": False, "tasks": [failing]},
        {"import_playbook": str(REPO / "playbooks/status.yml")},
    ]
    (tmp_path / "own.yml").write_text(json.dumps(plays))
    table = printed(fleet.play(tmp_path / "own.yml", check=False), "Print the table")
    assert sorted(row.split()[:2] for row in table[1:]) == [
        ["bare", "not"],
        ["failed", "unknown"],
        ["gone", "unreachable"],
    ]
