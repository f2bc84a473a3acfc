"""`profile import` of plain text, and of a node's links."""

import json
import re
import textwrap
from collections import Counter

import pytest

from decaf_model.base.tree import flatten, get
from decaf_model.node.profile import Profile
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve
from support.captures import OLD, query_text
from support.node import ctl

TEXT = query_text()
LINES = TEXT.splitlines(keepends=True)
TOPO = """\
\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m
GPU0\t X \tNV2\tSYS\tSYS\tPIX\t0-3\t0\t\tN/A
GPU1\tNV2\t X \tSYS\tSYS\tPHB\t0-3\t0\t\tN/A
GPU2\tSYS\tSYS\t X \tNODE\tSYS\t4-7\t1\t\tN/A
GPU3\tSYS\tSYS\tNODE\t X \tSYS\t4-7\t1\t\tN/A
NIC0\tPIX\tPHB\tSYS\tSYS\t X \t\t

Legend:

  X    = Self
  NV#  = Some links
"""


def nvlink_status(name, *gpus):
    """Return `nvlink -s` for GPUs that are each a string: 1 for a link that is up, else 0."""
    lines = []
    for index, links in enumerate(gpus):
        lines.append(f"GPU {index}: {name} (UUID: GPU-{index})\n")
        for number, digit in enumerate(links):
            state = "25.5 GB/s" if digit == "1" else "<inactive>"
            lines.append(f"\t Link {number}: {state}\n")
    return "".join(lines)


@pytest.fixture
def convert(tmp_path):
    def convert(data, **files):
        (tmp_path / "q").write_bytes(data.encode() if isinstance(data, str) else data)
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        flags = [f"--{name}={tmp_path / name}" for name in files]
        return ctl("profile", "import", "--json", tmp_path / "q", *flags)

    return convert


def profile_of(outcome):
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)["profile"]


def active_links(outcome):
    """Count, for each GPU, how many active links lead to each GPU or to switches."""
    node = Profile(resolve(profile_of(outcome), HostFacts("node", 8), ""))
    counts = []
    for index in node.indexes:
        links = node.active_links(index).values()
        peers = [node.index_by_bus_id.get(link.peer_bus_id, link.peer_type) for link in links]
        counts.append(Counter(peers))
    return counts


def refused_at(outcome):
    """Return the name of the file and the line that the error names."""
    assert outcome.code == 1
    name, line = json.loads(outcome.out)["where"].rpartition("/")[2].split(":")
    return name, int(line)


def test_the_values_of_each_gpu(convert):
    profile = profile_of(convert(TEXT))
    expected = {
        "name": "Tesla V100-PCIE-16GB",
        "architecture": "volta",
        "platform.module_id": 3,
        "pci.device_id": 0x1DB410DE,
        "pcie.max_link_gen": 3,
        "pcie.current_link_gen": 2,
        "pcie.current_link_width": 8,
        "clocks_throttle_reasons.hw_thermal_slowdown": True,
        "memory.total_bytes": 16160 << 20,
        "ecc.errors.aggregate.double_bit.cbu": 2,
        "retired_pages.single_bit_retirement.count": 1,
        "thermal.shutdown_threshold_c": 90,
        "power.current_draw_mw": 61250,
        "power.enforced_limit_mw": 250000,
        "clocks.graphics_current": 1312,
        "clocks.graphics_max": 1530,
    }
    shared = flatten(profile["device_defaults"])
    assert {path: shared.get(path) for path in expected} == expected
    assert flatten(profile["devices"][1]) == {
        "index": 1,
        "pci.bus_id": "0000:E1:00.0",
        "utilization.gpu": 41,
        "thermal.temperature_gpu_c": 51,
    }
    assert (profile["system"]["driver_version"], profile.get("nvlink")) == ("470.10", None)


@pytest.mark.parametrize(
    "pasted",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        f"```console\nme@node:~$ sudo nvidia-smi -q\n{TEXT}[me@node ~]$ \n```\n",
        textwrap.indent(TEXT, "  "),
        TEXT.replace("  ", " \u00a0"),
        "".join(LINES[2:]),
        TEXT.replace(
            "    Compute Mode", "    Of Later Drivers\n        Max  : 1\n    Compute Mode"
        ),
    ],
    ids=range(7),
)
def test_text_as_people_paste_it(convert, pasted):
    assert convert(pasted) == convert(TEXT)


def test_text_that_is_cut_short_names_its_last_line(convert):
    last_needed = max(index for index, line in enumerate(LINES) if "Processes" in line)
    for count in range(2, last_needed + 1):
        if LINES[count - 1].strip():
            assert refused_at(convert("".join(LINES[:count]))) == ("q", count)


@pytest.mark.parametrize(
    "stray", ["[ 12.5] NVRM: Xid 79", "see below", "    see below", "    Note : mine", "    ..."]
)
def test_a_stray_line_is_named_or_changes_nothing(convert, stray):
    clean = profile_of(convert(TEXT))
    named = 0
    for place in range(6, 60, 2):
        outcome = convert("".join([*LINES[:place], f"{stray}\n", *LINES[place:]]))
        if outcome.code == 0:
            assert profile_of(outcome) == clean, place
        elif refused_at(outcome) == ("q", place + 1):
            named += 1
    assert named > 5


def test_two_captures_in_one_file_and_text_within_xml(convert):
    assert refused_at(convert(TEXT + TEXT)) == ("q", len(LINES) + 2)
    assert refused_at(convert(OLD + OLD)) == ("q", OLD.count("\n") + 3)
    assert refused_at(convert(OLD.replace("    <serial>", "oops\n    <serial>"))) == ("q", 8)


def test_one_gpu_of_many_needs_the_command_that_chose_it(convert):
    one = re.sub(r"(Attached GPUs +: )1", r"\g<1>8", query_text(count=1))
    assert "Attached GPUs says 8" in convert(one).err
    assert get(profile_of(convert(f"$ nvidia-smi -q -i 0\n{one}")), "system.num_devices") == 1


@pytest.mark.parametrize(
    ("name", "device", "links"),
    [
        ("NVIDIA H200", "2335", {"switch": 18}),
        ("NVIDIA H100 80GB HBM3", "2330", {"switch": 18}),
        ("NVIDIA A100-SXM4-80GB", "20B2", {"switch": 12}),
        ("NVIDIA GB200", "2941", {"switch": 18}),
        ("Tesla V100-SXM2-16GB", "1DB1", {1: 1, 2: 1, 3: 2}),
        ("NVIDIA H200 NVL", "233B", {}),
        ("NVIDIA H100 PCIe", "2331", {}),
    ],
)
def test_an_sxm_board_gets_its_links(convert, name, device, links):
    assert active_links(convert(query_text(name, device, 4)))[0] == links


def test_topo_gives_bridges_and_the_pcie_tree(convert):
    outcome = convert(query_text(count=4), topo=TOPO)
    assert active_links(outcome) == [{1: 2}, {0: 2}, {}, {}]
    roots = get(profile_of(outcome), "pcie_topology.root_complexes")
    summary = [(root["numa_node"], root["cpu_affinity"], len(root["devices"])) for root in roots]
    assert summary == [(0, "0-3", 2), (1, "4-7", 1), (1, "4-7", 1)]


@pytest.mark.parametrize(("cell", "links"), [("NV18", {"switch": 18}), ("NV6", {1: 6, 2: 6, 3: 6})])
def test_topo_tells_switches_from_a_mesh(convert, cell, links):
    topo = re.sub(r"NV2|NODE|SYS", cell, TOPO)
    assert active_links(convert(query_text("NVIDIA H200", "2335", 4), topo=topo))[0] == links


def test_nvlink_gives_the_speed_and_the_links_that_are_down(convert):
    name = "NVIDIA A100-SXM4-80GB"
    outcome = convert(
        query_text(name, "20B2"), nvlink=nvlink_status(name, "1" * 12, "110" + "1" * 9)
    )
    assert active_links(outcome) == [{"switch": 12}, {"switch": 11}]
    assert get(profile_of(outcome), "nvlink.bandwidth_per_link_mbps") == 25500
    assert get(profile_of(outcome), "nvlink.device_links")[0]["links"][2]["state"] == "inactive"


@pytest.mark.parametrize(
    ("files", "where"),
    [
        ({"topo": "".join(TOPO.splitlines(keepends=True)[:3])}, ("topo", 3)),
        ({"topo": TOPO.replace("GPU1\tNV2", "GPU1\tNV1")}, ("topo", 2)),
        ({"topo": TOPO.replace("GPU2\tSYS", "oops\nGPU2\tSYS")}, ("topo", 4)),
        ({"topo": TOPO.replace("\tGPU3\tNIC0", "\tNIC0")}, ("topo", 1)),
        ({"nvlink": nvlink_status("Card", "11", "11", "11")}, ("nvlink", 9)),
        ({"nvlink": nvlink_status("Card", "11", "11", "11", "1")}, ("nvlink", 11)),
        ({"nvlink": nvlink_status("Other", "11", "11", "11", "11")}, ("nvlink", 1)),
        ({"nvlink": nvlink_status("Card", "10", "11", "00", "00"), "topo": TOPO}, ("topo", 2)),
    ],
    ids=range(8),
)
def test_links_that_are_cut_short_or_of_another_node(convert, files, where):
    assert refused_at(convert(query_text("Card", count=4), **files)) == where


def test_switches_keep_off_the_addresses_of_gpus(convert):
    switches = get(profile_of(convert(query_text("NVIDIA H200", "2335"))), "nvlink.switches")
    assert [switch["bdf"].split(":")[1] for switch in switches] == ["E2", "E3", "E4", "E5"]
