"""Stock commands on a host in a folder, whose agent serves the PCI bus in a mount namespace."""

import contextlib
import os
import subprocess

from support.tools import BIN, require

SECOND_GPU = "0000:64:00.0"


class Operator:
    def __init__(self, agent, prefix=()):
        self.agent = agent
        self.prefix = list(prefix)
        self.sysfs = agent.root / "var/lib/nvml-mock/sys"
        commands = f"{agent.root}/var/lib/nvml-mock/bin:{agent.driver}/usr/bin:{BIN}"
        self.environment = {
            "MOCK_NVML_CONFIG": agent.node.config,
            "PATH": f"{commands}:/usr/bin:/bin",
        }

    def begin(self, line):
        """Start a shell line, and return its process."""
        return subprocess.Popen(
            [*self.prefix, "sh", "-c", line],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __call__(self, line):
        """Run a shell line, and return its exit code and all its output."""
        process = self.begin(line)
        output, _ = process.communicate(timeout=120)
        return process.returncode, output.strip()

    @property
    def modules(self):
        _, listing = self("lsmod")
        return {line.split()[0] for line in listing.splitlines() if line.startswith("nvidia")}

    def pci(self, action):
        """Return the shell line that takes the second GPU away, or puts it back."""
        bus = self.sysfs / "bus/pci"
        return {
            "remove": f"echo 1 >{bus}/devices/{SECOND_GPU}/remove",
            "rescan": f"echo 1 >{bus}/devices/0000:53:00.0/rescan",
            "unbind": f"echo {SECOND_GPU} >{bus}/drivers/nvidia/unbind",
            "bind": f"echo {SECOND_GPU} >{bus}/drivers/nvidia/bind",
        }[action]


@contextlib.contextmanager
def with_a_bus(agent):
    """Yield an Operator in a mount namespace that outlasts each agent, with a killed one's mounts."""
    require(os.geteuid() == 0 and os.path.exists("/dev/fuse"), "needs root and FUSE")
    holder = "unshare", "--mount", "sh", "-c", "echo; exec cat"
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace:
        assert namespace.stdout.readline()
        for folder in ("proc", "sys/bus/pci/devices", "sys/bus/pci/drivers"):
            (agent.root / folder).mkdir(parents=True)
        yield Operator(agent, ["nsenter", "--mount", f"--target={namespace.pid}"])
