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

    def is_at(self, path: str, status: os.stat_result) -> bool:
        if (status.st_mode, status.st_size) != (stat.S_IFREG | self.mode, len(self.data)):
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
        status = os.stat(source)
        return cls(source, (status.st_size, status.st_mtime_ns), trailer)

    def _file(self) -> File:
        with open(self.source, "rb") as file:
            return File(file.read() + self.trailer, 0o755)

    def is_at(self, path: str, status: os.stat_result) -> bool:
        return self._file().is_at(path, status)

    def put(self, path: str) -> None:
        self._file().put(path)


class Link(NamedTuple):
    target: str

    def is_at(self, path: str, status: os.stat_result) -> bool:
        return stat.S_ISLNK(status.st_mode) and os.readlink(path) == self.target

    def put(self, path: str) -> None:
        _remove_if_empty(path)  # The agent before may have had a folder here.
        with files.renaming_to(path) as partial:
            os.symlink(self.target, partial)


class Folder(NamedTuple):
    """One that stays though it is empty."""

    mode: int = 0o755

    def is_at(self, path: str, status: os.stat_result) -> bool:
        return stat.S_ISDIR(status.st_mode)

    def put(self, path: str) -> None:
        files.remove(path)
        os.mkdir(path, self.mode)


class Device(NamedTuple):
    major: int
    minor: int
    mode: int = 0o666

    def is_at(self, path: str, status: os.stat_result) -> bool:
        number = os.makedev(self.major, self.minor)
        return (status.st_mode, status.st_rdev) == (stat.S_IFCHR | self.mode, number)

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

    def is_at(self, path: str, status: os.stat_result) -> bool:
        return stat.S_ISSOCK(status.st_mode)

    def put(self, path: str) -> None:
        with files.renaming_to(path) as partial:
            os.mknod(partial, stat.S_IFSOCK | self.mode)


class NoDevicesError(Exception):
    """This process may not make device files."""


Entry = Union[File, Copy, Link, Folder, Device, Socket]
Entries = Mapping[str, Entry]


def attributes(folder: str, **values: object) -> dict[str, Entry]:
    """Return files as sysfs has them: read-only, with one value each."""
    return {
        f"{folder}/{name}": File(f"{value}\n".encode(), 0o444) for name, value in values.items()
    }


def changed(entries: Entries, since: Entries) -> Entries:
    """Return the entries that differ from earlier ones, which have the same paths."""
    return {path: entry for path, entry in entries.items() if entry != since[path]}


def converge(root: HostRoot, owned: Sequence[str], entries: Entries) -> None:
    """Write the entries that differ, and remove all else under `owned`.

    `owned` are host paths, with wildcards in their last part. Entries are written in order, and
    the stale ones go last, so that no link ever dangles.
    """
    resolve = functools.cache(root.path)
    kept = set()
    for host_path, entry in entries.items():
        folder, name = os.path.split(host_path)
        path = os.path.join(resolve(folder), name)
        kept.add(path)
        _put_if_different(entry, path)
    system_folders = {resolve(folder) for folder in SYSTEM_FOLDERS}
    for pattern in owned:
        folder, name = os.path.split(pattern)
        folder = resolve(folder)
        matches = glob.glob(os.path.join(glob.escape(folder), name))
        for match in matches:
            _remove_stale(match, kept)
        while matches and folder not in system_folders and _remove_if_empty(folder):
            folder = os.path.dirname(folder)


def _put_if_different(entry: Entry, path: str) -> None:
    try:
        if entry.is_at(path, os.lstat(path)):
            return
    except FileNotFoundError:
        files.make_folder(os.path.dirname(path))
    entry.put(path)


def _remove_stale(top: str, kept: set[str]) -> None:
    """Remove a path and all below it, except for what is kept."""
    for path in _bottom_up(top):
        if path in kept:
            continue
        if _is_folder(path):
            _remove_if_empty(path)
        else:
            os.unlink(path)


def _is_folder(path: str) -> bool:
    """Return whether it is a folder, following no link, as the agent serves some targets."""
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
