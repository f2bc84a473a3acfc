import shutil

import pytest

from decaf_model.base import native
from support.tools import run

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
    names = node.smi("--help-query-gpu").stdout.split()
    values = node.load(profile).query(",".join(names)).split(", ")
    assert len(values) == len(names) > 150
    assert {value for value in values if value.startswith(("[", "Unknown"))} == {"[N/A]"}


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
        ("-i", 2, "missing its value"),
        ("--query-gpu=bogus --format=csv", 2, 'Field "bogus" is not a valid field'),
        ("--query-gpu=name --format=xml", 2, "Format modifier"),
        ("-L --query-gpu=name", 2, "cannot be combined"),
        ("-q", 2, "supply NVIDIA's nvidia-smi"),
        ("topo -m", 2, "nvml_mock_nvidia_smi"),
    ],
)
def test_exit_codes(node, words, code, message):
    done = node.smi(*words.split())
    assert done.returncode == code
    assert message in done.stdout


def test_no_driver_and_no_library(node, tmp_path):
    node.state.unlink()
    assert node.smi().returncode == 9
    assert run(shutil.copy(native.path(native.SMI), tmp_path), env={}, check=False).returncode == 12
