"""NVIDIA's container toolkit: where it is, and a launcher that runs its runtime in CDI mode."""

from __future__ import annotations

import json
import shlex
import shutil

from decaf_agent.core import staging
from decaf_agent.core.hostroot import HostRoot
from decaf_model.base.errors import DecafError
from decaf_model.spec.toolkit_paths import CTK, FOLDERS, HOME, LAUNCHER, PROGRAMS, RUNTIME


def find(root: HostRoot, name: str) -> str | None:
    """Return the host path of one of the toolkit's programs, if the host has it."""
    return root.find_file(name, FOLDERS)


def gather(root: HostRoot) -> dict[str, staging.Entry]:
    """Return copies of what the host lacks, from the PATH of an agent that runs in a container."""
    copies: dict[str, staging.Entry] = {}
    absent = []
    for name in PROGRAMS:
        if find(root, name):
            continue
        source = shutil.which(name)
        if source:
            copies[f"{HOME}/bin/{name}"] = staging.Copy.of(source)
        else:
            absent.append(name)
    if absent:
        raise DecafError(
            f"{', '.join(absent)} not found; install NVIDIA's container toolkit,"
            " or use role containerd_nvidia"
        )
    return copies


def install(root: HostRoot, runc: str) -> None:
    """Write the launcher, with a config of its own so that the host's is left alone."""
    staging.converge(root, (), gather(root))
    config = f"""\
[nvidia-container-runtime]
mode = "cdi"
runtimes = {json.dumps([runc] if runc else ["runc", "crun"], ensure_ascii=False)}

[nvidia-ctk]
path = {json.dumps(find(root, CTK))}
"""
    launcher = (
        f'#!/bin/sh\nXDG_CONFIG_HOME={HOME} exec {shlex.quote(find(root, RUNTIME) or "")} "$@"\n'
    )
    entries = {
        f"{HOME}/{RUNTIME}/config.toml": staging.File(config.encode()),
        LAUNCHER: staging.File(launcher.encode(), 0o755),
    }
    staging.converge(root, (), entries)
