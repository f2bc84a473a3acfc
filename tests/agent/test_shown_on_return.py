"""When a change returns, every surface shows it. Nothing here waits before it looks."""

import os
import shutil
import signal
import socket

import pytest

from decaf_ctl import surfaces
from decaf_ctl.api import GpuNode
from support.runbook import SECOND_GPU, Operator
from support.tools import BIN, eventually, require, run

WIDTH = f"sys/bus/pci/devices/{SECOND_GPU}/current_link_width"
BREAK = '[{"command": "fault", "name": "pcie-degraded", "gpu": 1}]'


def width(agent):
    return int((agent.driver.parent / WIDTH).read_text())


def temperature(agent):
    return agent.node.query("temperature.gpu")


@pytest.fixture
def systemd():
    """The variable that tells an agent that it will be started again."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0decaf-shown-{os.getpid()}")
        listener.setblocking(False)
        yield {"NOTIFY_SOCKET": f"@decaf-shown-{os.getpid()}"}


def test_the_ctl_the_modules_entry_and_the_api(agent):
    node = agent.start("--ib-mode=sysfs").node
    api = GpuNode(node.config)
    port = agent.driver.parent / "ib/sys/class/infiniband/mlx5_1/ports/1/state"
    for count in range(1, 4):
        node.do("xid --gpu 1 13")
        assert agent.kernel_log.read_text().count("): 13,") >= count
        api.add_fault("pcie-degraded", 1)
        assert width(agent) == 8
        api.restart()
        assert width(agent) == 16
        node.do("fault add --gpu 1 ib-port-down")
        assert "DOWN" in port.read_text()
        node.do("fault add --gpu 1 reset-required")
        assert "reset-required" in agent.get("/metrics")[1]
        node.do("gpu-reset --gpu 1")
        assert "reset-required" not in agent.get("/metrics")[1]
        node.do("fault add driver-not-loaded")
        assert not (agent.driver / "proc/driver/nvidia/version").exists()
        node.do("reset")
    module = BIN / "nvml-mock-ctl", "--json", "apply-for-module"
    run(*module, input=BREAK, env=node.environment)
    assert width(agent) == 8


def test_it_needs_no_driver_socket(agent):
    agent.start("--disable=driver-socket").node.do("fault add --gpu 1 pcie-degraded")
    assert width(agent) == 8


def test_a_frozen_agent_makes_a_change_fail_whole(agent, monkeypatch):
    before = temperature(agent.start())
    agent.freeze()
    monkeypatch.setattr(surfaces, "AGENT_SECONDS", 0.2)
    outcome = agent.node.attempt("temp --gpu 0 80")
    assert (outcome.code, "nothing was changed" in outcome.err) == (1, True)
    assert temperature(agent) == before


def test_a_change_that_the_agent_cannot_show_fails_and_says_that_it_stands(agent):
    agent.start()
    shutil.rmtree(agent.driver / "proc")
    (agent.driver / "proc").touch()
    agent.process.send_signal(signal.SIGHUP)
    eventually(lambda: agent.status["errors"])
    outcome = agent.node.attempt("temp --gpu 0 80")
    assert (outcome.code, temperature(agent)) == (1, "80")
    assert "the change is made" in outcome.err
    assert "procfs" in outcome.err


def test_a_change_waits_for_the_agent_that_systemd_starts_after_a_crash(agent, systemd):
    agent.start(**systemd).stop(signal.SIGKILL)
    change = Operator(agent).begin("nvml-mock-ctl fault add --gpu 1 pcie-degraded")
    agent.spawn(**systemd)
    assert (change.communicate()[0][:8], width(agent)) == ("changed:", 8)


def test_a_crashed_agent_that_does_not_come_back_is_named(agent, systemd, monkeypatch):
    agent.start().stop(signal.SIGKILL)
    (warning,) = agent.node.do("temp --gpu 0 80")["warnings"]
    assert "node-agent has crashed" in warning
    agent.start(**systemd).stop(signal.SIGKILL)
    monkeypatch.setattr(surfaces, "AGENT_SECONDS", 0.2)
    assert "nothing was changed" in agent.node.attempt("temp --gpu 0 70").err
    assert temperature(agent) == "80"


def test_an_xid_that_cannot_be_logged_is_reported_to_its_sender(agent):
    agent.start().kernel_log.unlink()
    (warning,) = agent.node.do("xid --gpu 0 13")["warnings"]
    assert "Xids are not announced" in warning


def test_the_paths_of_exec_follow_each_change():
    require(os.geteuid() == 0, "needs a mount namespace")
    script = f"""
    width() {{ cat /{WIDTH}; }}
    width; nvml-mock-ctl fault add --gpu 1 pcie-degraded >&2; width
    nvml-mock-ctl fault add --gpu 1 ib-port-down >&2; cat /sys/class/infiniband/mlx5_1/ports/1/state
    nvml-mock-ctl fault add driver-not-loaded >&2; ls /proc/driver | grep -c '^nvidia$'
    nvml-mock-ctl reset >&2; width; ls /proc/driver/nvidia/gpus | wc -l; ls /dev/nvidia1
    """
    words = ["exec", "--profile", "h100", "--gpus", "2", "--ib-mode", "sysfs", "--", "sh", "-c"]
    done = run(BIN / "nvml-mock-ctl", *words, script)
    assert done.stdout.splitlines() == ["16", "8", "1: DOWN", "0", "16", "2", "/dev/nvidia1"]
