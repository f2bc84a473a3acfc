"""One release over another, and upgrades that fail at each step."""

import io
import json
import os
import re
import tarfile

import pytest

from support.agent import client
from support.tools import run

pytestmark = pytest.mark.xdist_group("payloads")
LAYOUT = "lib/decaf_model/statefile/layout.py"


@pytest.fixture
def release(prebuilt, tmp_path):
    """Make a payload from this one. Each edit is a function of a file's bytes."""

    def release(name, edits):
        source = prebuilt / f"decaf-{os.uname().machine}.tar.gz"
        contents = {}
        with tarfile.open(source) as original:
            for member in original:
                if member.isfile():
                    contents[member.name] = original.extractfile(member).read()
        manifest = json.loads(contents["payload.json"])
        contents["payload.json"] = json.dumps({**manifest, "release": name}).encode()
        for path, edit in edits.items():
            contents[path] = edit(contents.get(path, b""))
        target = tmp_path / "release.tar.gz"
        with tarfile.open(target, "w:gz", compresslevel=1) as edited:
            for path, data in contents.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                member.mode = 0o755
                edited.addfile(member, io.BytesIO(data))
        return str(target)

    return release


def broken(_):
    return b"raise SystemExit('broken')"


def test_an_upgrade_that_fails_leaves_the_release_before_working(fleet, prebuilt, release):
    fleet.variables["nvml_mock_payload"] = str(prebuilt)
    fleet.play("site")
    pid = fleet.agent_pid
    home = fleet.folder / "one/opt/decaf"
    first = (home / "current").resolve().name
    for name, edits, message in (
        ("bad", {"lib/decaf_ctl/cli.py": broken}, "does not run on this host: broken"),
        ("bad", {"../escape": bytes}, "refused at '../escape'"),
        ("../bad", {}, "no Decaf payload"),
    ):
        assert message in fleet.refusal("site", nvml_mock_payload=release(name, edits))
    assert (fleet.agent_pid, os.listdir(home / "releases")) == (pid, [first])

    fleet.play("inject", decaf_gpu=0, decaf_fault="pcie-degraded")
    late = release("late", {"lib/decaf_agent/service/daemon.py": broken})
    assert f"broken; the host is back on release {first}" in fleet.refusal(
        "site", nvml_mock_payload=late
    )
    assert fleet.query("name,pcie.link.width.current") == "NVIDIA H100 80GB HBM3, 8"
    assert not fleet.changes("site")


def grown(layout):
    """Edit layout.py into the next revision of the state file, with longer records."""
    for record in (b'"node",', b'"gpu",', b'"link",', b'"process",'):
        layout, count = re.subn(
            rb"(?<=RecordLayout\()\s*" + record, record + b'Slot("new", "int", 9),', layout
        )
        assert count == 1
    return layout.replace(b"\nREVISION = ", b"\nREVISION = 1 + ")


def test_a_running_client_carries_on_across_an_upgrade(fleet, release, tmp_path):
    fleet.play("site")
    pid = fleet.agent_pid
    root = fleet.folder / "one"
    fleet.play("inject", decaf_faults=[{"name": "row-remap-failure", "gpu": 0}])
    code = "print(nvmlDeviceGetRemappedRows(gpu)[3], nvmlDeviceGetTemperature(gpu, 0))\n"
    code += "print([nvmlEventSetWait(events, 60000).eventData for _ in range(2)])"
    running = client(root / "var/lib/nvml-mock/driver", code)

    smi = tmp_path / "smi"
    smi.write_text("#!/bin/sh\necho supplied\n")
    newer = release("newer", {LAYOUT: grown})
    fleet.play("site", nvml_mock_payload=newer, nvml_mock_nvidia_smi=str(smi))
    assert os.readlink(root / "opt/decaf/current") == "releases/newer"
    assert fleet.agent_pid != pid
    assert fleet.query("name") == "supplied"
    assert run(root / "run/nvidia/driver/usr/bin/nvidia-smi").stdout == "supplied\n"
    for line in ("xid --gpu 0 13", "temp --gpu 0 77", "xid --gpu 0 31"):
        run(root / "usr/local/bin/nvml-mock-ctl", *line.split())
    assert running.communicate("\n")[0] == "1 77\n[13, 31]\n"
