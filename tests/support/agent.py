"""A real node-agent on a temporary host root."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys

import yaml

from decaf_model.store import Store
from support.node import Node
from support.tools import BIN, eventually, run


class Agent:
    def __init__(self, folder):
        self.root = folder / "root"
        self.profile = folder / "profile.yaml"
        self.kernel_log = folder / "kmsg"
        self.log = folder / "agent.log"
        self.driver = self.root / "var/lib/nvml-mock/driver"
        self.node = Node(self.driver / "config")
        self.process = None
        self.kernel_log.touch()
        self.write("extends: h100\nsystem: {num_devices: 2}\n")

    def write(self, text, path=None):
        """Replace the profile, or the file at `path`, in one step."""
        path = path or self.profile
        path.with_suffix(".new").write_text(text)
        path.with_suffix(".new").rename(path)

    def spawn(self, *flags, prefix=(), program=(BIN / "node-agent",), **variables):
        """Start the agent's process, without waiting for it."""
        environment = {
            "PATH": os.environ["PATH"],
            "NODE_NAME": "node-a",
            "MOKKA_AGENT_CONFIG": self.profile,
            "MOKKA_AGENT_HOST_ROOT": self.root,
            "MOKKA_AGENT_HEALTH_ADDR": "127.0.0.1:0",
            "MOKKA_FEATURE_GATES": "IMEXDownload=false",
            "MOKKA_IMEX_PROVIDED_DIR": self.root / "opt/mokka/imex",
            "MOCK_NVML_KMSG": self.kernel_log,
            **variables,
        }
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, *program, "start", *map(str, flags)],
                env={name: str(value) for name, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        return self

    def start(self, *flags, **options):
        """Start the agent, and wait until it is ready."""
        self.spawn(*flags, **options)
        eventually(lambda: self.process.poll() is not None or self.status.get("ready"))
        assert self.process.poll() is None, self.log.read_text()
        return self

    def refusal(self, *flags, **options):
        """Start an agent that must refuse to run, and return its one line of error."""
        assert self.spawn(*flags, **options).process.wait(30) == 1
        (line,) = self.log.read_text().splitlines()
        assert line.startswith("node-agent: ")
        return line

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def freeze(self):
        """Stop the agent with SIGSTOP, at a time when it does not hold the writers' lock."""
        with Store.in_folder(str(self.node.folder), print).locked(30):
            self.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def close(self):
        if self.process and self.process.poll() is None:
            self.stop(signal.SIGKILL)

    @property
    def status(self):
        try:
            status = json.loads((self.root / "run/nvml-mock/status.json").read_text())
        except FileNotFoundError:
            return {}
        return status if status["pid"] == self.process.pid else {}

    @property
    def cdi(self):
        return yaml.safe_load((self.root / "var/run/cdi/nvidia.yaml").read_text())

    @property
    def cdi_paths(self):
        """Return the paths of each CDI device's nodes, by the device's name."""
        paths = {}
        for device in self.cdi["devices"]:
            paths[device["name"]] = [
                node["path"] for node in device["containerEdits"]["deviceNodes"]
            ]
        return paths

    @property
    def port(self):
        return int(eventually(lambda: re.search(r"listen on port (\d+)", self.log.read_text()))[1])

    def get(self, path):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def probe(self, path):
        status, body = self.get(path)
        return status, json.loads(body)

    def smi(self, *words):
        """Run the staged nvidia-smi, with no environment."""
        return run(self.driver / "usr/bin/nvidia-smi", *words, env={}, check=False)

    def client(self, code):
        return client(self.driver, code)

    def files(self):
        """List the files and links under the host root."""
        paths = []
        # os.walk skips a folder that the agent removes meanwhile.
        for top, folders, names in os.walk(self.root):
            for name in folders + names:
                path = f"{top}/{name}"
                if os.path.islink(path) or not os.path.isdir(path):
                    paths.append(os.path.relpath(path, self.root))
        return sorted(paths)


def client(driver, code):
    """Start an NVML client that waits for a line of input, and then runs `code`."""
    program = (
        f"import ctypes; ctypes.CDLL({str(driver / 'usr/lib64/libnvidia-ml.so.1')!r})\n"
        "from pynvml import *\nnvmlInit(); gpu = nvmlDeviceGetHandleByIndex(0)\n"
        "events = nvmlEventSetCreate(); nvmlDeviceRegisterEvents(gpu, 8, events)\n"
        f"print(flush=True); input()\n{code}"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    client = subprocess.Popen([sys.executable, "-c", program], env={}, **pipes)
    assert client.stdout.readline() == "\n"
    return client
