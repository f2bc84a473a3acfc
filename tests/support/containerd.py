"""Real containerd on a host in a folder. It is never started: it only reads its config."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import tomllib

from decaf_lab.image import CACHE, ensure_image
from decaf_model.spec.toolkit_paths import PROGRAMS
from support.tools import download, need, run

MODULE = "github.com/containerd/containerd/v2/cmd/containerd@v2.4.2"


def debian_s():
    """Return containerd 1.7, from the lab's image."""
    download()
    return ensure_image()[0] / "usr/bin/containerd"


def newest():
    """Return the build that scenario `containers` uses, or the one in $DECAF_CONTAINERD."""
    download()
    folder = Path(os.environ.get("DECAF_CONTAINERD") or CACHE / "go-tools-1")
    if not (folder / "containerd").exists():
        flags = "-trimpath", "-ldflags=-s", "-tags=no_btrfs,no_devmapper,no_zfs"
        environment = {**os.environ, "GOBIN": str(folder), "CGO_ENABLED": "0"}
        run(need("go"), "install", *flags, MODULE, env=environment, cwd="/")
    return folder / "containerd"


class Host:
    """The agent's root, with containerd and stand-ins for the toolkit, which nothing runs."""

    def __init__(self, agent, containerd):
        self.agent = agent
        self.root = agent.root
        self.put("/usr/bin/containerd", "")
        shutil.copy(containerd, self.root / "usr/bin/containerd")
        (self.root / "usr/bin/containerd").chmod(0o755)
        linked = subprocess.run(["ldd", containerd], capture_output=True, text=True, check=False)
        for word in linked.stdout.split():
            if word.startswith("/"):
                self.put(word, "")
                shutil.copy(word, self.root / word[1:])
        for name in PROGRAMS:
            self.put(f"/usr/bin/{name}", "")
        self.flags = (
            "--container-runtime=containerd",
            "--container-runtime-restart=none",
            f"--host-fs={self.root}",
        )

    def put(self, path, text):
        (self.root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path[1:]).write_text(text)

    def dump(self):
        """Return containerd's view of its config. In 2.0, only `migrate` shows that of a version 2 file."""
        is_2_0 = re.search(r" v?2\.0\.", run("chroot", self.root, "containerd", "--version").stdout)
        verb = "migrate" if is_2_0 else "dump"
        return tomllib.loads(run("chroot", self.root, "containerd", "config", verb).stdout)

    @property
    def runtimes(self):
        """Return the table with `default_runtime_name` and `runtimes`."""
        plugins = self.dump()["plugins"]
        cri = plugins.get("io.containerd.cri.v1.runtime") or plugins["io.containerd.grpc.v1.cri"]
        return cri["containerd"]

    @property
    def default_options(self):
        table = self.runtimes
        return table["runtimes"][table["default_runtime_name"]]["options"]

    @property
    def low_level_runtimes(self):
        path = self.root / "usr/local/lib/decaf-toolkit/nvidia-container-runtime/config.toml"
        return tomllib.loads(path.read_text())["nvidia-container-runtime"]["runtimes"]
