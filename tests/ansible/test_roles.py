"""site and uninstall, on nodes in folders. tests/lab has what needs systemd."""

import io
import json
import os
import socket
import sys
import tarfile
from pathlib import Path

import pytest

from support.tools import BIN, REPO, run


def query(fleet, fields):
    smi = fleet.folder / "one/usr/local/bin/nvidia-smi"
    return run(smi, "-i", "0", f"--query-gpu={fields}", "--format=csv,noheader").stdout.strip()


def agent_pid(fleet):
    return json.loads((fleet.folder / "one/run/nvml-mock/status.json").read_text())["pid"]


def test_check_mode_on_a_bare_host_predicts_and_changes_nothing(fleet):
    results = fleet.play("site", "--check", "--diff")
    assert [x["action"] for x in results if x["changed"]] == [
        "decaf.gpu.payload",
        "decaf.gpu.agent_service",
    ]
    assert "+  name: NVIDIA H100 80GB HBM3" in fleet.done.stdout
    assert not fleet.changes("uninstall")
    assert not (fleet.folder / "one").exists()


def test_a_new_profile_is_live_and_only_new_settings_restart(fleet, tmp_path):
    fleet.play("site")
    pid = agent_pid(fleet)
    fleet.play("inject", decaf_faults=[{"kind": "metrics", "gpu": 0, "pstate": 5}])
    name = "{{ 7 * 7 }} $(id) %n"
    (tmp_path / "mine.yaml").write_text(
        f"extends: t4\ndevice_defaults: {{name: '{name}'}}\n", "utf-16"
    )
    fleet.hosts["one"].update(
        node_agent_profile=str(tmp_path / "mine.yaml"),
        node_agent_gpu_count="3",
        node_agent_driver_version="535.10",
        node_agent_profile_overlay={"device_defaults": {"thermal": {"temperature_gpu_c": 44}}},
    )
    assert fleet.changes("site", "--check") == fleet.changes("site") == {"one"}
    assert (
        query(fleet, "name,count,driver_version,temperature.gpu,pstate")
        == f"{name}, 3, 535.10, 44, P5"
    )
    assert not fleet.changes("site")
    assert agent_pid(fleet) == pid
    assert fleet.changes("site", node_agent_log_level="debug") == {"one"}
    assert query(fleet, "pstate") == "P0"


def test_an_agent_that_cannot_start_is_rolled_back(fleet):
    fleet.play("site")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        message = fleet.refusal("site", node_agent_health_addr=address, node_agent_profile="t4")
    assert "Address already in use" in message
    assert "H100" in query(fleet, "name")
    assert not fleet.changes("site")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"node_agent_profile": "h999"}, "or one of a100"),
        ({"node_agent_gpu_count": 73}, "gpu_count: expected a whole number from 1 to 72"),
        ({"node_agent_driver_version": 535.10}, "quote it"),
        (
            {"node_agent_profile_overlay": {"device_defaults": {"thermel": {}}}},
            "nearest valid key is 'thermal'",
        ),
        ({"node_agent_log_level": "loud"}, "--log-level: expected one of"),
        ({"node_agent_kernel_log": "a\nExecStart=b"}, "one line of text"),
        ({"node_agent_flags": {"warp": 9}}, "no flag 'warp'"),
        ({"nvml_mock_payload": __file__}, "no Decaf payload"),
    ],
)
def test_a_bad_variable_changes_nothing(fleet, variables, message):
    assert message in fleet.refusal("site", **variables)
    assert not (fleet.folder / "one").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {
                "sys/bus/pci/devices/0000:07:00.0/vendor": "0x10de\n",
                "sys/bus/pci/devices/0000:07:00.0/class": "0x030200\n",
            },
            "real NVIDIA GPU (0000:07:00.0)",
        ),
        ({"proc/driver/nvidia/version": "NVRM version: 580\n"}, "real NVIDIA driver"),
        ({"usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1": ""}, "real NVIDIA driver"),
        ({"usr/local/bin/nvidia-smi": "someone else's"}, "is not Decaf's"),
    ],
)
def test_preflight_refuses_real_hardware_and_changes_nothing(fleet, files, message):
    root = fleet.folder / "one"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    before = sorted(root.rglob("*"))
    assert message in fleet.refusal("site")
    assert sorted(root.rglob("*")) == before


def repack(source, target, release, extra):
    with tarfile.open(source) as old, tarfile.open(target, "w:gz") as new:
        manifest = {**json.load(old.extractfile("payload.json")), "release": release}
        replaced = {"payload.json": json.dumps(manifest).encode(), **extra}
        for member in old:
            if member.name not in replaced:
                new.addfile(member, old.extractfile(member))
        for name, data in replaced.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))
    return str(target)


def test_prebuilt_payloads_upgrades_and_a_supplied_nvidia_smi(fleet, tmp_path):
    run(sys.executable, "-m", "plugins.plugin_utils._payload", tmp_path / "dist", cwd=REPO)
    with tarfile.open(tmp_path / "dist/decaf-aarch64.tar.gz") as other:
        assert (
            other.extractfile("lib/decaf_model/_native/lib64/libnvidia-ml.so.1").read(20)[18] == 183
        )
    fleet.play("site", nvml_mock_payload=str(tmp_path / "dist"))
    assert not fleet.changes("site")
    own, pid = tmp_path / f"dist/decaf-{os.uname().machine}.tar.gz", agent_pid(fleet)
    for extra, message in (
        (
            {"lib/decaf_ctl/cli.py": b"raise SystemExit('broken')"},
            "does not run on this host: broken",
        ),
        ({"../escape": b""}, "refused at '../escape'"),
    ):
        bad = repack(own, tmp_path / "bad.tar.gz", "bad", extra)
        assert message in fleet.refusal("site", nvml_mock_payload=bad)
    assert (agent_pid(fleet), len(os.listdir(tmp_path / "one/opt/decaf/releases"))) == (pid, 1)

    (tmp_path / "smi").write_text("#!/bin/sh\necho supplied\n")
    newer = repack(own, tmp_path / "newer.tar.gz", "newer", {})
    fleet.play("site", nvml_mock_payload=newer, nvml_mock_nvidia_smi=str(tmp_path / "smi"))
    assert os.readlink(tmp_path / "one/opt/decaf/current") == "releases/newer"
    assert agent_pid(fleet) != pid
    assert (
        query(fleet, "name")
        == run(tmp_path / "one/run/nvidia/driver/usr/bin/nvidia-smi").stdout.strip()
        == "supplied"
    )


def test_the_installed_collection_has_its_playbooks_by_name(fleet, tmp_path):
    fleet.environment["ANSIBLE_COLLECTIONS_PATH"] = str(tmp_path / "collections")
    run(BIN / "ansible-galaxy", "collection", "install", REPO, env=fleet.environment)
    fleet.play(Path("decaf.gpu.site"))
    assert "H100" in query(fleet, "name")


def test_the_demo(fleet):
    environment = {
        **fleet.environment,
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    }
    before, after = run(REPO / "examples/demo/run", env=environment).stdout.split(
        "=== After the faults"
    )
    assert (before.count("GPU is lost"), after.count("GPU is lost")) == (0, 1)
    assert "0, NVIDIA GB200, 91, 600 MHz" in after
