"""Converge part of the host's files on a wanted set: write what differs and remove the rest."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Union

from decaf_agent.core.hostroot import HostRoot
from decaf_model.base import files

FEATURES_FOLDER = "/etc/kubernetes/node-feature-discovery/features.d"
COMMANDS_FOLDER = "/usr/local/bin"
# Folders that others rely on. The rest go when they are left empty.
SYSTEM_FOLDERS = (
    "/",
    "/dev",
    "/etc",
    "/run",
    "/var",
    "/var/lib",
    "/var/run",
    FEATURES_FOLDER,
    COMMANDS_FOLDER,
)


class File(NamedTuple):
    data: bytes
    mode: int = 0o644

    def is_at(self, path: str, found: os.stat_result) -> bool:
        if (found.st_mode, found.st_size) != (stat.S_IFREG | self.mode, len(self.data)):
            return False
        with open(path, "rb") as file:
            return file.read() == self.data

    def put(self, path: str) -> None:
        files.write(path, self.data, self.mode)


class Copy(NamedTuple):
    """A program or library, which is not held in memory between passes."""

    source: str
    stamp: tuple[int, int]
    trailer: bytes  # It is added to the end.

    @classmethod
    def of(cls, source: str, trailer: bytes = b"") -> Copy:
        found = os.stat(source)
        return cls(source, (found.st_size, found.st_mtime_ns), trailer)

    def _file(self) -> File:
        with open(self.source, "rb") as file:
            return File(file.read() + self.trailer, 0o755)

    def is_at(self, path: str, found: os.stat_result) -> bool:
        return self._file().is_at(path, found)

    def put(self, path: str) -> None:
        self._file().put(path)


class Link(NamedTuple):
    target: str

    def is_at(self, path: str, found: os.stat_result) -> bool:
        return stat.S_ISLNK(found.st_mode) and os.readlink(path) == self.target

    def put(self, path: str) -> None:
        with files.renaming_to(path) as partial:
            os.symlink(self.target, partial)


class Folder(NamedTuple):
    """One that stays though it is empty."""

    mode: int = 0o755

    def is_at(self, path: str, found: os.stat_result) -> bool:
        return stat.S_ISDIR(found.st_mode)

    def put(self, path: str) -> None:
        files.remove(path)
        os.mkdir(path, self.mode)


class Device(NamedTuple):
    major: int
    minor: int
    mode: int = 0o666

    def is_at(self, path: str, found: os.stat_result) -> bool:
        number = os.makedev(self.major, self.minor)
        return (found.st_mode, found.st_rdev) == (stat.S_IFCHR | self.mode, number)

    def put(self, path: str) -> None:
        with files.renaming_to(path) as partial:
            try:
                os.mknod(partial, stat.S_IFCHR, os.makedev(self.major, self.minor))
            except PermissionError:
                raise NoDevicesError from None
            os.chmod(partial, self.mode)


class Socket(NamedTuple):
    """Only the file: nothing listens."""

    mode: int = 0o777

    def is_at(self, path: str, found: os.stat_result) -> bool:
        return stat.S_ISSOCK(found.st_mode)

    def put(self, path: str) -> None:
        with files.renaming_to(path) as partial:
            os.mknod(partial, stat.S_IFSOCK | self.mode)


class NoDevicesError(Exception):
    """This process may not make device files."""


Entry = Union[File, Copy, Link, Folder, Device, Socket]
Entries = Mapping[str, Entry]


def attributes(folder: str, **values: object) -> dict[str, Entry]:
    """Files as sysfs has them: read-only, with one value each."""
    return {
        f"{folder}/{name}": File(f"{value}\n".encode(), 0o444) for name, value in values.items()
    }


def converge(root: HostRoot, owned: Sequence[str], wanted: Entries) -> None:
    """`owned` are host paths, with wildcards in their last part, under which nothing else stays.

    Entries are written in order, and the stale ones go last, so that no link ever dangles.
    """
    folder_at = functools.cache(root.path)
    kept = set()
    for host_path, entry in wanted.items():
        folder, name = os.path.split(host_path)
        kept.add(path := os.path.join(folder_at(folder), name))
        try:
            if entry.is_at(path, os.lstat(path)):
                continue
        except FileNotFoundError:
            files.make_folder(os.path.dirname(path))
        entry.put(path)
    system = {folder_at(folder) for folder in SYSTEM_FOLDERS}
    for pattern in owned:
        folder, name = os.path.split(pattern)
        folder = folder_at(folder)
        matches = glob.glob(os.path.join(glob.escape(folder), name))
        for path in (path for match in matches for path in _bottom_up(match) if path not in kept):
            if _is_folder(path):
                _remove_if_empty(path)
            else:
                os.unlink(path)
        while matches and folder not in system and _remove_if_empty(folder):
            folder = os.path.dirname(folder)


def _is_folder(path: str) -> bool:
    """It follows no link, as some lead to files that this very process serves."""
    return stat.S_ISDIR(os.lstat(path).st_mode)


def _bottom_up(path: str) -> Iterator[str]:
    if _is_folder(path):
        for name in os.listdir(path):
            yield from _bottom_up(os.path.join(path, name))
    yield path


def _remove_if_empty(folder: str) -> bool:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
        return True
    return False
