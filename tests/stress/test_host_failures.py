"""A full disk, a read-only root, a corrupt state file and a clock step."""

import contextlib
import ctypes
import os
import shutil
import signal
import sys
import time

import pytest

from decaf_model import store
from support.runbook import Operator
from support.tools import BIN, REPO, eventually, require, run

CLONE_NEWNS = 0x20000
TEMPERATURE = "print(nvmlDeviceGetTemperature(gpu, 0))"


@pytest.fixture
def disk(as_root, agent):
    """Make the agent's /var a small disk, in a mount namespace that ends with the test."""
    libc = ctypes.CDLL(None)
    folder = agent.root / "var"
    working_folder = os.getcwd()
    folder.mkdir(parents=True)
    with open("/proc/thread-self/ns/mnt") as outer:
        require(not libc.unshare(CLONE_NEWNS), "needs mount namespaces")
        try:
            run("mount", "--make-rprivate", "/")
            run("mount", "-t", "tmpfs", "-o", "size=8m", "disk", folder)
            yield folder
        finally:
            assert not libc.setns(outer.fileno(), CLONE_NEWNS)
            os.chdir(working_folder)


def fill(folder):
    """Write to the folder's disk until it is full."""
    with open(folder / "filler", "ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))


def test_a_full_disk_refuses_a_change_whole_but_lets_the_node_heal(agent, disk):
    node = agent.start().node
    node.do("fault add --gpu 1 fallen-off-bus")
    client = agent.client(TEMPERATURE)
    before = node.overrides.read_bytes()
    fill(disk)
    refused = node.attempt("temp --gpu 0 80")
    assert (refused.code, refused.err.endswith(": No space left on device\n")) == (1, True)
    assert (node.overrides.read_bytes(), client.communicate("\n")[0]) == (before, "29\n")
    assert "disk is full" in node.attempt("doctor").out
    assert node.do("reset")["changed"]
    assert node.smi("-L").returncode == 0

    fill(disk)
    agent.write("extends: t4")
    assert "No space left" in eventually(lambda: agent.probe("/healthz")[1].get("reason"))
    assert "H100" in node.query("name")
    (disk / "filler").unlink()
    eventually(lambda: "T4" in node.query("name") and agent.probe("/readyz")[0] == 200)
    assert [name for name in agent.files() if "partial" in name] == []


@pytest.mark.parametrize("faults", [200, 900])
def test_changes_on_a_full_disk_reach_the_journal_late_or_it_says_so(agent, disk, faults):
    node = agent.start().node
    batch = agent.root / "batch"
    batch.write_text(
        "".join(f"- {{command: fault, gpu: 0, name: overheat, id: '{n}'}}\n" for n in range(faults))
    )
    node.do("apply", batch)
    node.do("fault add --gpu 1 fallen-off-bus --after 500ms --for 200ms")
    fill(disk)
    eventually(lambda: node.do("history")["faults"][-1]["ended_by"] == "timer")
    assert "the journal is behind" in node.do("reset")["warnings"][-1]
    during = node.do("history")
    (disk / "filler").unlink()
    journal = node.folder / "journal.jsonl"
    eventually(lambda: journal.read_text().count('"cleared"') == faults + 1)
    node.state.unlink()
    after = node.do("history")
    for history in (during, after):
        assert (len(history["faults"]), all(episode["end"] for episode in history["faults"])) == (
            faults + 1,
            True,
        )
        assert history["complete"] == (history["faults"][0]["ended_by"] == "reset")
    assert faults > 200 or (after["complete"] and during["faults"] == after["faults"])


def test_a_read_only_root_can_be_read_and_says_why_it_cannot_be_changed(agent, disk):
    node = agent.start().node
    node.do("temp --gpu 0 80")
    agent.stop(signal.SIGKILL)
    run("mount", "-o", "remount,ro", disk)
    assert node.attempt("temp --gpu 0 90").err.endswith(": Read-only file system\n")
    setter = "nvmlInit(); nvmlDeviceSetPersistenceMode(nvmlDeviceGetHandleByIndex(0), 0)"
    assert "NoPermission" in node.python(setter, check=False).stderr
    assert "read-only" in node.attempt("doctor").out
    agent.spawn()
    assert "Read-only" in eventually(lambda: agent.probe("/healthz")[1].get("reason"))
    assert (node.query("temperature.gpu"), node.attempt("status").code) == ("80", 0)
    run("mount", "-o", "remount,rw", disk)
    eventually(lambda: agent.probe("/readyz")[0] == 200)
    assert node.query("temperature.gpu") == "80"


def scribble(path, rng):
    """Overwrite the start of both buffers of a state file with random bytes."""
    with open(path, "r+b") as file:
        for buffer in (0, 4 << 20):
            file.seek(4096 + buffer)
            file.write(rng.randbytes(3000))


FAILURES = {
    "deleted": lambda path, _: path.unlink(),
    "overwritten": lambda path, _: path.write_text("oops\n"),
    "overwritten at length": lambda path, rng: path.write_bytes(rng.randbytes(9000)),
    "cut short": lambda path, _: os.truncate(path, 5000),
    "scribbled on": scribble,
    "replaced by a copy": lambda path, _: os.rename(shutil.copy(path, f"{path}.copy"), path),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("rebuilt_by", ["agent", "ctl"])
def test_a_running_client_outlives_a_corrupt_state_file(agent, rng, failure, rebuilt_by):
    node = agent.start().node
    node.do("temp --gpu 0 80")
    client = agent.client(f"{TEMPERATURE}; print(nvmlEventSetWait(events, 60000).eventData)")
    if rebuilt_by == "ctl":
        agent.stop(signal.SIGKILL)
    FAILURES[failure](node.state, rng)
    if rebuilt_by == "agent":
        eventually(lambda: node.smi("-L").returncode == 0)
    node.do("xid --gpu 0 31")
    assert client.communicate("\n")[0] == "80\n31\n"


@pytest.mark.parametrize("failure", ["deleted", "scribbled on", "deleted after its folder"])
def test_a_change_that_comes_before_the_agent_loses_nothing_with_the_state_file(
    agent, rng, failure
):
    node = agent.start("--ib-mode=sysfs").node
    sh = Operator(agent)
    if failure == "deleted after its folder":
        node.folder.rename(agent.root / "gone")
        agent.process.send_signal(signal.SIGHUP)
        eventually(lambda: node.state.exists() and sh("modprobe nvidia")[0] == 0)
    assert sh("nvidia-smi -i 0 -pl 300 && modprobe nvidia_drm")[0] == 0
    agent.freeze()
    (node.folder / "sync.sock").unlink()  # As if the agent had answered just before it froze.
    FAILURES.get(failure, FAILURES["deleted"])(node.state, rng)
    lock = f"{node.overrides}.lock"
    os.utime(lock, (0, 0))
    change = sh.begin("nvml-mock-ctl fault add --gpu 1 ib-port-down")
    eventually(lambda: os.stat(lock).st_mtime)  # The change has had the lock.
    agent.process.send_signal(signal.SIGCONT)
    output = change.communicate()[0]
    assert change.returncode == 0, output
    assert (node.query("power.limit"), "nvidia_drm" in sh.modules) == ("300.00", True)
    assert "ib-port-down" in node.overrides.read_text()


def test_a_change_fails_sooner_than_lose_what_only_a_frozen_agent_remembers(agent, monkeypatch):
    node = agent.start().node
    agent.freeze()
    (node.folder / "sync.sock").unlink()
    node.state.unlink()
    monkeypatch.setattr(store, "LOCK_TIMEOUT", 0.2)
    assert "node-agent has not rebuilt" in node.attempt("temp --gpu 0 80").err
    assert not node.state.exists()
    agent.process.send_signal(signal.SIGCONT)


def test_a_client_of_an_overwritten_file_gets_an_error_and_no_signal(node):
    program = f"""
nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(0)
print("oops", file=open({str(node.state)!r}, "w"), flush=True); {TEMPERATURE}"""
    done = node.python(program, check=False)
    assert (done.returncode, "it is no state file" in done.stderr) == (1, True)


@pytest.mark.parametrize("step", ["200000", "-200000"])
def test_a_clock_step_moves_no_timer_and_no_counter(agent, tmp_path, step):
    shim = tmp_path / "step.so"
    offset = tmp_path / "offset"
    run("cc", "-shared", "-fPIC", "-o", shim, REPO / "native/tests/clock_step.c")
    clock = {"LD_PRELOAD": str(shim), "CLOCK_STEP": str(offset)}
    node = agent.start(**clock).node

    def stepped(*command, **options):
        """Run a command under the stepped clock, and return its output."""
        return run(*command, env={**node.environment, **clock}, **options).stdout

    def apply(*changes):
        stepped(BIN / "nvml-mock-ctl", "apply", "-", input=f"[{', '.join(changes)}]")

    def timers():
        """Return the hours until each timer is due, by its fault's name."""
        hours = {}
        for timer in node.do("status")["timers"]:
            seconds = timer["starts_in"] or timer["ends_in"]
            hours[timer["name"]] = round(seconds / 3600)
        return hours

    start = time.monotonic()
    apply(
        "{command: fault, gpu: 0, name: pcie-degraded, for: 1h}",
        "{command: fault, gpu: 1, name: hang, after: 2h, campaign: drill}",
    )
    offset.write_text(step)
    assert abs(float(stepped("date", "+%s")) - time.time()) > 86400
    replays = "print(nvmlDeviceGetPcieReplayCounter(nvmlDeviceGetHandleByIndex(0)))"
    counted = int(stepped(sys.executable, "-c", f"from pynvml import *; nvmlInit(); {replays}"))
    assert 0 <= counted <= 50 * (time.monotonic() - start + 1)
    assert timers() == {"pcie-degraded": 1, "hang": 2}
    assert agent.stop() == 0
    agent.start(**clock)
    assert timers() == {"hang": 2}
    apply("{command: fault, gpu: 0, name: overheat, for: 200ms}")
    eventually(lambda: node.do("history")["faults"][-1]["ended_by"] == "timer")
