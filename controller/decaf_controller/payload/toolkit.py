"""Build NVIDIA's container toolkit for a host, and check a copy that the user supplies."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from decaf_controller.payload import cache
from decaf_controller.payload.platforms import (
    ELF_HEADER_BYTES,
    Platform,
    machine_of,
    native_platform_for,
)
from decaf_model.base.errors import DecafError
from decaf_model.spec.toolkit_paths import PROGRAMS

MODULE = "github.com/NVIDIA/nvidia-container-toolkit"
VERSION = "v1.20.2"
# The programs load NVML only if they need it, so its symbols must stay unresolved until then.
LINKING = (
    "-s -w -extldflags=-Wl,--export-dynamic,-z,lazy,--unresolved-symbols=ignore-in-object-files"
)
SUPPLY = (
    f"set containerd_nvidia_toolkit to a folder on the controller that has {', '.join(PROGRAMS)}"
)


def validate_program(path: Path, machine: str) -> None:
    """Fail unless the file is a Linux program for this CPU."""
    if not path.is_file():
        raise DecafError(f"{path} is missing; {SUPPLY}")
    with path.open("rb") as file:
        header = file.read(ELF_HEADER_BYTES)
    if machine_of(header) != machine:
        raise DecafError(f"{path} is no Linux program for {machine}; {SUPPLY}")


def built_for(host: Platform, *, may_build: bool) -> Path:
    """Return the cache's folder of the programs, building them if it has none."""
    if not may_build or not shutil.which("go") or not shutil.which("cc"):
        fix = "install Go and a C compiler on the controller" if may_build else "allow a build"
        raise DecafError(
            f"this host lacks the container toolkit; install it there, {fix}, or {SUPPLY}"
        )
    native = native_platform_for(host)
    if not native:
        raise DecafError(f"cannot build here for {host.machine} with glibc {host.glibc}; {SUPPLY}")
    with cache.locked_folder("toolkit") as cache_folder:
        folder = cache_folder / f"{VERSION}-{native.machine}-glibc{native.glibc}"
        if not folder.exists():
            _build(folder)
    return folder


def _build(folder: Path) -> None:
    packages = [f"{MODULE}/cmd/{name}@{VERSION}" for name in PROGRAMS]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        cache.run_tool(
            ["go", "install", "-trimpath", f"-ldflags={LINKING}", *packages],
            purpose="build NVIDIA's container toolkit",
            alternative="containerd_nvidia_toolkit",
            variables={"GOBIN": f"{scratch}/bin", "CGO_ENABLED": "1"},
        )
        Path(scratch, "bin").rename(folder)
