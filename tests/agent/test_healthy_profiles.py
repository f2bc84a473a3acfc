"""Every built-in profile passes the checks that operators drain a node for."""

import re

import pytest

from decaf_model.spec import profile
from support.node import ctl
from support.tools import need, run

ABSENT = ("[N/A]", "N/A", "[Requested functionality has been deprecated]")
# Each field, and the one that it must equal.
EQUAL = {
    "pcie.link.width.current": "pcie.link.width.max",
    "pcie.link.gen.current": "pcie.link.gen.max",
    "pcie.link.gen.gpucurrent": "pcie.link.gen.max",
    "enforced.power.limit": "power.limit",
    "clocks.mem": "clocks.max.mem",
    "clocks.applications.graphics": "clocks.default_applications.graphics",
    "mig.mode.pending": "mig.mode.current",
}
EXPECTED = {
    "pcie.link.width.current": "16",
    "ecc.mode.current": "Enabled",
    "ecc.mode.pending": "Enabled",
    "persistence_mode": "Enabled",
    "compute_mode": "Default",
    "pstate": "P0",
    "gpu_recovery_action": "None",
    "inforom.checksum_validation": "valid",
    "memory.used": "0",
    "utilization.gpu": "0",
}
# Where the card has the field.
EXPECTED_IF_PRESENT = {
    "retired_pages.sbe": "0",
    "retired_pages.dbe": "0",
    "retired_pages.pending": "No",
    "remapped_rows.correctable": "0",
    "remapped_rows.uncorrectable": "0",
    "remapped_rows.pending": "No",
    "remapped_rows.failure": "No",
    "mig.mode.current": "Disabled",
    "fabric.state": "Completed",
    "fabric.status": "Success",
    "fabric.health.summary": "Healthy",
}
GPU_IDLE = 0x1


def gpus_of(node):
    """Each GPU's fields, by name."""
    names = re.findall(r'"(.+?)"', node.smi("--help-query-gpu").stdout)
    done = node.smi(f"--query-gpu={','.join(names)}", "--format=csv,noheader,nounits")
    assert done.returncode == 0
    return [dict(zip(names, line.split(", "))) for line in done.stdout.splitlines()]


def check_fields(gpu):
    for name, other in EQUAL.items():
        assert gpu[name] == gpu[other], name
    for name, value in EXPECTED.items():
        assert gpu[name] == value, name
    for name, value in EXPECTED_IF_PRESENT.items():
        assert gpu[name] in (value, *ABSENT), name
    for name, value in gpu.items():
        if name.startswith(("ecc.errors.", "clocks_event_reasons_counters.")):
            assert value in ("0", "No", *ABSENT), name
    assert not int(gpu["clocks_event_reasons.active"], 16) & ~GPU_IDLE
    assert float(gpu["power.draw"]) < float(gpu["power.default_limit"]) <= float(gpu["power.limit"])
    assert int(gpu["temperature.gpu"]) < 60
    assert gpu["temperature.memory"] in ABSENT or int(gpu["temperature.memory"]) < 60


def check_reports(node):
    assert node.smi().returncode == 0
    assert "ERR!" not in node.smi().stdout
    report = node.smi("-q").stdout
    assert set(re.findall(r"Replay.* : (.*)", report)) == {"0"}
    assert not re.search("Unknown Error|Repair Pending +: Yes|Unrepairable Memory +: Yes", report)
    assert "inactive" not in node.smi("nvlink", "-s").stdout
    assert set(re.findall(r"Errors: (\d+)", node.smi("nvlink", "-e").stdout)) <= {"0"}


def check_bus(sysfs, count):
    """Of the GPUs, and of the switches and adapters too."""
    for device in (sysfs / "devices").iterdir():
        for what in ("width", "speed"):
            current, best = (device / f"{kind}_link_{what}" for kind in ("current", "max"))
            assert current.read_text() == best.read_text(), current
    listing = run(need("lspci"), "-O", f"sysfs.path={sysfs}", "-vv", "-d", "10de::0302").stdout
    links = [
        re.findall(rf"{register}:.*Speed ([\d.]+GT/s).*Width (x\d+)", listing)
        for register in ("LnkSta", "LnkCap")
    ]
    assert links[0] == links[1]
    assert len(links[0]) == count
    assert "downgraded" not in listing


@pytest.mark.parametrize("name", profile.builtin_names())
def test_a_built_in_profile_is_a_healthy_node(agent, name):
    agent.write(f"extends: {name}\n")
    agent.start()
    gpus = gpus_of(agent.node)
    assert len(gpus) in (4, 8)
    for gpu in gpus:
        check_fields(gpu)
    for name in ("vbios_version", "name", "memory.total"):
        assert len({gpu[name] for gpu in gpus}) == 1, name
    check_reports(agent.node)
    check_bus(agent.root / "var/lib/nvml-mock/sys/bus/pci", len(gpus))


def test_an_import_keeps_a_link_as_it_was_captured(node, tmp_path):
    node.load("t4", gpus=1).do("set --gpu 0 pcie.current_link_width=8 pcie.current_link_gen=1")
    (tmp_path / "t4.xml").write_text(node.smi("-q", "-x").stdout)
    node.config.write_text(ctl("profile", "import", tmp_path / "t4.xml").out)
    node.do("reset")
    assert node.query("pcie.link.width.current,pcie.link.gen.current") == "8, 1"
