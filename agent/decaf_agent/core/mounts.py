"""Mount and unmount, and find the mounts that Decaf has made."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Union

import psutil

from decaf_agent.core.staging import Device, Link
from decaf_model.base import files

# Every mount of Decaf's has this source, which is how the next agent finds them after a crash.
SOURCE = "decaf"
READ_ONLY, NO_SUID, NO_DEV, NO_EXEC = 0x1, 0x2, 0x4, 0x8
REMOUNT, BIND, RECURSIVE, PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
DETACH_AND_NO_FOLLOW = 0x2 | 0x8

_libc = ctypes.CDLL(None, use_errno=True)


class Bind(NamedTuple):
    source: str


FolderEntries = Mapping[str, Union[Bind, Link, Device]]


def call(function: str, path: str, *args: object) -> None:
    if getattr(_libc, function)(*(os.fsencode(x) if isinstance(x, str) else x for x in args)):
        number = ctypes.get_errno()
        raise OSError(number, f"cannot {function}: {os.strerror(number)}", path)


def mount(
    source: str, target: str, kind: str | None, flags: int, options: str | None = None
) -> None:
    call("mount", target, source, target, kind, ctypes.c_ulong(flags), options)


def make_read_only(target: str) -> None:
    """In a user namespace a mount must keep the limits that it came with."""
    kept = os.statvfs(target).f_flag & (NO_SUID | NO_DEV | NO_EXEC)
    mount("none", target, None, REMOUNT | BIND | READ_ONLY | kept)


def unmount(target: str) -> None:
    call("umount2", target, target, DETACH_AND_NO_FOLLOW)


def bind(source: str, target: str) -> None:
    """Show a file or folder at a second place, with all that is mounted below it."""
    mount(source, target, None, BIND | RECURSIVE)


def make_mount_point(path: str, like: str) -> None:
    """Make an empty folder or file, whichever `like` is."""
    if os.path.isdir(like):
        os.mkdir(path)
    else:
        os.mknod(path)


def own_mounts(kind: str | None = None) -> list[str]:
    """Return the points of all Decaf's mounts, or of one file system type, the newest first."""
    points = []
    for partition in reversed(psutil.disk_partitions(all=True)):
        if partition.device == SOURCE and kind in (None, partition.fstype):
            points.append(partition.mountpoint)
    return points


def unmount_own(*points: str) -> None:
    """Whether this agent made them, or one that was killed."""
    for point in own_mounts():
        if point in points:
            unmount(point)


def entries_of(folder: str) -> dict[str, Bind | Link]:
    with os.scandir(folder) as found:
        return {
            x.name: Link(os.readlink(x.path)) if x.is_symlink() else Bind(x.path) for x in found
        }


@contextlib.contextmanager
def scratch(folder: str) -> Iterator[None]:
    """A private tmpfs to prepare things in, so that no program sees them half made."""
    files.make_folder(folder)
    mount(SOURCE, folder, "tmpfs", NO_SUID, "mode=755")
    try:
        mount("none", folder, None, PRIVATE)
        yield
    finally:
        unmount(folder)
        os.rmdir(folder)


def cover_folder(target: str, wanted: FolderEntries, workplace: str) -> None:
    """Cover a folder, once and for good, with a tmpfs that has the wanted entries."""
    with scratch(workplace):
        for name, entry in wanted.items():
            path = os.path.join(workplace, name)
            files.make_folder(os.path.dirname(path))
            if isinstance(entry, Bind):
                make_mount_point(path, like=entry.source)
                bind(entry.source, path)
            else:
                entry.put(path)
        bind(workplace, target)
