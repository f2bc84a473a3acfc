"""Download the pinned Python packages that hosts get, and unpack them into a payload."""

from __future__ import annotations

import hashlib
import os
import struct
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from decaf_controller.payload import cache
from decaf_controller.payload.sources import HERE

OLDEST_PYTHON = "3.9"
# PyYAML is built for each of these, and Python picks its own. A later one goes without libyaml.
PYTHONS = (OLDEST_PYTHON, "3.10", "3.11", "3.12", "3.13", "3.14")
SDNOTIFY_FILES = ("sdnotify/__init__.py", "LICENSE.txt")


class Requirements(NamedTuple):
    """A list for pip, with the Pythons and the platform tags of its wheels."""

    path: Path
    pythons: tuple[str, ...]
    tags: tuple[str, ...]


REQUIREMENTS = (
    Requirements(
        HERE / "payload-requirements.txt",
        (OLDEST_PYTHON,),
        ("manylinux2014_{machine}", "manylinux2010_{machine}"),
    ),
    Requirements(HERE / "scheduler-requirements.txt", (OLDEST_PYTHON,), ("any",)),
    Requirements(HERE / "yaml-requirements.txt", PYTHONS, ("manylinux2014_{machine}",)),
)


def install(machine: str, cache_folder: Path, lib: Path) -> None:
    """Unpack every requirement into `lib`, downloading those that the cache lacks."""
    for requirements in REQUIREMENTS:
        for package in sorted(_download(requirements, machine, cache_folder).iterdir()):
            if package.suffix == ".whl":
                _unpack_wheel(package, lib)
            else:
                _unpack_sdnotify(package, lib)


def _download(requirements: Requirements, machine: str, cache_folder: Path) -> Path:
    digest = hashlib.sha256(requirements.path.read_bytes()).hexdigest()[:16]
    wheels = cache_folder / f"wheels-{machine}-{digest}"
    if wheels.exists():
        return wheels
    with tempfile.TemporaryDirectory(dir=cache_folder) as scratch:
        command = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "-q"]
        command += ["--no-deps", "--require-hashes", "--implementation=cp"]
        command += [f"--platform={tag.format(machine=machine)}" for tag in requirements.tags]
        command += [f"--requirement={requirements.path}", f"--dest={scratch}/wheels"]
        for python in requirements.pythons:
            cache.run_tool(
                [*command, f"--python-version={python}"],
                purpose="download the hosts' Python packages",
                alternative="nvml_mock_payload",
            )
        os.rename(f"{scratch}/wheels", wheels)
    return wheels


def _unpack_wheel(path: Path, lib: Path) -> None:
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if ".cpython-" not in name:
                wheel.extract(name, lib)
            elif name.startswith("yaml/"):  # The other packages do without their extensions.
                (lib / "yaml").mkdir(exist_ok=True)
                (lib / name).write_bytes(_stripped(wheel.read(name)))


def _stripped(library: bytes) -> bytes:
    """Cut a 64-bit ELF library down to what the loader maps. Debug data is most of PyYAML's."""
    table_offset, entry_size, entries = struct.unpack_from("<32xQ14xHH", library)
    end = table_offset + entries * entry_size
    for index in range(entries):
        offset, size = struct.unpack_from("<8xQ16xQ", library, table_offset + index * entry_size)
        end = max(end, offset + size)
    stripped = bytearray(library[:end])
    struct.pack_into("<Q", stripped, 40, 0)  # e_shoff: there are no section headers.
    struct.pack_into("<HH", stripped, 60, 0, 0)  # e_shnum and e_shstrndx
    return bytes(stripped)


def _unpack_sdnotify(path: Path, lib: Path) -> None:
    """Take the module and its licence from the one package that has no wheel."""
    (lib / "sdnotify").mkdir()
    with tarfile.open(path) as source:
        for member in source:
            name = member.name.partition("/")[2]
            file = source.extractfile(member) if name in SDNOTIFY_FILES else None
            if file:
                (lib / "sdnotify" / Path(name).name).write_bytes(file.read())
