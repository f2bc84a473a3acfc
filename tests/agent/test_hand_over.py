"""An agent that takes a node over from another, with other settings, and one that must not."""

import signal

from support.runbook import Operator
from support.tools import eventually


def test_the_fabric_s_init_delay_does_not_come_again(agent):
    node = agent.start().node
    node.do("fault add fabric-manager-down")
    assert agent.stop(signal.SIGUSR1) == 0
    agent.start("--fabricmanager-init-delay=1h")
    node.do("fault remove fabric-manager-down")
    assert node.query("fabric.state") == "Completed"


def test_infiniband_s_module_follows_the_flag_and_a_staged_driver_stays_staged(agent, tmp_path):
    staged = f"--staged-driver={tmp_path}/staged"
    shell = Operator(agent.start(staged))
    agent.write("590.48.01", tmp_path / "staged")
    eventually(lambda: agent.smi().returncode == 18)
    for mode, is_loaded in (("sysfs", True), ("off", False)):
        assert agent.stop(signal.SIGUSR1) == 0
        agent.start(staged, f"--ib-mode={mode}")
        assert ("nvidia_peermem" in shell.modules, agent.smi().returncode) == (is_loaded, 18)


def test_a_restart_does_not_write_over_a_fault_that_it_does_not_know(agent):
    text = "faults: [{gpu: 0, name: from-a-later-release}]"
    agent.write(text, agent.start().node.overrides)
    assert agent.stop() == 1
    agent.spawn()
    assert "from-a-later-release" in eventually(lambda: agent.status.get("errors"))["state"]
    assert agent.node.overrides.read_text() == text
