"""A GPU reset is in the journal when it returns. One that fails is a refused step."""

import pytest

from support.runbook import Operator
from support.tools import eventually


@pytest.fixture
def sh(agent):
    sh = Operator(agent.start())
    assert sh("nvidia-smi -pm 0")[0] == 0
    return sh


def resets(agent):
    steps = agent.node.do("history")["steps"]
    return [(step["gpu"], step.get("refused")) for step in steps if step["step"] == "gpu-reset"]


def test_each_failure_of_nvidia_smi_is_one_refused_step(agent, sh):
    uuid, address = agent.node.query("uuid,pci.bus_id", gpu=1).split(", ")
    cases = (
        ("fault add --gpu 1 fallen-off-bus", "-i 1", (1, "Unknown Error")),
        ("fault add --gpu 1 fallen-off-bus", f"-i {address}", (1, "Unknown Error")),
        ("fault add --gpu 1 fallen-off-bus", "", (1, "Unknown Error")),
        ("fail --gpu 1 --mode lost", "-i 0,1", (1, "GPU is lost")),
        ("fault add --gpu 1 missing-gpu", f"-i {uuid}", (1, "Not Found")),
        ("fault add --gpu 1 adapter-init-failed", "-i 1", (1, "Not Found")),
        ("fault add --gpu all driver-not-loaded", "", ("all", "Driver Not Loaded")),
        ("fault add --gpu all version-mismatch", "-i 1", (1, "Driver/library version mismatch")),
    )
    expected = []
    for fault, ids, step in cases:
        agent.node.do(fault)
        assert sh(f"nvidia-smi -r {ids}")[0], fault
        expected.append(step)
        assert resets(agent) == expected, fault
        agent.node.do("reset")


def test_a_reset_that_hangs_is_journalled_before_its_caller_is_killed(agent, sh):
    uuid = agent.node.query("uuid", gpu=1)
    agent.node.do("fault add --gpu 1 hang")
    with sh.begin(f"exec nvidia-smi -r -i {uuid}") as reset:
        try:
            assert eventually(lambda: resets(agent)) == [(1, "Timeout")]
        finally:
            reset.kill()


def test_a_wrong_line_is_no_step_and_a_holder_s_refusal_is_one(agent, sh):
    assert sh("nvidia-smi -r 1")[0] == 255
    assert sh("nvidia-smi -r -i 0")[0] == 0
    agent.node.do("process add --gpu 1 --pid 7")
    assert sh("nvidia-smi -r -i 1")[0] == 255
    assert resets(agent) == [(0, None), (1, "held by pid 7")]


def test_the_ctl_journals_its_failure_and_resets_no_gpu(node):
    node.do("fault add --gpu 0 reset-required")
    node.do("fault add --gpu 1 fallen-off-bus")
    assert node.attempt("gpu-reset --gpu 0,1 --dry-run").code
    assert node.do("history")["steps"] == []
    assert node.attempt("gpu-reset --gpu 0,1").code
    (step,) = node.do("history")["steps"]
    assert (step["step"], step["gpu"]) == ("gpu-reset", 1)
    assert "fallen off the bus" in step["refused"]
    assert node.do("status")["gpus"][0]["faults"] == ["reset-required"]


def test_a_reset_returns_once_the_agent_shows_it(agent, sh):
    for _ in range(5):
        agent.node.do("fault add --gpu 0 reset-required")
        assert "decaf_fault_active{" in agent.get("/metrics")[1]
        assert agent.smi("-r", "-i", "0").returncode == 0
        assert "decaf_fault_active{" not in agent.get("/metrics")[1]
