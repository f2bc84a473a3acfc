"""Storms, profile changes and crash loops, under a real agent."""

import signal
import socket

import pytest

from support.tools import eventually


def count(agent, xid):
    return agent.kernel_log.read_text().count(f": {xid}, ")


def test_a_storm_delays_no_other_line(agent):
    agent.start().node.do("xid --gpu 0 13 --count 1000000")
    eventually(lambda: count(agent, 13))
    agent.node.do("fault add --gpu all fallen-off-bus")
    eventually(lambda: count(agent, 79) == 2)
    assert count(agent, 13) < 1_000_000
    assert eventually(lambda before=count(agent, 13): count(agent, 13) > before)  # noqa: B008


@pytest.mark.parametrize(
    ("storm", "cure"),
    [
        ("xid 13", "reset"),
        ("xid 13", "reset --gpu 0"),
        ("xid 13", "gpu-reset --gpu 0"),
        ("xid 13", "nvidia-smi"),
        ("fault add sm-exception", "fault remove --gpu 0"),
    ],
)
def test_a_cure_ends_a_storm(agent, storm, cure):
    agent.start().node.free_for_a_reset().do(f"{storm} --gpu 0 --count 1000000")
    eventually(lambda: count(agent, 13))
    assert (
        agent.smi("-r", "-i", "0").returncode == 0 if cure == "nvidia-smi" else agent.node.do(cure)
    )
    agent.node.do("fault add --gpu 1 fallen-off-bus")
    eventually(lambda: count(agent, 79))
    written = count(agent, 13)
    agent.node.do("xid --gpu 0 31 --count 5000")
    eventually(lambda: count(agent, 31) == 5000)
    assert count(agent, 13) == written < 1_000_000


def test_a_flood_of_single_xids_costs_another_gpu_no_line(agent):
    agent.start().stop(signal.SIGKILL)
    agent.node.do("fault add --gpu 1 fallen-off-bus")
    batch = agent.root / "batch"
    batch.write_text("- {command: xid, gpu: 0, code: 13}\n" * 900)
    for _ in range(3):
        agent.node.do("apply", batch)
    agent.start()
    eventually(lambda: count(agent, 13) > 1000)
    assert (count(agent, 79), "lacks some" in agent.log.read_text()) == (1, True)


@pytest.mark.parametrize("how", ["running", "stopped", "crashed"])
def test_fewer_gpus_and_back(agent, how):
    def set_gpus(count):
        if how != "running":
            agent.stop(signal.SIGKILL if how == "crashed" else signal.SIGTERM)
        agent.write(f"extends: h100\nsystem: {{num_devices: {count}}}")
        if how != "running":
            agent.start()
        eventually(lambda: agent.smi("-L").stdout.count("\n") == count)

    agent.write("extends: h100")
    node = agent.start().node
    node.do("fault add --gpu 5 row-remap-failure")
    node.do("temp --gpu 6 80")
    set_gpus(2)
    assert "no longer in the profile" in eventually(lambda: agent.status["ended"])[0]
    assert "no longer in the profile" in agent.log.read_text()
    set_gpus(8)
    assert node.do("status")["overrides"] == {"version": 1}
    assert (node.query("remapped_rows.failure", 5), node.query("temperature.gpu", 6)) == (
        "No",
        "29",
    )
    assert node.do("history")["faults"][0]["ended_by"] == "profile"


def test_a_fault_of_an_adapter_ends_with_infiniband(agent):
    agent.start("--ib-mode=sysfs").node.do("fault add --gpu 0 ib-port-down")
    agent.stop(signal.SIGKILL)
    assert agent.start().node.do("history")["faults"][0]["ended_by"] == "profile"
    assert "its --ib-mode is off" in agent.log.read_text()


def test_a_crash_at_any_point_of_the_first_start_heals_nothing(agent):
    agent.spawn()
    while not agent.node.state.exists():
        assert agent.process.poll() is None
    agent.stop(signal.SIGKILL)
    agent.node.do("fault add --gpu 0 overheat --for 1h")
    agent.node.do("fault add --gpu 1 hang --after 2h")
    for turn in range(6):
        agent.spawn()
        eventually(lambda: turn % 2 or agent.log.read_text())  # noqa: B023
        agent.stop(signal.SIGKILL)
    timers = agent.start().node.do("status")["timers"]
    assert [round((timer["starts_in"] or timer["ends_in"]) / 3600) for timer in timers] == [1, 2]
    assert agent.node.query("temperature.gpu") == "91"


def test_idle_connections_keep_no_probe_out(agent):
    """They would be dropped after 5 s, so those that are still open show that it did not wait."""
    address = "127.0.0.1", agent.start().port
    idle = [socket.create_connection(address) for _ in range(200)]
    try:
        assert agent.probe("/healthz")[0] == 200
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert idle[-1].recv(99).startswith(b"HTTP/1.0 200")
    finally:
        for connection in idle:
            connection.close()
