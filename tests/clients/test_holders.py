"""What holds a GPU, and real processes on it, on a node with no agent."""

import signal
import subprocess

import pytest

from support.clients import Smi
from support.tools import BIN, eventually

IN_USE = """\
The following GPUs could not be reset:
  GPU 00000000:53:00.0: In use by another client

1 device is currently being used by one or more other processes (e.g., Fabric Manager, CUDA \
application, graphics application such as an X server, or a monitoring application such as another \
instance of nvidia-smi). Please first kill all processes using this device and all compute \
applications running in the system.
"""


@pytest.fixture
def job(node):
    started = []

    def start(*flags, command=("sleep", "600")):
        words = [BIN / "nvml-mock-ctl", "process", "run", *flags, "--", *command]
        environment = {**node.environment, "PATH": "/usr/bin:/bin"}
        started.append(subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def listed(node):
    return node.smi("--query-compute-apps=pid,name,used_memory", "--format=csv,noheader").stdout


@pytest.mark.parametrize("program", ["own", 550])
def test_persistence_mode_and_a_client_each_block_a_reset(node, program):
    def reset():
        done = node.smi("-r", "-i", "0") if program == "own" else Smi(node, 550).attempt("-r -i 0")
        return done.returncode, done.stdout

    node.do("fault add --gpu 0 reset-required")
    assert reset() == (255, IN_USE)
    node.smi("-pm", "0")
    code = "from pynvml import *; nvmlInit(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([BIN / "python", "-c", code], env=node.environment, **pipes) as client:
        client.stdout.readline()
        assert reset() == (255, IN_USE)
        assert node.query("gpu_recovery_action") == "Reset"
        client.kill()
    assert reset() == (0, "GPU 00000000:53:00.0 was successfully reset.\nAll done.\n")
    (step,) = node.do("history")["steps"]
    assert (step["step"], step["gpu"], step["command"]) == ("gpu-reset", 0, "nvidia-smi")


def test_a_client_lets_go_at_shutdown_and_the_ctl_heeds_no_holder(node, nvml):
    node.smi("-pm", "0")
    node.do("fault add --gpu 0 reset-required")
    assert node.smi("-r").returncode == 255
    assert node.do("gpu-reset --gpu 0")["changed"]
    nvml.nvmlShutdown()
    code = node.smi("-r").returncode
    nvml.nvmlInit()
    assert code == 0


def test_draining_hides_a_gpu_from_new_clients_only(node, nvml):
    drain = "drain", "-p", "0000:53:00.0", "-m"
    assert node.smi(*drain, "1").returncode == 255
    node.smi("-pm", "0")
    assert node.smi(*drain, "1").returncode == 0
    assert (node.smi("-L").stdout.count("\n"), nvml.nvmlDeviceGetCount()) == (7, 8)
    assert node.smi(*drain, "0").returncode == 0
    assert node.smi("-L").stdout.count("\n") == 8


def test_a_real_process_shows_until_it_is_killed(node, job):
    free = int(node.query("memory.free", 1))
    running = job("--gpu", "1", "--memory", "1000")
    eventually(lambda: listed(node) == f"{running.pid}, sleep, 1000 MiB\n")
    node.do("process add --gpu 0 --pid 999999 --name declared")
    node.do("reset --gpu 1")
    assert int(node.query("memory.free", 1)) == free - 1000
    running.kill()
    eventually(lambda: listed(node) == "999999, declared, 0 MiB\n")
    assert int(node.query("memory.free", 1)) == free


def test_a_fault_kills_what_it_would_and_nothing_else(node, job):
    jobs = []
    for gpu in "001":
        jobs.append(job("--gpu", gpu))
        eventually(lambda: f"{jobs[-1].pid}," in listed(node))
    node.do("fault add --gpu 0 overheat")
    node.do("fault add --gpu 0 mmu-fault")
    assert jobs[0].wait(30) == -signal.SIGKILL
    eventually(lambda: listed(node).count("\n") == 2)
    assert jobs[1].poll() is None
    node.do("fail --gpu 0 --mode lost")
    assert (jobs[1].wait(30), jobs[2].poll()) == (-signal.SIGKILL, None)


def test_the_command_s_exit_code_is_kept(job):
    assert job("--gpu", "all", command=("sh", "-c", "exit 7")).wait(30) == 7


@pytest.mark.parametrize(
    ("before", "flags", "command", "message"),
    [
        ("", "--gpu 0 --memory 999999", "true", "MiB free"),
        ("", "--gpu 0 --memory x", "true", "used_memory_mib"),
        ("", "--gpu 9", "true", "no GPU"),
        ("", "--gpu 0", "no-such-program", "cannot run"),
        ("fault add --gpu 0 fallen-off-bus", "--gpu 0", "true", "does not answer"),
        ("fault add fabric-manager-down", "--gpu 0", "true", "not in the fabric"),
        ("fault add version-mismatch", "--gpu 0", "true", "another version"),
    ],
)
def test_a_process_that_could_not_start_does_not(node, job, before, flags, command, message):
    if before:
        node.do(before)
    refused = job(*flags.split(), command=[command])
    assert (refused.wait(30) != 0, message in refused.stderr.read()) == (True, True)
