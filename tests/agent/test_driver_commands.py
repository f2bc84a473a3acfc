"""The driver's life cycle through its commands, on a host in a folder. Scenario runbook has more.

The expected words are kmod's and the driver's.
"""

import os
import signal
import socket

import pytest

from support.runbook import Operator
from support.tools import eventually

ALL_MODULES = "nvidia_uvm nvidia_modeset nvidia"


@pytest.fixture
def sh(agent):
    agent.start("--staged-driver", agent.profile.with_name("staged"))
    yield Operator(agent)
    if agent.process.poll() is None:
        agent.stop()  # Which ends the daemons.


def reload(sh):
    assert sh(f"nvidia-smi -pm 0 >/dev/null; rmmod {ALL_MODULES} && modprobe nvidia-uvm") == (0, "")


def pid_of(agent, unit):
    return agent.node.do("status")["driver"]["services"].get(unit)


def test_unloading_is_refused_as_kmod_refuses_it(agent, sh):
    assert sh("lsmod")[1].splitlines()[1:] == [
        "nvidia_uvm           2138112  0",
        "nvidia_modeset       1744896  0",
        "nvidia              14393344  4 nvidia_uvm,nvidia_modeset",
    ]
    used = "rmmod: ERROR: Module nvidia is in use"
    assert sh("rmmod nvidia") == (1, f"{used} by: nvidia_uvm nvidia_modeset")
    assert sh("modprobe -r nvidia_uvm nvidia-modeset") == (0, "")
    assert sh("rmmod nvidia") == (1, used)
    sh("nvidia-smi -pm 0")
    with agent.client("") as client:
        assert sh("modprobe -r nvidia") == (1, "modprobe: FATAL: Module nvidia is in use.")
        client.kill()
    assert sh("modprobe -rn nvidia && lsmod | grep -c nvidia") == (0, "1")
    assert sh("modprobe -r nvidia") == sh("modprobe -r nvidia") == (0, "")
    assert sh("rmmod nvidia") == (1, "rmmod: ERROR: Module nvidia is not currently loaded")
    assert not [
        path
        for path in agent.files()
        if "sys/module" in path or "proc/driver/nvidia/version" in path
    ]
    assert sh("modinfo -F license nvidia-peermem") == (0, "Dual BSD/GPL")
    assert "not recognized" in sh("modprobe --bogus nvidia")[1]
    assert sh("nvidia-smi -L | wc -l; lsmod | grep -c nvidia") == (0, "2\n1")
    assert "NVRM: loading NVIDIA UNIX Open Kernel Module" in agent.kernel_log.read_text()
    steps = [
        (step["step"], step["target"], step["command"], "refused" in step)
        for step in agent.node.do("history")["steps"]
    ]
    assert steps[-3:] == [
        ("module-unload", "nvidia", "modprobe", True),
        ("module-unload", "nvidia", "modprobe", False),
        ("module-load", "nvidia", "nvidia-smi", False),
    ]


def test_what_outlasts_a_reload(agent, sh):
    sh("nvidia-smi -i 0 -pl 300; nvidia-smi -i 0 -c 3; nvidia-smi -i 1 -e 0")
    for name in ("single-bit-ecc", "double-bit-ecc", "overheat"):
        agent.node.do(f"fault add --gpu 0 {name}")
    reload(sh)
    assert (
        agent.node.query("power.limit,compute_mode,persistence_mode") == "700.00, Default, Disabled"
    )
    counts = ",".join(f"ecc.errors.corrected.{scope}.total" for scope in ("volatile", "aggregate"))
    assert agent.node.query(counts) == "0, 1000"
    assert agent.node.query("ecc.mode.current,ecc.mode.pending", 1) == "Enabled, Disabled"
    assert agent.node.do("status")["gpus"][0]["faults"] == ["double-bit-ecc", "overheat"]


@pytest.mark.parametrize("step", ["reload", "reboot"])
def test_a_staged_upgrade_refuses_new_clients_until_the_driver_is_loaded_again(agent, sh, step):
    sh("nvidia-smi -pm 0")
    old, staged = agent.node.query("driver_version"), agent.profile.with_name("staged")
    with agent.client("print(nvmlSystemGetDriverVersion())") as client:
        agent.write("590.48.01\n", staged)
        eventually(lambda: sh("modinfo -F version nvidia") == (0, "590.48.01"))
        assert client.communicate("\n")[0] == f"{old}\n"
    mismatch = (
        "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 590.48"
    )
    code, text = sh("echo $$; exec nvidia-smi")
    pid, _, text = text.partition("\n")
    assert (code, text) == (18, mismatch)
    assert agent.kernel_log.read_text().startswith(
        f"NVRM: API mismatch: the client 'nvidia-smi' (pid {pid})\n"
        f"NVRM: has the version 590.48.01, but this kernel module has\nNVRM: the version {old}."
    )
    assert (agent.root / "var/lib/nvml-mock/sys/module/nvidia/version").read_text() == f"{old}\n"
    assert f"version 590.48.01 don't match with driver version {old}." in sh("nv-fabricmanager")[1]
    if step == "reload":
        reload(sh)
    else:
        agent.stop()
        agent.start("--staged-driver", staged)
    assert agent.node.query("driver_version") == "590.48.01"
    agent.write("five\n", staged)
    assert "staged" in eventually(lambda: agent.status["refused"].get("profile"))


def test_the_daemons_set_the_mode_and_the_fabric_and_outlive_a_crash(agent, sh):
    fields = "persistence_mode,fabric.state"
    assert sh("nvidia-smi -pm 0 && nvidia-persistenced && nv-fabricmanager")[0] == 0
    assert "running already" in sh("nvidia-persistenced")[1]
    agent.stop(signal.SIGKILL)
    assert sh("modprobe nvidia") == (
        1,
        "modprobe: ERROR: Decaf's node-agent does not answer; start it",
    )
    agent.start()
    assert agent.node.query(fields) == "Enabled, Completed"
    os.kill(pid_of(agent, "nvidia-persistenced"), signal.SIGKILL)
    os.kill(pid_of(agent, "nvidia-fabricmanager"), signal.SIGTERM)
    eventually(lambda: not agent.node.do("status")["driver"]["services"])
    assert agent.node.query(fields) == "Disabled, Completed"
    assert sh("nvidia-smi -r -i 0")[0] == 0
    assert [agent.node.query("fabric.state", n) for n in (0, 1)] == ["In Progress", "Completed"]
    sh("nv-fabricmanager")
    assert agent.node.query("fabric.state") == "Completed"


def test_a_firmware_timeout_names_the_client_that_waited(agent, sh):
    agent.node.do("fault add --gpu 0 gsp-timeout")
    pid = sh("echo $$; exec nvidia-smi -i 0 --query-gpu=temperature.gpu --format=csv")[1].split()[0]
    eventually(lambda: f"119, pid={pid}, name=nvidia-smi, Timeout" in agent.kernel_log.read_text())


def test_the_prefix_is_a_setting(agent):
    agent.start("--kernel-log-prefix").node.do("xid --gpu 0 13")
    eventually(lambda: "\nkernel: NVRM: Xid (PCI:0000:53:00): 13, " in agent.kernel_log.read_text())


def test_with_no_fuse_mount_a_write_to_sysfs_fails(agent, sh):
    device = agent.root / "var/lib/nvml-mock/sys/bus/pci/devices/0000:53:00.0"
    for name in ("remove", "reset", "rescan", "driver/unbind"):
        assert sh(f"echo 1 >{device}/{name}")[0]


def test_a_bad_request_is_refused_and_the_agent_goes_on(agent, sh, monkeypatch):
    monkeypatch.chdir(agent.node.folder)
    for sent in (b"", b"\0", b"\xff\0", b"nvml\0", b"nvml\0reset\0x\0", b"process\0all\0[1]\0"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.connect("driver.sock")
            connection.send(sent)
            assert connection.recv(999).startswith(b"enode-agent: not a request")
    assert sh("lsmod")[0] == 0
