import gzip
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from decaf_model.base import native
from support.node import ctl
from support.tools import eventually, run

FACTS = (
    "name,pci.device_id,pci.sub_device_id,memory.total,clocks.max.sm,clocks.max.mem,power.max_limit"
)


@pytest.mark.parametrize(
    ("profile", "facts"),
    [
        ("t4", "Tesla T4, 0x1EB810DE, 0x12A210DE, 15360, 1590, 5001, 70.00"),
        ("l40s", "NVIDIA L40S, 0x26B910DE, 0x185110DE, 46068, 2520, 9001, 350.00"),
        ("a100", "NVIDIA A100-SXM4-40GB, 0x20B010DE, 0x134F10DE, 40960, 1410, 1215, 400.00"),
        ("h100", "NVIDIA H100 80GB HBM3, 0x233010DE, 0x16C110DE, 81559, 1980, 2619, 700.00"),
        ("b200", "NVIDIA B200, 0x290110DE, 0x199910DE, 183359, 1965, 3996, 1000.00"),
        ("gb200", "NVIDIA GB200, 0x294110DE, 0x204610DE, 189471, 2062, 3996, 1200.00"),
        ("gb300", "NVIDIA GB300, 0x31C210DE, 0x21F110DE, 284208, 2070, 3996, 1400.00"),
    ],
)
def test_builtin_profiles_have_the_real_cards_figures(node, profile, facts):
    assert node.load(profile).query(FACTS) == facts


def test_the_table(node):
    node.load(gpus=1).do(
        "set --gpu 0", "processes=[{pid: 12, type: C+G, name: sim, used_memory_mib: 9}]"
    )
    lines = node.smi().stdout.splitlines()
    assert {len(line) for line in lines[1:] if line} == {91}
    assert lines[8:10] == [
        "|   0  NVIDIA H100 80GB HBM3          On  |   00000000:53:00.0 Off |                    0 |",
        "| N/A   29C    P0             68W /  700W |       9MiB /  81559MiB |      0%      Default |",
    ]
    assert lines[-2].split() == ["|", "0", "N/A", "N/A", "12", "C+G", "sim", "9MiB", "|"]


def test_list_and_every_way_to_name_a_gpu(node):
    uuid, serial, address = node.query("uuid,serial,pci.bus_id", gpu=2).split(", ")
    assert node.smi("-L").stdout.splitlines()[2] == f"GPU 2: NVIDIA H100 80GB HBM3 (UUID: {uuid})"
    assert node.query("index", gpu=f"{uuid},1").split() == ["2", "1"]
    assert {node.query("index", gpu=name) for name in (serial, address, address[9:].lower())} == {
        "2"
    }


def test_csv_has_headings_and_units(node):
    done = node.smi(
        "-i", "0", "--query-gpu", "gpu_name,memory.total,fan.speed,clocks.gr", "--format=csv"
    )
    assert done.stdout == (
        "name, memory.total [MiB], fan.speed [%], clocks.current.graphics [MHz]\n"
        "NVIDIA H100 80GB HBM3, 81559 MiB, [N/A], 345 MHz\n"
    )


@pytest.mark.parametrize("profile", ["t4", "gb300"])
def test_every_field_answers_or_is_not_available(node, profile):
    names = re.findall(r'"(.+?)"', node.smi("--help-query-gpu").stdout)
    values = node.load(profile).query(",".join(names)).split(", ")
    assert len(values) == len(names) > 250
    absent = {value for value in values if value.startswith(("[", "Unknown"))}
    assert absent == {"[N/A]", "[Requested functionality has been deprecated]"}


def test_compute_apps(node):
    node.do(
        "set --gpu 1", "processes=[{pid: 7, name: '%s', used_memory_mib: 512}, {pid: 8, type: G}]"
    )
    done = node.smi("--query-compute-apps=pid,name,used_memory,gpu_bus_id", "--format=csv")
    assert done.stdout == (
        "pid, process_name, used_gpu_memory [MiB], gpu_bus_id\n7, %s, 512 MiB, 00000000:64:00.0\n"
    )


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("-i 8", 6, "No devices were found"),
        ("-i", 255, "missing its value"),
        ("--query-gpu=bogus --format=csv", 2, 'Field "bogus" is not a valid field'),
        ("--query-gpu=name --format=xml", 2, "Format modifier"),
        ("-L --query-gpu=name", 2, "is not valid for this command"),
        ("--bogus", 255, "--bogus is not recognized"),
        ("-q -d BOGUS", 2, "Failed to parse --display/-d flags"),
    ],
)
def test_exit_codes(node, words, code, message):
    done = node.smi(*words.split())
    assert done.returncode == code
    assert message in done.stdout


@pytest.mark.parametrize("line", ["vgpu -q", "-q -u", "topo -nvme"])
def test_what_it_lacks_is_said_on_standard_error_alone(node, line):
    done = node.smi(*line.split())
    assert (done.returncode, done.stdout) == (3, "")
    assert "nvml_mock_nvidia_smi" in done.stderr


def test_a_dead_link_is_counted(node):
    node.do("fault add --gpu 1 nvlink-down")
    assert node.smi("nvlink", "-s").stdout.count("<inactive>") == 1


def test_a_process_s_name_stays_text_in_xml(node):
    name = '<a href="x">&%s'
    node.do("process add --gpu 0 --pid 7 --name", name)
    assert ET.fromstring(node.smi("-q", "-x").stdout).findtext(".//process_name") == name


def test_a_loop_writes_one_heading_to_its_file_and_ends_on_a_signal(node, tmp_path):
    log = tmp_path / "log"
    words = "-i", "0", "--query-gpu=index", "--format=csv", "-lms", "5", "-f", log
    with subprocess.Popen([native.path(native.SMI), *words], env=node.environment) as loop:
        try:
            eventually(lambda: log.exists() and log.read_text().startswith("index\n0\n0\n0\n"))
        finally:
            loop.terminate()
    assert log.read_text().count("index") == 1


def test_a_bug_report_holds_the_fault_and_keeps_the_last_report(node, tmp_path):
    node.do("fault add --gpu 1 nvlink-down")
    script = Path(native.path(native.BUG_REPORT))
    environment = {**node.environment, "PATH": f"{script.parent}:{os.defpath}"}
    folder = tmp_path / "reports"
    folder.mkdir()
    run(script, env=environment, cwd=folder)
    run(script, "--safe-mode", env=environment, cwd=folder)
    reports = {path.name: gzip.decompress(path.read_bytes()) for path in folder.iterdir()}
    assert reports.keys() == {"nvidia-bug-report.log.gz", "nvidia-bug-report.log.old.gz"}
    assert b"Link 0: <inactive>" in reports["nvidia-bug-report.log.old.gz"]
    assert b"NVSMI LOG" not in reports["nvidia-bug-report.log.gz"]
    refused = run(script, "-o", "absent/log", env=environment, cwd=folder, check=False)
    assert refused.returncode == 1
    assert "cannot write absent/log.gz" in refused.stderr


def test_compare_needs_no_program_of_nvidia_s(node, tmp_path):
    node.load(gpus=1).do("set --gpu 0 power.max_limit_mw=650000")
    (tmp_path / "node.xml").write_text(node.smi("-q", "-x").stdout)
    assert ctl("profile", "compare", tmp_path, "--imported").code == 0
    assert "max_power_limit: 700.00 W, not 650.00 W" in ctl("profile", "compare", tmp_path).out


@pytest.mark.parametrize("line", ["-q", "-q -x"])
def test_processes_are_imported_only_with_the_identifiers(node, tmp_path, line):
    node.do("process add --gpu 0 --pid 7 --name train --memory 512")
    node.do("process add --gpu 0 --pid 8 --name Xorg --type G --memory 4")
    capture = tmp_path / "capture"
    capture.write_text(node.smi(*line.split()).stdout)
    assert "train" not in ctl("profile", "import", capture).out
    node.config.write_text(ctl("profile", "import", "--keep-identifiers", capture).out)
    node.do("reset")
    assert re.search(r" 7 +C +train +512MiB.*\n.* 8 +G +Xorg +4MiB", node.smi().stdout)
    assert node.query("memory.used") == "516"


def test_no_driver_and_no_library(node, tmp_path):
    node.state.unlink()
    assert node.smi().returncode == 9
    assert run(shutil.copy(native.path(native.SMI), tmp_path), env={}, check=False).returncode == 12
