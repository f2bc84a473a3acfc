"""NVIDIA's own nvidia-smi, unmodified."""

import json
import re

import pytest

from decaf_ctl.capture import reader
from decaf_model.spec import profile
from support.clients import SMI_SUITES, Smi, nvidia_smi
from support.node import ctl

COMMANDS = (
    "",
    "-L",
    "-q",
    "-q -x",
    "--query-compute-apps=pid,name,used_memory --format=csv",
    "--query-gpu=name,uuid,power.draw,temperature.gpu,memory.used,mig.mode.current --format=csv",
    "topo -m",
    "topo -p2p n",
    "nvlink -s",
    "nvlink -e",
    "dmon -c 1",
    "pmon -c 1",
    "-pl 70",
    "-pm 0",
    "-c 0",
    "-mig 1",
    "mig -lgip",
    "mig -cgi 9,19 -C",
    "mig -lgi",
    "",
    "-q",
    "mig -dci",
    "mig -dgi",
    "--gpu-reset",
)
FAULTS = {
    "healthy": [],
    "lost": ["fail --gpu 1 --mode lost --xid 79"],
    "tripping": ["fail --gpu all --mode fallen_off_bus --after-calls 3"],
    "sick": [
        "fail --gpu 0 --mode ecc_uncorrectable --xid 48",
        "nvlink-error --gpu 0 1000",
        "fabric-health --gpu 0 route_unhealthy",
        "process add --gpu 1 --pid 7 --memory 5",
    ],
}


@pytest.fixture(params=SMI_SUITES)
def smi(request, node):
    return Smi(node.load(gpus=2), request.param)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", profile.builtin_names())
def test_no_command_crashes(smi, node, name, fault):
    node.load(name, gpus=2)
    has_nvlink = "GB/s" in smi.attempt("nvlink -s").stdout
    for line in FAULTS[fault]:
        if has_nvlink or not line.startswith("nvlink-error"):
            node.do(line)
    for line in COMMANDS:
        if fault == "tripping" and "mon" in line:
            continue  # A monitor whose GPUs are lost under it waits until it is interrupted.
        done = smi.attempt(line)
        assert done.returncode >= 0, line
        assert "Function Not Found" not in done.stdout, line
        if fault == "healthy" and line in COMMANDS[:7]:
            assert done.returncode == 0, line
            assert "Invalid Argument" not in done.stdout, line


def test_readings_links_and_processes(smi, node):
    node.do("process add --gpu 1 --pid 77 --name train --memory 2048 --sm-util 61 --mem-util 17")
    node.do("process add --gpu 1 --pid 78 --name Xorg --type G --memory 2")
    node.do("temp --gpu 1 66")
    assert smi.query("temperature.gpu,memory.used", 1) == "66, 2050"
    assert re.search(r"77 +C +train +2048MiB.*\n.*78 +G +Xorg", smi())
    assert smi("--query-compute-apps=pid,name --format=csv,noheader") == "77, train\n"
    assert re.search(r"77 +C +61 +17 ", smi("pmon -c 1"))
    assert re.search(r"\n +1 +68 +66 +37 ", smi("dmon -c 1"))
    assert re.search(r"GPU0\s+X\s+NV18", smi("topo -m"))
    assert smi("nvlink -s -i 0").count("26.562 GB/s") == 18
    gpu = reader.parse(smi("-q -x").encode(), "").all("gpu")[1]
    assert gpu.value("gpu_part_number") == "2330-885-A1"
    assert gpu.value("temperature/gpu_temp_tlimit") == "21 C"


def test_faults_show(smi, node):
    node.do("nvlink-error --gpu 0 1000000000 --links 3")
    node.do("sram-ecc --gpu 0 4")
    assert set(re.findall(r"Link (\d+): .*: [1-9]", smi("nvlink -e -i 0"))) == {"3"}
    assert smi.query("ecc.errors.uncorrected.volatile.total") == "4"
    node.do("fail --gpu 1 --mode lost")
    done = smi.attempt("-q -i 1")
    assert done.returncode
    assert smi.attempt("--gpu-reset -i 1").returncode
    assert "GPU is lost" in smi.attempt("-L").stdout


def test_setters(smi, node):
    for line in ("-pl 300", "-pm 0", "-c 3", "-e 0", "-ac 2619,1500", "-lgc 900,900", "-am 1"):
        smi(f"-i 0 {line}")
    fields = "power.limit,persistence_mode,compute_mode,ecc.mode.current,ecc.mode.pending"
    fields += ",clocks.applications.graphics,clocks.sm,accounting.mode"
    assert (
        smi.query(fields)
        == "300.00, Disabled, Exclusive_Process, Enabled, Disabled, 1500, 900, Enabled"
    )
    assert smi.attempt("-i 0 -pl 30").returncode == 2
    assert "successfully reset" in smi("--gpu-reset -i 0")
    assert (
        smi.query(fields)
        == "300.00, Disabled, Exclusive_Process, Disabled, Disabled, 1980, 345, Enabled"
    )
    assert "power.enforced_limit_mw: 300000" in node.attempt("status").out


def test_a_reset_cures_faults_and_keeps_the_aggregate_counts(smi, node):
    node.do("fail --gpu all --mode ecc_uncorrectable --xid 48")
    node.do("sram-ecc --gpu 0 4")
    node.do("set --gpu 0 remapped_rows.pending=true")
    node.do("process add --gpu 1 --pid 5")
    smi("-pm 0")
    refused = smi.attempt("--gpu-reset")
    assert (refused.returncode, refused.stdout.count("In use by another client")) == (255, 1)
    assert node.do("status")["gpus"][0]["failure"] == "ecc_uncorrectable"
    smi("--gpu-reset -i 0")
    counts = "ecc.errors.uncorrected.volatile.total,ecc.errors.uncorrected.aggregate.total"
    volatile, aggregate = map(int, smi.query(counts).split(","))
    assert volatile == 0
    assert aggregate >= 5
    node.do("temp --gpu 0 50")
    assert smi.query(counts) == f"0, {aggregate}"
    assert [gpu["failure"] for gpu in node.do("status")["gpus"]] == ["healthy", "ecc_uncorrectable"]
    assert "pending" not in node.overrides.read_text()
    assert node.do("fail --gpu 0 --mode ecc_uncorrectable --xid 48")["changed"]


def test_mig_from_start_to_end(smi, node):
    smi("-i 0 -mig 1")
    assert re.search(r"MIG 3g.40gb +9 +2/2 +39.50 +No +60", smi("mig -lgip -i 0"))
    smi("mig -i 0 -cgi 3g.40gb,14,19,19 -C")
    assert re.findall(r"\d:\d", smi("mig -lgi")) == ["0:1", "1:1", "2:2", "4:4"]
    assert "Insufficient Resources" in smi.attempt("mig -i 0 -cgi 19").stdout
    devices = node.do("status")["gpus"][0]["mig_devices"]
    assert re.findall(r"MIG (\S+) .*UUID: (.*)\)", smi("-L")) == [
        (device["name"], device["uuid"]) for device in devices
    ]
    node.do("process add --gpu 0 --pid 9 --name job --memory 1000 --gpu-instance-id 4")
    assert re.search(r" 1000MiB / +20096MiB(?s:.*) 0 +4 +0 +9 +C +job", smi())
    assert "In use" in smi.attempt("mig -dci -gi 4").stdout
    node.do("process remove --gpu 0")
    assert "In use" in smi.attempt("mig -dgi").stdout
    for line in ("mig -dci", "mig -dgi", "-i 0 -mig 0"):
        smi(line)
    assert "MIG" not in smi("-L")


@pytest.mark.parametrize("name", ["t4", "l40s", "a100", "h100"])
def test_an_imported_capture_prints_the_same_again(smi, node, tmp_path, name):
    node.load(name, gpus=2)
    if name in ("a100", "h100"):
        (tmp_path / "layout").write_text("[{profile_id: 9, compute_instances: [2c, 1c]}, 15, 19]")
        node.do("mig --gpu 1 --instances", tmp_path / "layout")
    names = re.findall(r"MIG \S+", smi("-L"))
    (tmp_path / "node.xml").write_text(smi("-q -x"))
    assert ctl("profile", "compare", tmp_path, "--imported", "--nvidia-smi", smi.path).code == 0
    node.state.unlink()
    node.config.write_text(ctl("profile", "import", tmp_path / "node.xml").out)
    node.do("reset")
    assert re.findall(r"MIG \S+", smi("-L")) == names


def test_compare_names_what_differs(node, tmp_path):
    node.load(gpus=1).do("set --gpu 0 power.max_limit_mw=650000 fan.count=1 fan.speed_percent=3")
    (tmp_path / "node.xml").write_text(Smi(node, 550)("-q -x"))
    outcome = ctl("profile", "compare", tmp_path, "--json", "--nvidia-smi", nvidia_smi(550))
    (row,) = json.loads(outcome.out)["captures"]
    assert (outcome.code, row["unanswered"]) == (1, ["GPU 0 fan_speed"])
    assert row["wrong"] == ["GPU 0 gpu_power_readings/max_power_limit: 700.00 W, not 650.00 W"]
