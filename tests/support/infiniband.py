"""Agents on one machine, joined into a fabric over its loopback."""

import os
import re
import socket

from decaf_model.base import document, native
from support.agent import Agent
from support.tools import need, run

SECRET = "a-secret-of-this-test-alone"
# The tools find their adapter in sysfs, which only a namespace can stand in for.
VIEW = 'mount --bind "$0/sys/class" /sys/class && exec "$@"'


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


class Fabric:
    def __init__(self, folder, count, gpus=2):
        self.peers = folder / "peers.yaml"
        self.ports = free_ports(count)
        self.agents = []
        self.nodes = [
            {"name": f"n{n}", "address": "127.0.0.1", "port": port}
            for n, port in enumerate(self.ports)
        ]
        self.peers.write_text(document.dump({"nodes": self.nodes}))
        for node in self.nodes:
            host_folder = folder / node["name"]
            host_folder.mkdir()
            (host_folder / "secret").write_text(f"{SECRET}\n")
            self.agents.append(Agent(host_folder))
            self.agents[-1].write(f"extends: h100\nsystem: {{num_devices: {gpus}}}")

    def start(self, number, **options):
        agent = self.agents[number]
        flags = ["--ib-mode=full", "--ib-fabric", f"--ib-peers={self.peers}"]
        return agent.start(
            *flags,
            f"--ib-secret-file={agent.root.parent}/secret",
            NODE_NAME=f"n{number}",
            **options,
        )

    def tool(self, number, program, *words):
        """Run an InfiniBand tool as on host `number`, and return its output."""
        top = self.agents[number].root / "var/lib/nvml-mock/ib"
        variables = [
            f"LD_PRELOAD={native.path(native.UMAD)}",
            f"DECAF_IB_SOCKET={top}/run/mad.sock",
        ]
        command = ["env", *variables, need(program), *words]
        return run(
            "unshare",
            "-rm",
            "sh",
            "-c",
            VIEW,
            top,
            *command,
            env={"PATH": os.environ["PATH"]},
            check=False,
        ).stdout

    def seen_from(self, number):
        """List the hosts whose leaf switches ibnetdiscover finds from host `number`."""
        return sorted(
            re.findall(r'^Switch.*"(\w+) leaf"', self.tool(number, "ibnetdiscover"), re.M)
        )

    def close(self):
        for agent in self.agents:
            agent.close()
