"""kill -9 in the middle of a runbook: of the agent, a command, a daemon or a GPU's process."""

import os
import signal
import time
from collections import Counter

from support.runbook import SECOND_GPU, with_a_bus
from support.stress import size, timed
from support.tools import eventually

MODULES = ("nvidia_uvm", "nvidia_modeset", "nvidia_peermem")
DAEMONS = {"nvidia-persistenced": "nvidia-persistenced", "nvidia-fabricmanager": "nv-fabricmanager"}
STATE_AFTER = {"remove": "removed", "unbind": "unbound", "rescan": None, "bind": None}


class Runbook:
    def __init__(self, sh, rng):
        self.sh = sh
        self.agent = sh.agent
        self.rng = rng
        self.agent.start("--expose=pci", prefix=sh.prefix)
        assert sh("nvidia-smi -pm 0")[0] == 0
        self.state = self.consistent_state()

    @property
    def driver(self):
        return self.agent.node.do("status")["driver"]

    def consistent_state(self):
        """Check that every surface agrees. Return the modules, and how GPU 1 is detached."""
        modules = self.sh.modules  # This waits for a pass, and so for any request before it.
        driver = self.driver
        detached = driver["detached"].get("1")
        assert set(driver["modules"]) == modules == set(os.listdir(self.sh.sysfs / "module"))
        device = self.sh.sysfs / "bus/pci/devices" / SECOND_GPU
        assert (device.exists(), (device / "driver").exists()) == (
            detached != "removed",
            not detached,
        )
        assert self.sh("nvidia-smi -L")[1].count("H100") == 2 - bool(detached)
        proc_folder = self.agent.driver / "proc/driver/nvidia/gpus" / SECOND_GPU
        assert proc_folder.exists() != bool(detached)
        last_step = {}  # By module, or "pci".
        for step in self.agent.node.do("history --since 1m")["steps"]:
            if "refused" not in step:
                target = step.get("target", step["step"][:3])
                last_step[target] = step["step"]
        for module in last_step.keys() & MODULES:
            assert (module in modules) == (last_step[module] == "module-load")
        if "pci" in last_step:
            assert STATE_AFTER[last_step["pci"].removeprefix("pci-")] == detached
        return modules, detached

    def next_step(self):
        """Choose a step. Return its command line, and the state that it leads to."""
        modules, detached = self.state
        if self.rng.random() < 0.5:
            module = self.rng.choice(MODULES)
            line = f"exec {'rmmod' if module in modules else 'modprobe'} {module}"
            return line, (modules ^ {module}, detached)
        undo = {"removed": "rescan", "unbound": "bind"}
        action = undo.get(detached) or self.rng.choice(["remove", "unbind"])
        return self.sh.pci(action), (modules, STATE_AFTER[action])

    def whole_step(self):
        line, self.state = self.next_step()
        assert self.sh(line) == (0, "")

    def cut_a_step(self, victim):
        """Kill the victim during a step, and return whether the kill came in time.

        A step that is acknowledged has landed, and any other has landed whole or not at all.
        """
        took = timed(self.whole_step)
        line, wanted = self.next_step()
        command = self.sh.begin(line)
        time.sleep(self.rng.uniform(0, took))
        if victim == "agent":
            assert self.agent.stop(signal.SIGKILL) == -signal.SIGKILL, self.agent.log.read_text()
        else:
            command.kill()
        command.communicate(timeout=60)  # It must not hang.
        if victim == "agent":
            self.agent.start("--expose=pci", prefix=self.sh.prefix)
        before = self.state
        self.state = self.consistent_state()
        assert self.state == wanted or (command.returncode and self.state == before)
        return victim == "agent" or command.returncode == -signal.SIGKILL

    def kill_a_daemon(self):
        unit = self.rng.choice(list(DAEMONS))
        assert self.sh(f"{DAEMONS[unit]} >/dev/null 2>&1")[0] == 0
        os.kill(self.driver["services"][unit], signal.SIGKILL)
        eventually(lambda: not self.driver["services"])
        assert self.agent.node.query("persistence_mode") == "Disabled"
        return True

    def kill_a_job(self):
        def listed():
            return self.sh("nvidia-smi --query-compute-apps=pid --format=csv,noheader")[1]

        line = "exec nvml-mock-ctl process run --gpu 0 --memory 900 -- sleep infinity"
        with self.sh.begin(line) as job:
            try:
                eventually(lambda: listed() == str(job.pid))
            finally:
                job.kill()
        eventually(lambda: not listed() and self.agent.node.query("memory.used") == "0")
        self.state = self.consistent_state()
        return True


def test_no_kill_leaves_a_step_half_taken_or_a_command_hanging(agent, rng, figure):
    kills = Counter()
    with with_a_bus(agent) as sh:
        runbook = Runbook(sh, rng)
        killers = {
            "agent": lambda: runbook.cut_a_step("agent"),
            "command": lambda: runbook.cut_a_step("command"),
            "daemon": runbook.kill_a_daemon,
            "job": runbook.kill_a_job,
        }
        while kills.total() < size(12, 1000):
            for victim in rng.sample(list(killers), counts=[2, 2, 1, 1], k=6):
                kills[victim] += killers[victim]()
        assert agent.stop() == 0
        assert sh(f"grep -c {agent.root} /proc/mounts")[1] == "0"
    figure(
        f"kills in a runbook: {kills['agent']} of the agent, {kills['command']} of a command,"
        f" {kills['daemon']} of a daemon and {kills['job']} of a GPU's process"
    )
