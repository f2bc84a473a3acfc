"""Roles imex and containerd_nvidia and the topology, on nodes in folders."""

import json
import os
import shutil
import uuid

import pytest

from decaf_model.base import document
from decaf_model.spec.toolkit_paths import HOME, PROGRAMS
from support.imex import NAME, pack, serving, sha256
from support.plays import Fleet
from support.tools import eventually

GOOD = pack()


@pytest.fixture
def toolkit(tmp_path):
    folder = tmp_path / "toolkit"
    folder.mkdir()
    for name in PROGRAMS:
        shutil.copy("/bin/true", folder / name)
    return folder


def apply_role(fleet, role, **variables):
    path = fleet.folder / "role.yml"
    path.write_text(
        document.dump([{"hosts": "all", "gather_facts": False, "roles": [f"decaf.gpu.{role}"]}])
    )
    return fleet.changes(path, **variables)


def test_the_archive_is_fetched_once_for_the_fleet(tmp_path):
    fleet = Fleet.in_folders(tmp_path, one={}, two={})
    fleet.environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    with serving(GOOD) as (url, requests):
        fleet.variables.update(imex_url=url, imex_sha256=sha256(GOOD))
        assert apply_role(fleet, "imex") == {"one", "two"}
        assert apply_role(fleet, "imex") == set()
    assert len(requests) == 1
    assert (tmp_path / "two/opt/mokka/imex" / NAME).read_bytes() == GOOD
    apply_role(fleet, "imex", imex_state="absent")
    assert [path for path in (tmp_path / "two").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("answer", "message"), [(b"tampered", "its SHA-256 is"), ("trickle", "timed out")]
)
def test_a_bad_download_changes_nothing(fleet, answer, message):
    with serving(answer) as (url, _):
        variables = {"imex_url": url, "imex_sha256": "0" * 64, "imex_download_timeout": 1}
        assert message in fleet.refusal("site", decaf_imex=True, **variables)
    assert not (fleet.folder / "one").exists()


def test_roles_applied_later_reach_the_agent_and_site_leaves_them(fleet, toolkit, tmp_path):
    fleet.variables["node_agent_profile"] = "gb200"
    fleet.play("site")
    (tmp_path / NAME).write_bytes(GOOD)
    assert apply_role(fleet, "imex", imex_archive=str(tmp_path), imex_sha256=sha256(GOOD))
    with pytest.raises(AssertionError, match="no containerd"):
        apply_role(fleet, "containerd_nvidia", containerd_nvidia_toolkit=str(toolkit))
    eventually((tmp_path / "one/var/lib/nvml-mock/driver/usr/bin/nvidia-imex.real").exists)
    assert sorted(os.listdir(tmp_path / f"one{HOME}/bin")) == sorted(PROGRAMS)
    assert not fleet.changes("site")
    assert (tmp_path / "one/opt/mokka/imex" / NAME).exists()
    assert fleet.changes("site", decaf_containerd=False, decaf_imex=False)
    assert not (tmp_path / "one/opt/mokka/imex" / NAME).exists()
    assert not (tmp_path / f"one{HOME}").exists()
    assert "CONTAINER_RUNTIME" not in (tmp_path / "one/etc/nvml-mock/agent.env").read_text()


def test_the_host_s_own_toolkit_is_used(fleet, toolkit):
    shutil.copytree(toolkit, fleet.folder / "one/usr/bin")
    apply_role(fleet, "containerd_nvidia", containerd_nvidia_build=False)
    assert not (fleet.folder / f"one{HOME}").exists()


def test_with_no_toolkit_to_be_had_nothing_changes(fleet, toolkit):
    fleet.variables["decaf_containerd"] = True
    assert "containerd_nvidia_toolkit" in fleet.refusal("site", containerd_nvidia_build=False)
    (toolkit / "nvidia-ctk").write_text("<html>")
    assert "is no Linux program" in fleet.refusal("site", containerd_nvidia_toolkit=str(toolkit))
    assert "absolute path" in fleet.refusal("site", containerd_nvidia_config="config.toml")
    assert not (fleet.folder / "one").exists()


def test_a_wrong_topology_changes_nothing(fleet, tmp_path):
    assert "no node_agent_domain" in fleet.refusal("site", node_agent_clique=1)
    assert "expected a UUID" in fleet.refusal(
        "site", node_agent_domain="a", node_agent_domain_uuid="x"
    )
    (tmp_path / "t.yaml").write_text("domain: []")
    assert "t.yaml:1: domain: unknown key" in fleet.refusal(
        "site", node_agent_topology=str(tmp_path / "t.yaml")
    )
    assert not (fleet.folder / "one").exists()


def test_each_host_gets_its_own_topology_and_a_mode_has_any_case(tmp_path):
    hosts = {"a": {"node_agent_state": "absent"}, "d": {"node_agent_ib_mode": "Full"}}
    for name, clique in ("b", 71), ("c", 72):
        domain = {
            "name": "d",
            "uuid": str(uuid.uuid4()),
            "cliques": [{"id": clique, "nodes": [name]}],
        }
        path = tmp_path / f"{name}.json"
        path.write_text(json.dumps({"domains": [domain]}))
        hosts[name] = {"node_agent_topology": str(path)}
    fleet = Fleet.in_folders(tmp_path, **dict(sorted(hosts.items())))
    role = {"ansible.builtin.import_role": {"name": "decaf.gpu.node_agent"}, "check_mode": True}
    fleet.variables["node_agent_ib_secret"] = "sixteen bytes or more"
    written = {}
    for result in fleet.tasks({**role, "diff": True}):
        for file in result.get("diff", ()):
            written[result["host"], os.path.basename(file["after_header"])] = file["after"]
    assert [host for host, name in sorted(written) if name == "topology.yaml"] == ["b", "c"]
    assert "id: 71" in written["b", "topology.yaml"]
    assert "id: 72" in written["c", "topology.yaml"]
    assert ("d", "ib-secret") in written
