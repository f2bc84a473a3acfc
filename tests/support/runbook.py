"""Stock commands on a host in a folder, whose agent serves the PCI bus in a mount namespace."""

import contextlib
import os
import subprocess

from support.tools import BIN, require

SECOND_GPU = "0000:64:00.0"


class Operator:
    def __init__(self, agent, prefix=()):
        self.agent, self.prefix = agent, list(prefix)
        self.sysfs = agent.root / "var/lib/nvml-mock/sys"
        commands = f"{agent.root}/var/lib/nvml-mock/bin:{agent.driver}/usr/bin:{BIN}"
        self.environment = {
            "MOCK_NVML_CONFIG": agent.node.config,
            "PATH": f"{commands}:/usr/bin:/bin",
        }

    def begin(self, line):
        return subprocess.Popen(
            [*self.prefix, "sh", "-c", line],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __call__(self, line):
        """Its exit code and all its output."""
        output = (process := self.begin(line)).communicate(timeout=120)[0]
        return process.returncode, output.strip()

    @property
    def modules(self):
        return {line.split()[0] for line in self("lsmod")[1].splitlines() if line[:6] == "nvidia"}

    def pci(self, action):
        """The line that takes the second GPU away, or puts it back."""
        bus = self.sysfs / "bus/pci"
        return {
            "remove": f"echo 1 >{bus}/devices/{SECOND_GPU}/remove",
            "rescan": f"echo 1 >{bus}/devices/0000:53:00.0/rescan",
            "unbind": f"echo {SECOND_GPU} >{bus}/drivers/nvidia/unbind",
            "bind": f"echo {SECOND_GPU} >{bus}/drivers/nvidia/bind",
        }[action]


@contextlib.contextmanager
def with_a_bus(agent):
    """The namespace outlasts each agent, and so do the mounts of one that is killed."""
    require(os.geteuid() == 0 and os.path.exists("/dev/fuse"), "needs root and FUSE")
    holder = "unshare", "--mount", "sh", "-c", "echo; exec cat"
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace:
        assert namespace.stdout.readline()
        for folder in ("proc", "sys/bus/pci/devices", "sys/bus/pci/drivers"):
            (agent.root / folder).mkdir(parents=True)
        yield Operator(agent, ["nsenter", "--mount", f"--target={namespace.pid}"])
