"""The ctl's own rules. What its commands do to clients is in tests/clients."""

import fcntl
import json
import os
import subprocess

import pytest

from decaf_model import store
from support.node import ctl
from support.tools import BIN, run

CHANGES = [
    "fail --gpu 0 --mode lost --xid 79 --after-calls 3",
    "temp --gpu 0 85",
    "power --gpu all 350.5",
    "fan --gpu 0 60",
    "util --gpu 0 0",
    "clocks --gpu 0,1 1200",
    "throttle --gpu 0 thermal power",
    "pstate --gpu 0 8",
    "nvlink-error --gpu 0 250 --links 0,3,7",
    "sram-ecc --gpu 0 4 --type parity --source l2 --threshold-exceeded",
    "fabric-health --gpu 0 no_partition route_recovery",
    "set --gpu 0 utilization.gpu=100 ecc.mode_current=disabled",
]


def contents(node):
    return {path.name: path.read_bytes() for path in node.folder.iterdir()}


@pytest.mark.parametrize("line", CHANGES)
def test_a_change_can_be_rehearsed_repeated_and_reset(node, line):
    untouched = contents(node)
    rehearsed = node.do(f"{line} --dry-run")
    assert contents(node) == untouched
    done = node.do(line)
    assert done == rehearsed
    assert (done["changed"], done["before"]) == (True, {"version": 1})
    changed = contents(node)
    assert node.do(line) == {**done, "changed": False, "before": done["after"]}
    assert contents(node) == changed
    assert node.do("reset")["after"] == {"version": 1}
    assert node.config.read_bytes() == untouched["config.yaml"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("temp --gpu 0 201", "0 to 200"),
        ("temp --gpu 0 -5", "0 to 200"),
        ("temp --gpu 0 hot", "'hot'"),
        ("temp --gpu 8 50", "from 0 to 7"),
        ("temp --gpu GPU-nope 50", "no GPU 'GPU-nope'"),
        ("temp 50", "--gpu"),
        ("temp --gpu 0 50 --bogus", "--bogus"),
        ("power --gpu 0 -1", "from 0"),
        ("power --gpu 0 nan", "a number"),
        ("fan --gpu 0 101", "0 to 100"),
        ("util --gpu 0 101", "0 to 100"),
        ("clocks --gpu 0 100001", "0 to 100000"),
        ("pstate --gpu 0 16", "0 to 15"),
        ("throttle --gpu 0 none thermal", "on its own"),
        ("throttle --gpu 0 warm", "sw_power_cap"),
        ("fail --gpu 0 --mode broken", "fallen_off_bus"),
        ("fail --gpu 0 --mode lost --after-calls -1", "after_calls"),
        ("nvlink-error --gpu 0 1000000001", "0 to 1000000000"),
        ("nvlink-error --gpu 0 1 --links 1,x", "'x'"),
        ("sram-ecc --gpu 0 1 --type dram", "secded"),
        ("sram-ecc --gpu 0 1 --source hbm", "microcontroller"),
        ("fabric-health --gpu 0 healthy route_recovery", "on its own"),
        ("fabric-health --gpu 0 no_partition invalid_location", "one misconfiguration"),
        ("set --gpu 0 thermal.temperature_c=1", "nearest valid key is 'thermal.temperature_gpu_c'"),
        ("set --gpu 0 utilization.gpu=5 utilization.memory=lots", "utilization.memory"),
        ("set --gpu 0 utilization.gpu", "key.path=value"),
        *(
            (f"set --gpu 0 {field}=1", "identity field")
            for field in [
                "name",
                "architecture",
                "brand",
                "compute_capability.major",
                "uuid",
                "pci.bus_id",
                "bar1_memory.total_bytes",
            ]
        ),
        ("status --gpu 9", "no GPU '9'"),
        ("apply /nonexistent", "No such file"),
        ("explode", "explode"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(node, line, message):
    untouched = contents(node)
    outcome = node.attempt(line)
    assert outcome.code in (1, 2)
    assert message in outcome.err
    assert outcome.err.startswith("nvml-mock-ctl: ")
    assert outcome.err.count("\n") == 1
    assert contents(node) == untouched


def test_status_and_reset_take_any_target(node):
    assert node.attempt("status").out == "no active overrides\n"
    uuid = node.do("status")["gpus"][3]["uuid"]
    for target in ("all", uuid, "4"):
        node.do(f"pstate --gpu {target} 2")
    pinned = {"performance_state": "P2"}
    for target in (uuid, "3"):
        expected = {"version": 1, "all": pinned, "devices": {"3": pinned}}
        assert node.do(f"status --gpu {target}")["overrides"] == expected
    assert node.attempt("status").out == node.overrides.read_text()
    assert list(node.do(f"reset --gpu {uuid}")["after"]["devices"]) == list("0124567")
    assert node.do("reset --gpu all")["after"] == {"version": 1}


def test_set_switches_off_the_dynamic_metric_that_would_mask_it(node, tmp_path):
    node.load(device_defaults={"dynamic_metrics": {"temperature": {"base_c": 40}}})
    node.do("set --gpu 0 thermal.temperature_gpu_c=60")
    assert node.query("temperature.gpu") == "60"
    undo = "- {command: set, gpu: 0, state: absent, values: {thermal.temperature_gpu_c: 60}}"
    batch = tmp_path / "batch.yaml"
    batch.write_text(undo)
    assert node.do("apply", batch)["after"] == {"version": 1}


def test_a_batch_lands_whole_or_not_at_all(node, tmp_path):
    good = "- {command: temp, gpu: 0, celsius: 70}\n- {command: fail, gpu: 1, mode: lost}\n"
    batch = tmp_path / "batch.yaml"
    batch.write_text(good + "- {command: fan, gpu: 9, percent: 1}\n")
    assert "batch.yaml:3: no GPU '9'" in node.attempt("apply", batch).err
    assert not node.overrides.exists()
    done = run(BIN / "nvml-mock-ctl", "apply", "-", "--json", input=good, env=node.environment)
    assert list(json.loads(done.stdout)["after"]["devices"]) == ["0", "1"]
    batch.write_text("exclusive: true\nchanges: [{command: pstate, gpu: 2, pstate: 3}]")
    assert list(node.do("apply", batch)["after"]["devices"]) == ["2"]


def test_a_hand_edit_is_kept_and_a_broken_one_is_not_overwritten(node):
    node.overrides.write_bytes("devices:\r\n  2: {fan: {count: 2}}\r\n".encode("utf-16"))
    assert node.do("fan --gpu 2 5")["after"]["devices"]["2"]["fan"] == {
        "count": 2,
        "speed_percent": 5,
    }
    node.overrides.write_text("all: {fann: 1}\n")
    assert "overrides.yaml:1: all.fann" in node.attempt("fan --gpu 2 5").err
    assert node.overrides.read_text() == "all: {fann: 1}\n"
    assert node.do("reset")["changed"]


def test_concurrent_writers_lose_nothing(node):
    command = [BIN / "nvml-mock-ctl", "pstate", "5", "--gpu"]
    writers = [
        subprocess.Popen([*command, str(n)], env=node.environment, stdout=subprocess.DEVNULL)
        for n in range(8)
    ]
    assert [writer.wait() for writer in writers] == [0] * 8
    assert [node.query("pstate", n) for n in range(8)] == ["P5"] * 8


def test_a_held_lock_times_out_with_a_message(node, monkeypatch):
    monkeypatch.setattr(store, "LOCK_TIMEOUT", 0.05)
    with open(f"{node.overrides}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another process has held" in node.attempt("temp --gpu 0 50").err


def test_file_and_config_may_be_apart_and_the_config_a_builtin_name(node, tmp_path):
    file = tmp_path / "mine.yaml"
    assert ctl("--config", "t4", "--file", file, "temp", "--gpu", "7", "66").code == 0
    environment = {
        **node.environment,
        "MOCK_NVML_OVERRIDES": str(file),
        "MOCK_NVML_OVERRIDES_TTL": "1s",
    }
    smi = [os.path.join(environment["LD_LIBRARY_PATH"], "../bin/nvidia-smi"), "-i", "7"]
    assert "Tesla T4, 66" in run(*smi, "--query-gpu=name,temperature.gpu", env=environment).stdout


def test_no_node_is_an_error_that_leaves_no_file(tmp_path):
    outcome = ctl("--config", tmp_path / "config.yaml", "reset")
    assert (outcome.code, list(tmp_path.iterdir())) == (1, [])
    assert "start node-agent" in outcome.err


def test_profile_list_and_show():
    rows = json.loads(ctl("profile", "list", "--json").out)["profiles"]
    eights = "t4 v100 a10g l4 l40s rtx-pro-6000 a100 a100-80gb h100 h100-nvl h200 b200"
    counts = {row["profile"]: row["gpus"] for row in rows}
    assert counts == {**dict.fromkeys(eights.split(), 8), "gb200": 4, "gb300": 4}
    assert ctl("profile", "show", "a100", "--gpus", "3").out.count("uuid: GPU-") == 3


@pytest.mark.parametrize(
    ("script", "code", "out"),
    [
        (
            "nvml-mock-ctl temp --gpu 1 77 >&2; nvidia-smi --query-gpu=temperature.gpu --format=csv,noheader",
            0,
            "33\n77\n",
        ),
        ("exit 7", 7, ""),
        ("kill -TERM $$", 143, ""),
    ],
)
def test_exec_runs_on_a_throwaway_node(tmp_path, script, code, out):
    command = [
        BIN / "nvml-mock-ctl",
        "exec",
        "--profile",
        "t4",
        "--gpus",
        "2",
        "--",
        "sh",
        "-c",
        script,
    ]
    done = run(*command, env={"PATH": os.defpath, "TMPDIR": str(tmp_path)}, check=False)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (code, out, [])


@pytest.mark.parametrize("flags", [[], ["--expose=none"]])
def test_exec_names_a_missing_command(flags):
    done = run(BIN / "nvml-mock-ctl", "exec", "--profile=t4", *flags, "--", "no-such", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (127, 1)
