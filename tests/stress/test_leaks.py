"""The agent's memory and descriptors over many passes."""

import re
import signal

import psutil

from decaf_ctl.api import GpuNode
from support.runbook import Operator
from support.stress import size
from support.tools import eventually

FAULTS = ("overheat", "fallen-off-bus", "pcie-degraded", "nvlink-down", "ib-port-down")

RUNBOOK = (
    "modprobe nvidia_drm; rmmod nvidia_drm",
    "lsmod; modinfo nvidia; rmmod nvidia",
    "nvidia-smi -i 1 -pm 0; nvidia-smi -r -i 1",
    "nvidia-smi -i 1 -pm 0; nvidia-smi drain -p 0000:64:00.0 -m 1; nvidia-smi drain -p 0000:64:00.0 -r;"
    " nvidia-smi drain -d",
    "nvidia-persistenced >/dev/null 2>&1; kill -9 $(cat $ROOT/run/nvidia-persistenced/*.pid)",
    "nvml-mock-ctl process run --gpu 0 --memory 9 -- true",
)


def test_memory_descriptors_and_threads_stay_flat(agent, rng, figure):
    agent.start("--ib-mode=full")
    node = GpuNode(agent.node.config)
    process = psutil.Process(agent.process.pid)
    sh = Operator(agent)
    sh.environment["ROOT"] = agent.root

    def passes():
        return int(re.search(r"(?m)^decaf_reconciles_total (\d+)", agent.get("/metrics")[1])[1])

    def wait_for_a_pass(before):
        """Return the count of passes, once it is above `before`."""
        eventually(lambda: passes() > before)
        return passes()

    def work(count):
        """Keep the agent busy for `count` passes. Return its megabytes and open descriptors.

        It gets faults, steps of a runbook, resyncs, new profiles, bad edits and lost state files.
        """
        now = passes()
        last = now + count
        while now < last:
            roll = rng.random()
            if roll < 0.1:
                sh(rng.choice(RUNBOOK))
                agent.process.send_signal(signal.SIGHUP)  # A fault may have refused the step.
            elif roll < 0.8:
                name = rng.choice(FAULTS)
                gpu = rng.randrange(2)
                assert node.remove_fault(name, gpu) or node.add_fault(name, gpu)
            elif roll < 0.9:
                agent.process.send_signal(signal.SIGHUP)
            elif roll < 0.99:
                version = f"580.{now}" if roll < 0.96 else f"bad-{now}"
                agent.write(f"extends: h100\nsystem: {{num_devices: 2, driver_version: {version}}}")
            else:
                agent.node.state.unlink(missing_ok=True)
            now = wait_for_a_pass(now)
        eventually(lambda: not process.net_connections("tcp")[1:])
        return process.memory_info().rss / 1e6, process.num_fds()

    for line in RUNBOOK:  # Each imports its handler.
        sh(line)
    warm_mb, warm_fds = work(size(100, 1500))
    count = size(200, 10_000)
    end_mb, end_fds = work(count)
    steps = {step["step"] for step in agent.node.do("history")["steps"]}
    assert {"module-unload", "gpu-reset", "pci-remove", "service-start"} <= steps
    assert end_mb < warm_mb + 2
    # The main thread, and those of the probes, InfiniBand and the driver's socket.
    eventually(lambda: process.num_fds() <= warm_fds and process.num_threads() <= 4)
    figure(
        f"agent: {warm_mb:.1f} MB and {warm_fds} descriptors once warm,"
        f" {end_mb:.1f} MB and {end_fds} after {count:,} more passes"
    )
