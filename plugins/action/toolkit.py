# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Give a host NVIDIA's container toolkit: its own, one from a folder, or one built here."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from ..module_utils._host import ROOT_OPTION, STATE_OPTION, Failure, Host
from ..plugin_utils import _controller
from ..plugin_utils._action import Result
from ..plugin_utils._agent import environment_of
from ..plugin_utils._supply import Supplier

# isort: split
from decaf_agent.simulators.containerd.toolkit import FOLDERS, HOME, LAUNCHER, PROGRAMS, RUNTIME

MODULE = "github.com/NVIDIA/nvidia-container-toolkit"
VERSION = "v1.20.2"
# The programs load NVML only if they need it, so its symbols must stay unresolved until then.
LINKING = (
    "-s -w -extldflags=-Wl,--export-dynamic,-z,lazy,--unresolved-symbols=ignore-in-object-files"
)
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}
SUPPLY = (
    f"set containerd_nvidia_toolkit to a folder on the controller that has {', '.join(PROGRAMS)}"
)
TASKS = "/run/containerd/io.containerd.runtime.v2.task/*/*/options.json"


class ActionModule(Supplier):
    argument_spec = {
        "src": {"type": "str"},
        "build": {"type": "bool", "default": True},
        "flags": {"type": "dict", "default": {}},
        **ROOT_OPTION,
        **STATE_OPTION,
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        place = {"root": args["root"], "folder": HOME}
        if args["state"] == "absent":
            names = [
                *(f"bin/{x}" for x in PROGRAMS),
                LAUNCHER.removeprefix(f"{HOME}/"),
                f"{RUNTIME}/config.toml",
            ]
            return self.ask(task_vars, remove=names, needed_by=TASKS, **place)
        own = {"container-runtime": "containerd", "host-fs": Host(args["root"]).root}
        settings = environment_of({**own, **args["flags"]})
        paths = [f"{folder}/{name}" for folder in FOLDERS for name in PROGRAMS]
        host = self.ask(task_vars, look_for=paths, **place)
        if host.get("failed"):
            return host
        # What an earlier run placed counts as the host's, unless a folder now says otherwise.
        usable = [x for x in host["found"] if not (args["src"] and x.startswith(HOME))]
        missing = [name for name in PROGRAMS if name not in (Path(x).name for x in usable)]
        sources = {}
        if missing:
            folder = (
                Path(self.find(args["src"]))
                if args["src"]
                else _built(host, may_build=args["build"])
            )
            sources = {f"bin/{name}": _checked(folder / name, host["machine"]) for name in missing}
        done = self.deliver(task_vars, host["has"], sources, executable=True, **place)
        return {**done, "settings": settings}


def _checked(path: Path, machine: str) -> Path:
    if not path.is_file():
        raise Failure(f"{path} is missing; {SUPPLY}")
    with path.open("rb") as file:
        head = file.read(20)
    if head[:4] != b"\x7fELF" or head[18:19] != bytes([ELF_MACHINES.get(machine, 0)]):
        raise Failure(f"{path} is no Linux program for {machine}; {SUPPLY}")
    return path


def _built(host: Result, *, may_build: bool) -> Path:
    if not may_build or not shutil.which("go") or not shutil.which("cc"):
        unbuilt = "install Go and a C compiler on the controller" if may_build else "allow a build"
        raise Failure(
            f"this host lacks the container toolkit; install it there, {unbuilt}, or {SUPPLY}"
        )
    if not (glibc := _controller.own_glibc_for(host["machine"], host["glibc"])):
        raise Failure(
            f"cannot build here for {host['machine']} with glibc {host['glibc']}; {SUPPLY}"
        )
    with _controller.cache("toolkit") as cache:
        folder = cache / f"{VERSION}-{host['machine']}-glibc{glibc}"
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _controller.run(
                    "build NVIDIA's container toolkit",
                    "containerd_nvidia_toolkit",
                    *("go", "install", "-trimpath", f"-ldflags={LINKING}"),
                    *(f"{MODULE}/cmd/{name}@{VERSION}" for name in PROGRAMS),
                    GOBIN=f"{scratch}/bin",
                    CGO_ENABLED="1",
                )
                Path(scratch, "bin").rename(folder)
    return folder
