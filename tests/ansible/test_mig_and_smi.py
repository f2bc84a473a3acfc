"""Module `mig`, and NVIDIA's nvidia-smi from a package, in real plays."""

import gzip
import io
import os
import struct
import tarfile

import pytest

from decaf_controller.payload import smi_package
from decaf_model.base.errors import DecafError
from support import clients
from support.tools import run

PROGRAM = b"\x7fELF".ljust(18, b"\0") + b"\x3e\0 and so on"


def test_mig_with_nvidia_s_own_nvidia_smi(fleet):
    package = str(clients.smi_package(550))
    fleet.play("site", nvml_mock_nvidia_smi=package)
    assert not fleet.changes("site", nvml_mock_nvidia_smi=package)
    smi = fleet.folder / "one/usr/local/bin/nvidia-smi"
    split = {"gpu": [0, 1], "instances": ["3g.40gb", {"profile": "1g.10gb", "count": 3}]}

    def converge(options):
        tasks = (
            {"decaf.gpu.mig": options, "check_mode": check, "diff": True}
            for check in (True, False, False)
        )
        results = fleet.tasks(*tasks)
        assert [result["changed"] for result in results] == [True, True, False]
        assert results[0]["diff"] == results[1]["diff"]
        return run(smi, "-L").stdout.count("  MIG ")

    assert converge(split) == 8
    run(smi, "mig", "-i", "1", "-dci")
    assert converge(split) == 8
    assert converge({"gpu": "all", "state": "absent"}) == 0


def rpm(name):
    entry = (
        b"070701"
        + b"%08X" * 13 % (*[0] * 6, len(PROGRAM), *[0] * 4, len(name) + 1, 0)
        + name
        + b"\0"
    )
    header = struct.pack(">8xII", 0, 3) + b"abc"
    lead = b"\xed\xab\xee\xdb".ljust(96, b"\0")
    return (
        lead + header + bytes(5) + header + gzip.compress(entry + bytes(-len(entry) % 4) + PROGRAM)
    )


def tar(name):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:xz") as archive:
        member = tarfile.TarInfo(os.fsdecode(name))
        member.size = len(PROGRAM)
        archive.addfile(member, io.BytesIO(PROGRAM))
    return data.getvalue()


@pytest.mark.parametrize("pack", [rpm, tar])
def test_other_packages_and_wrong_ones(tmp_path, pack):
    path = tmp_path / "package"
    good = pack(b"./usr/bin/nvidia-smi")
    path.write_bytes(good)
    assert smi_package.program_in(str(path), "x86_64") == PROGRAM
    for data, cause in (
        (good, "is for x86_64, and this host is aarch64"),
        (pack(b"./usr/bin/other"), "has no program called nvidia-smi"),
        (good[:40], "damaged"),
    ):
        path.write_bytes(data)
        with pytest.raises(DecafError, match=cause):
            smi_package.program_in(str(path), "aarch64")
