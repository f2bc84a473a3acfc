"""A playbook does what its variables and its host pattern ask, or fails before any host is visited."""

import importlib
import json
import re

import pytest
import yaml

from decaf_controller.score.sources.base import all_options
from support.plays import Fleet, remote_tasks
from support.tools import REPO, run


@pytest.fixture
def bare(tmp_path):
    """Return two hosts with no Decaf, on which `--check` shows what a playbook would do."""
    return Fleet.in_folders(tmp_path, a={}, b={})


@pytest.fixture
def helpers(monkeypatch):
    monkeypatch.syspath_prepend(REPO)
    return lambda name: importlib.import_module(f"plugins.plugin_utils.{name}")


def refusal(fleet, line):
    playbook, *flags = line.split() if isinstance(line, str) else line
    results = fleet.play(playbook, "--check", *flags, check=False)
    assert fleet.done.returncode, fleet.done.stdout
    assert remote_tasks(results) == []
    return " ".join([*(result.get("msg", "") for result in results), *fleet.done.stderr.split()])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inject -e decaf_gpu=0 -e decaf_host=a", "write decaf_hosts"),
        ("inject -e decaf_gpu=0 -e decaf_target=a", "decaf_target is no variable"),
        ("inject -e decaf_gpu=0 -e decaf_for=1s", "decaf_for is for named faults"),
        ("inject -e decaf_faults=[] -e decaf_xid=13", "does nothing without decaf_gpu"),
        ("heal -e decaf_gpus=1", "write decaf_gpu"),
        ("heal -e gpu=1", "write decaf_gpu"),
        ("heal -e decaf_gpu", "not NAME=VALUE"),
        ("heal -e decaf_gpu=", "decaf_gpu is empty"),
        ("heal -e decaf_gpu={{nowhere}}", "'nowhere' is undefined"),
        ("heal -e decaf_fault=hang", "heal would ignore decaf_fault"),
        ("heal -e decaf_hosts=", "decaf_hosts is empty"),
        ("heal -e decaf_hosts={{nowhere}}", "'nowhere' is undefined"),
        ("heal -e decaf_hosts=all:!c", "no host or group 'c'"),
        ("heal -e decaf_hosts=a:&b", "matches no host"),
        ("heal -e decaf_hosts=a -l b", "leaves no host"),
        ("heal -l a,c", "--limit: the inventory has no host or group 'c'"),
        ("score -e decaf_score_card=x", "write decaf_scorecard"),
        ("site -e decaf_slurm=ture -e decaf_serial=1", "expected true or false"),
        ("site -e slurm_gres_type=h100", "does nothing without decaf_slurm"),
        ("site --tags node-agent", "no task has the tag"),
        ("uninstall -e decaf_slurm=true", "uninstall would ignore decaf_slurm"),
        ("lab_create -e decaf_lab_host=3", "write decaf_lab_hosts"),
    ],
)
def test_a_mistake_on_the_command_line(bare, line, cause):
    bare.environment.update(MOLECULE_EPHEMERAL_DIRECTORY=str(bare.folder))
    assert cause in refusal(bare, line)


@pytest.mark.parametrize(
    ("line", "variables", "cause"),
    [
        ("site -e decaf_serial=1", {"node_agent_profle": "t4"}, "write node_agent_profile"),
        ("heal", {"decaf_hosts": "b"}, "reads it before it looks at any host"),
        ("score", {"decaf_scorecard": "dcgm-exporter"}, "a and b differ"),
    ],
)
def test_a_mistake_in_the_variables_of_the_last_host(bare, line, variables, cause):
    bare.hosts["b"].update(variables)
    assert cause in refusal(bare, line)


def test_other_playbooks_variables_and_the_user_s_own_are_let_be(bare):
    bare.variables.update(decaf_scorecard="x", decaf_team="y", decaf_gpu="{{ decaf_victim }}")
    bare.variables.update(decaf_gpus=8, decaf_own_variables=["decaf_gpus"])
    (bare.folder / "shared.json").write_text(json.dumps({"decaf_campaign": "llama3"}))
    flags = ["--check", "-e@shared.json", "-eticket=7", "-edecaf_victim=1", "-edecaf_hosts=b"]
    assert [result["host"] for result in remote_tasks(bare.play("heal", *flags))] == ["b"]


def test_playbooks_that_run_together_share_their_variables(bare):
    heal, inject = (str(REPO / f"playbooks/{name}.yml") for name in ("heal", "inject"))
    playbook = bare.folder / "own.yml"
    playbook.write_text(json.dumps([{"import_playbook": heal}, {"import_playbook": inject}]))
    results = bare.play(playbook, "--check", "-la", decaf_fault="hang", decaf_gpu=0, decaf_note="x")
    assert len(remote_tasks(results)) == 2
    assert "write decaf_hosts" in refusal(bare, [playbook, "-edecaf_host=a"])
    flags = ["-iinventory.json", "--check", "-la", "-edecaf_fault=driver-not-loaded"]
    run(*bare.program, *flags, heal, inject, env=bare.environment, cwd=bare.folder)


@pytest.mark.parametrize("role", ["imex", "node_agent"])
def test_a_role_in_the_user_s_own_play_refuses_a_misspelt_variable(bare, role):
    bare.variables[f"{role}_stat"] = "absent"
    playbook = bare.folder / "own.yml"
    playbook.write_text(
        json.dumps([{"hosts": "a", "gather_facts": False, "roles": [f"decaf.gpu.{role}"]}])
    )
    assert f"write {role}_state" in refusal(bare, [playbook])


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("decaf_gup", "decaf_gpu"),
        ("DECAF_GPU", "decaf_gpu"),
        ("decaf-hosts", "decaf_hosts"),
        ("dcaf_hosts", "decaf_hosts"),
        ("decaf_gpu_index", "decaf_gpu"),
        ("decaf_basline", "decaf_baseline"),
        ("decaf_scorecard_file", "decaf_scorecard"),
        ("decaf_since", "decaf_report_since"),
        ("decaf_profile", "node_agent_profile"),
        ("node_agent_gpus", "node_agent_gpu_count"),
        ("node_agnet_profile", "node_agent_profile"),
        ("nomad_gpu_plugins_dir", "nomad_gpu_plugin_dir"),
        # Variables of the user's, and of other people's roles.
        ("decaf_user", None),
        ("decaf_version", None),
        ("decaf_gpu_vendor", None),
        ("slurm_gres_config", None),
        ("nomad_config_dir", None),
        ("containerd_config", None),
        ("node_exporter_log_level", None),
        ("ansible_host", None),
    ],
)
def test_a_misspelling_is_told_from_a_name_of_the_user_s(helpers, name, meant):
    matches = helpers("_misspelling").meant_by(name, helpers("_playbooks").all_variables())
    assert next(iter(matches), None) == meant


def test_the_table_has_the_variables_that_the_playbooks_read(helpers):
    for playbook, names in helpers("_playbooks").PLAYBOOKS.items():
        text = (REPO / f"playbooks/{playbook}.yml").read_text()
        for included in re.findall(r"\b(?:vars|tasks)/\w+\.yml", text):
            text += (REPO / "playbooks" / included).read_text()
        read = set(re.findall(r"\b(decaf_\w+) \| default", text))
        if "play_hosts')" in text:
            read.add("decaf_hosts")
        if "source_from_variables" in text:
            read.update(option.variable for option in all_options())
        assert read | {"decaf_root"} == {*names, "decaf_root"}, playbook  # Roles read that.


def test_a_role_s_documented_variables_all_have_defaults(helpers):
    table = helpers("_playbooks")
    assert sorted(table.ROLES) == sorted(path.name for path in (REPO / "roles").iterdir())
    for role in table.ROLES:
        specs = yaml.safe_load((REPO / f"roles/{role}/meta/argument_specs.yml").read_text())
        assert set(specs["argument_specs"]["main"]["options"]) == set(table.role_variables(role))


@pytest.mark.parametrize(
    ("variables", "fault"),
    [
        ({"xid": 79}, {"mode": "lost", "xid": 79}),
        ({"xid": "0xd", "count": 3}, {"kind": "xid", "code": 13, "count": 3}),
        ({"xid": 48, "mode": "lost"}, {"mode": "lost", "xid": 48}),
        ({"fault": "hang", "after": "1m"}, {"name": "hang", "after": "1m"}),
    ],
)
def test_the_variables_of_one_fault(helpers, variables, fault):
    named = {f"decaf_{name}": value for name, value in variables.items()}
    assert helpers("_inject").fault_list({"decaf_gpu": 3, **named}) == [{"gpu": 3, **fault}]


def test_decaf_for_holds_for_every_fault_of_a_list(helpers):
    faults = [{"name": "hang", "gpu": 0}, {"name": "overheat", "gpu": 1}]
    listed = helpers("_inject").fault_list({"decaf_faults": faults, "decaf_for": "1s"})
    assert [fault["for"] for fault in listed] == ["1s", "1s"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"decaf_gpu": 0, "decaf_xid": 48}, "decaf_fault=double-bit-ecc"),
        ({"decaf_gpu": 0, "decaf_xid": "many"}, "decaf_xid: expected"),
        ({"decaf_faults": {"name": "hang", "for": "1h"}, "decaf_for": "1s"}, "leave one of them"),
        ({"decaf_faults": {"kind": "metrics", "fan": 5}, "decaf_for": "1s"}, "for named faults"),
    ],
)
def test_variables_that_contradict_each_other(helpers, variables, cause):
    with pytest.raises(Exception, match=cause):
        helpers("_inject").fault_list(variables)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"node_agent_clique": 2}, "node_agent_clique is set for the play alone"),
        ({"node_agent_node_name": "other"}, "node_agent_node_name is set for the play alone"),
        ({"node_agent_flags": {"topology": "/etc/mine.yaml"}}, "the role sets topology itself"),
    ],
)
def test_a_role_variable_that_would_be_overruled(bare, variables, cause):
    bare.variables.update(node_agent_domain="rack", node_agent_clique=1)
    play = {"import_playbook": str(REPO / "playbooks/site.yml"), "vars": variables}
    playbook = bare.folder / "own.yml"
    playbook.write_text(json.dumps([play]))
    assert cause in refusal(bare, [playbook, "-la"])


def test_the_roles_own_inner_variables_are_not_taken_for_mistakes(bare):
    roles = ["decaf.gpu.nvml_mock", "decaf.gpu.node_agent", "decaf.gpu.nomad_gpu"]
    playbook = bare.folder / "own.yml"
    playbook.write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "strategy": "free", "roles": roles}])
    )
    assert bare.changes(playbook, "--check") == {"a", "b"}
