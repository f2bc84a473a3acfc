"""Many writers at once, and one that stops while it holds the lock."""

import os
import signal
import subprocess
import sys
import time

from decaf_model import store
from support.stress import forked, outcome, size
from support.tools import BIN, eventually

WRITERS = 50
SET_LIMITS = """
from pynvml import *
nvmlInit()
for watts in range(301, 321):
    nvmlDeviceSetPowerManagementLimit(nvmlDeviceGetHandleByIndex({}), watts * 1000)
"""


def test_fifty_writers_and_eight_setters_lose_no_update(agent, figure):
    agent.write("extends: h100")
    node = agent.start().node
    changes_per_writer = size(2, 10)
    start = time.monotonic()

    def write(writer):
        for pid in range(writer * changes_per_writer + 1, (writer + 1) * changes_per_writer + 1):
            node.do(f"process add --gpu {writer % 8} --pid {pid}")

    setters = [forked(lambda n=n: node.python(SET_LIMITS.format(n)).returncode) for n in range(8)]
    writers = [forked(lambda n=n: write(n)) for n in range(WRITERS)]
    assert set(map(outcome, writers + setters)) == {0}
    listed = node.smi("--query-compute-apps=pid", "--format=csv,noheader").stdout.split()
    assert sorted(map(int, listed)) == list(range(1, WRITERS * changes_per_writer + 1))
    assert {node.query("power.limit", gpu) for gpu in range(8)} == {"320.00"}
    figure(f"writers: {WRITERS} made {len(listed)} changes in {time.monotonic() - start:.1f} s")


def test_a_queue_that_moves_is_no_timeout(node, monkeypatch):
    here = store.Store.in_folder(str(node.folder), print)

    def hold():
        with here.locked():
            time.sleep(0.2)

    monkeypatch.setattr(store, "LOCK_TIMEOUT", 3)
    assert set(map(outcome, [forked(hold) for _ in range(20)])) == {0}


def test_a_stopped_writer_makes_the_others_time_out_and_say_so(agent):
    node = agent.start().node

    def stop_while_writing():
        with store.Store.in_folder(str(node.folder), print).locked():
            os.kill(os.getpid(), signal.SIGSTOP)

    stopped = forked(stop_while_writing)
    try:
        os.waitpid(stopped, os.WUNTRACED)
        others = [
            subprocess.Popen(command, env=node.environment, stderr=subprocess.PIPE, text=True)
            for command in (
                [BIN / "nvml-mock-ctl", "temp", "--gpu=0", "80"],
                [sys.executable, "-c", SET_LIMITS.format(0)],
            )
        ]
        agent.process.send_signal(signal.SIGHUP)
        assert f"process {stopped}" in eventually(lambda: agent.probe("/readyz")[1].get("reason"))
        assert f"process {stopped}" in node.attempt("doctor").out
        assert (agent.probe("/healthz")[0], node.query("temperature.gpu")) == (200, "29")
        ctl, setter = (other.communicate()[1] for other in others)
        assert ctl.endswith(f"for 10 s; continue or end process {stopped}\n")
        assert "has held the writers' lock" in setter
        assert [other.returncode for other in others] == [1, 1]
    finally:
        outcome(stopped, kill=True)
    assert node.do("temp --gpu 0 80")["changed"]
    eventually(lambda: agent.probe("/readyz")[0] == 200)
