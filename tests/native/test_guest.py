"""The library as a guest in someone else's process, and its state file."""

import hashlib
import os
import re
import struct

import pytest

from decaf_model.base import native
from decaf_model.statefile import file as statefile
from decaf_model.statefile import layout
from support import header
from support.tools import need, require, run

INIT = "try:\n    nvmlInit()\nexcept NVMLError as error:\n    print(error.value)"


def test_it_links_libc_alone_and_exports_nvml_alone():
    library = native.path(native.LIBRARY)
    needed = re.findall(r"NEEDED.*\[(.*)\]", run(need("readelf"), "-d", library).stdout)
    assert needed == ["libc.so.6"]
    assert [name for name in header.exported() if not name.startswith("nvml")] == []
    imported = run("nm", "-D", "--undefined-only", library).stdout
    assert not re.search(r"alloc|pthread|clone|signal|sigaction", imported)


def test_init_counts_references(node):
    program = """
library = CDLL("libnvidia-ml.so.1")
count = lambda: library.nvmlDeviceGetCount_v2(byref(c_uint()))
init, shutdown = library.nvmlInit_v2, library.nvmlShutdown
print(count(), init(), init(), shutdown(), count(), shutdown(), count(), shutdown(), init(), count())
"""
    assert node.python(f"from ctypes import *\n{program}").stdout == "1 0 0 0 0 0 1 1 0 0\n"


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def damage_both_buffers(path):
    for buffer in range(2):
        overwrite(path, layout.PAGE_SIZE + buffer * layout.BUFFER_SIZE + 200, b"\xff" * 7)


@pytest.mark.parametrize(
    ("corrupt", "code", "cause"),
    [
        (os.unlink, 9, "missing"),
        (lambda path: path.write_text("hello"), 9, "no state file"),
        (lambda path: os.truncate(path, 5000), 9, "damaged"),
        (damage_both_buffers, 9, "damaged"),
        (lambda path: overwrite(path, 8, struct.pack("<I", 99)), 18, "another release"),
    ],
)
def test_a_bad_state_file_is_named_and_a_change_rebuilds_it(node, corrupt, code, cause):
    node.do("temp --gpu 0 61")
    corrupt(node.state)
    done = node.python(INIT)
    assert (done.stdout, done.stderr.count("\n")) == (f"{code}\n", 1)
    assert cause in done.stderr
    node.do("pstate --gpu 0 1")
    assert node.query("temperature.gpu,pstate") == "61, P1"


def test_a_running_client_follows_a_replaced_file(node, nvml, gpu):
    inode = node.state.stat().st_ino
    overwrite(node.state, 0, b"NOTDECAF")
    node.do("temp --gpu 0 62")
    assert node.state.stat().st_ino != inode
    assert nvml.nvmlDeviceGetTemperature(gpu, 0) == 62


def test_a_writer_that_dies_leaves_the_last_good_state(node, nvml, gpu):
    writer = os.fork()
    if writer == 0:
        with statefile.publishing(str(node.state), b"\xff" * 100_000):
            os._exit(0)
    os.waitpid(writer, 0)
    assert nvml.nvmlDeviceGetTemperature(gpu, 0) == 29
    assert node.query("temperature.gpu") == "29"


def test_a_gpu_that_leaves_the_profile_is_lost(node, nvml):
    last = nvml.nvmlDeviceGetHandleByIndex(7)
    node.load(gpus=4)
    assert nvml.nvmlDeviceGetCount() == 4
    with pytest.raises(nvml.NVMLError_GpuIsLost):
        nvml.nvmlDeviceGetName(last)


def test_a_container_lists_only_the_gpus_whose_files_it_has(agent):
    require(not run("unshare", "-rm", "true", check=False).returncode, "needs user namespaces")
    (agent.root / "proc/1").mkdir(parents=True)
    agent.start(GPU_COUNT=4)
    uuid = agent.node.query("uuid", gpu=2)
    script = 'mount -t tmpfs tmpfs /dev && touch /dev/nvidiactl /dev/nvidia2 && "$0" -L'
    listed = run("unshare", "-rm", "sh", "-c", script, agent.driver / "usr/bin/nvidia-smi").stdout
    assert listed == f"GPU 0: NVIDIA H100 80GB HBM3 (UUID: {uuid})\n"


def test_the_layout_of_each_revision_is_fixed():
    """Running clients keep their library. New slots need a new revision, and a new line here."""
    pinned = {
        1: "9005a7790abb2e39",
        2: "9c9b47737c18398b",
        3: "046ea7e19da5a806",
        4: "03b67bdb098795a7",
        5: "195e5d9a88eae4b0",
    }
    assert max(pinned) == layout.REVISION
    for revision, digest in pinned.items():
        records = []
        for record in layout.RECORDS:
            slots = [(slot.path, slot.type) for slot in record.slots if slot.since <= revision]
            if slots:
                records.append(slots)
        text = repr(records).replace("'rate_counter'", "'accrual'")  # Its name in the releases.
        assert hashlib.sha256(text.encode()).hexdigest()[:16] == digest
