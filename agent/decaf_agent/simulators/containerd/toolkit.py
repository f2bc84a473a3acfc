"""NVIDIA's container toolkit: where it is, and a launcher that runs its runtime in CDI mode."""

from __future__ import annotations

import json
import os
import shlex
import shutil

from decaf_agent.core import staging
from decaf_agent.core.hostroot import HostRoot
from decaf_model.base.errors import DecafError
from decaf_model.spec.toolkit_paths import CTK, FOLDERS, HOME, LAUNCHER, PROGRAMS, RUNTIME


def find(root: HostRoot, name: str) -> str | None:
    paths = (f"{folder}/{name}" for folder in FOLDERS)
    return next((path for path in paths if os.path.isfile(root.path(path))), None)


def gather(root: HostRoot) -> dict[str, staging.Entry]:
    """What the host lacks, from the agent's own PATH, as where the agent runs in a container."""
    missing = {name: shutil.which(name) for name in PROGRAMS if not find(root, name)}
    if absent := [name for name, source in missing.items() if not source]:
        raise DecafError(
            f"{', '.join(absent)} not found; install NVIDIA's container toolkit,"
            " or use role containerd_nvidia"
        )
    return {f"{HOME}/bin/{name}": staging.Copy.of(path) for name, path in missing.items() if path}


def install(root: HostRoot, runc: str) -> None:
    """The launcher has a config of its own, so the host's is left alone."""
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
