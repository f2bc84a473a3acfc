# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Build the archive that hosts get: Decaf, its pinned dependencies and the native build.

`python -m plugins.plugin_utils._payload FOLDER` builds one for each CPU, for an offline controller.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..module_utils._host import MACHINES, Failure
from . import _controller
from ._controller import version
from ._source import HOST_PACKAGES, ROOT

HERE = Path(__file__).resolve().parent
# PyYAML is built for each of these, and Python picks its own. A later one goes without libyaml.
PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
# Each list, with the Pythons and the platforms of its wheels.
REQUIREMENTS = {
    HERE / "payload-requirements.txt": (PYTHONS[:1], ("manylinux2014_{}", "manylinux2010_{}")),
    HERE / "scheduler-requirements.txt": (PYTHONS[:1], ("any",)),
    HERE / "yaml-requirements.txt": (PYTHONS, ("manylinux2014_{}",)),
}
OLDEST_GLIBC = "2.17"
MANIFEST = "payload.json"
BUNDLED = "payloads"  # Where the tarball of `make dist` has them, named for their releases.
PROGRAMS = {
    "node-agent": "decaf_agent.service.cli",
    "nvml-mock-ctl": "decaf_ctl.main",
    "decaf-scheduler": "decaf_schedulers.cli",
}
PROGRAM = """\
import os, sys
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + "/lib")
from {module} import main
main()
"""


class Compiler(NamedTuple):
    command: str
    glibc: str


@functools.cache
def release_name(machine: str) -> str:
    """It follows from the sources alone, so an unchanged host needs no build and no transfer."""
    digest = hashlib.sha256()
    native = [path for path in (ROOT / "native").rglob("*") if "tests" not in path.parts[-2:]]
    for path in sorted([*_package_files(), *native, *REQUIREMENTS, Path(__file__).resolve()]):
        if path.is_file():
            digest.update(f"{path.relative_to(ROOT)}\0".encode() + path.read_bytes())
    return f"{machine}-{digest.hexdigest()[:16]}"


def cached(machine: str, glibc: str) -> Path:
    """A payload for such a host. Of the forks that want the same one, the first builds it."""
    if (bundled := ROOT / BUNDLED / f"{release_name(machine)}.tar.gz").exists():
        return bundled
    compiler = _compiler(machine, glibc)
    with _controller.cache("payloads") as cache:
        archive = cache / f"{release_name(machine)}-glibc{compiler.glibc}.tar.gz"
        if not archive.exists():
            _build(machine, compiler, archive)
    return archive


def prebuilt(place: Path, machine: str, glibc: str) -> tuple[Path, str]:
    """The archive in a file or folder that fits such a host, and its release's name."""
    for archive in sorted(place.glob("*.tar.gz")) if place.is_dir() else [place]:
        manifest = _read_manifest(archive)
        if manifest["machine"] == machine and version(manifest["glibc"]) <= version(glibc):
            return archive, manifest["release"]
    raise Failure(f"{place} has no payload for {machine} with glibc {glibc}; run `make payload`")


def _read_manifest(archive: Path) -> dict[str, Any]:
    try:
        with tarfile.open(archive) as tar:
            # It is first, and a look-up by name would unpack the whole archive.
            member = next((tar.extractfile(x) for x in tar if x.name == MANIFEST), None)
            manifest = json.load(member) if member else {}
        for key in (keys := ("release", "machine", "glibc")):
            # They go into paths and scripts.
            if not re.fullmatch(r"\w[\w.-]*", manifest[key], re.ASCII):
                raise ValueError
        return {key: manifest[key] for key in keys}
    except (tarfile.TarError, EOFError, LookupError, TypeError, ValueError):
        raise Failure(f"{archive} is damaged or no Decaf payload; run `make payload`") from None


def _package_files() -> Iterator[Path]:
    for name, folder in HOST_PACKAGES.items():
        for path in (package := ROOT / folder / name).rglob("*"):
            skipped = {"__pycache__", "_native"} & set(path.relative_to(package).parts)
            if path.is_file() and not skipped:
                yield path


def _compiler(machine: str, glibc: str) -> Compiler:
    if (own := _controller.own_glibc_for(machine, glibc)) and shutil.which("cc"):
        return Compiler("cc", own)
    if importlib.util.find_spec("ziglang"):
        target = f"{machine}-linux-gnu.{OLDEST_GLIBC}"
        return Compiler(
            shlex.join([sys.executable, "-m", "ziglang", "cc", "-target", target]), OLDEST_GLIBC
        )
    raise Failure(
        f"the controller has no C compiler for {machine} with glibc {glibc};"
        f" run `{sys.executable} -m pip install ziglang==0.14.1`, or set nvml_mock_payload"
    )


def _run(doing: str, *command: str) -> None:
    _controller.run(doing, "nvml_mock_payload", *command)


def _download(requirements: Path, machine: str, cache: Path) -> Path:
    digest = hashlib.sha256(requirements.read_bytes()).hexdigest()[:16]
    wheels = cache / f"wheels-{machine}-{digest}"
    if not wheels.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            pythons, platforms = REQUIREMENTS[requirements]
            for python in pythons:
                _run(
                    "download the hosts' Python packages",
                    *(sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "-q"),
                    *("--no-deps", "--require-hashes", "--implementation=cp"),
                    f"--python-version={python}",
                    *(f"--platform={name.format(machine)}" for name in platforms),
                    *(f"--requirement={requirements}", f"--dest={scratch}/wheels"),
                )
            os.rename(f"{scratch}/wheels", wheels)
    return wheels


def _add_dependencies(machine: str, cache: Path, lib: Path) -> None:
    found = [path for each in REQUIREMENTS for path in _download(each, machine, cache).iterdir()]
    for path in sorted(path for path in found if path.suffix == ".whl"):
        with zipfile.ZipFile(path) as wheel:
            # Without the extensions for one Python version, the rest serves every version.
            names = (x for x in wheel.namelist() if ".cpython-" not in x or x.startswith("yaml/"))
            wheel.extractall(lib, names)
    with tarfile.open(next(path for path in found if path.name.startswith("sdnotify-"))) as source:
        for member in source:
            name = member.name.partition("/")[2]
            if name in ("sdnotify/__init__.py", "LICENSE.txt") and (
                file := source.extractfile(member)
            ):
                (lib / "sdnotify").mkdir(exist_ok=True)
                (lib / "sdnotify" / Path(name).name).write_bytes(file.read())


def _build(machine: str, compiler: Compiler, archive: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="decaf-") as scratch:
        top = Path(scratch)
        for path in _package_files():
            copy = top.joinpath("lib", *path.relative_to(ROOT).parts[1:])
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        _add_dependencies(machine, archive.parent, top / "lib")
        native = top / "lib/decaf_model/_native"
        settings = {"OUT": native, "CC": compiler.command, "PYTHON": shlex.quote(sys.executable)}
        words = [
            f"{name}={value}"
            for name, value in {**settings, "CFLAGS": "-O2", "LDFLAGS": "-s"}.items()
        ]
        _run("build the library", "make", "-C", str(ROOT / "native"), *words)
        for part in ("include", "objects"):
            shutil.rmtree(native / part)
        (top / "bin").mkdir()
        for name, module in PROGRAMS.items():
            (top / "bin" / name).write_text(PROGRAM.format(module=module))
        manifest = {"release": release_name(machine), "machine": machine, "glibc": compiler.glibc}
        (top / MANIFEST).write_text(json.dumps({"version": 1, **manifest}))
        partial = archive.with_suffix(".partial")
        with tarfile.open(partial, "w:gz", compresslevel=6) as tar:
            for name in (MANIFEST, "bin", "lib"):
                tar.add(top / name, name)
        partial.rename(archive)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for machine in MACHINES:
            print(
                shutil.copyfile(cached(machine, OLDEST_GLIBC), folder / f"decaf-{machine}.tar.gz")
            )
    except Failure as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
