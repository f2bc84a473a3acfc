"""Show Decaf's entries at the kernel's own paths, beside the host's real ones.

A folder is covered with a tmpfs that mirrors it: links are copied, and the rest is bound. Overlayfs
would be simpler, but over sysfs some kernels refuse it and others drop the writes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import stat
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


Wanted = Mapping[str, Union[Bind, Link, Device]]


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


def own_mounts() -> list[str]:
    """The newest first."""
    mounted = psutil.disk_partitions(all=True)
    return [part.mountpoint for part in reversed(mounted) if part.device == SOURCE]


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


def cover_folder(target: str, wanted: Wanted, workplace: str) -> None:
    with scratch(workplace):
        refresh_folder(workplace, wanted)
        mount(workplace, target, None, BIND | RECURSIVE)


def refresh_folder(folder: str, wanted: Wanted) -> None:
    missing = dict(wanted)
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if name in wanted and _is_at(wanted[name], path):
            del missing[name]
            continue
        with contextlib.suppress(OSError):  # Not a mount.
            unmount(path)
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    for name, entry in missing.items():
        path = os.path.join(folder, name)
        files.make_folder(os.path.dirname(path))
        if not isinstance(entry, Bind):
            entry.put(path)
            continue
        (os.mkdir if os.path.isdir(entry.source) else os.mknod)(path)
        mount(entry.source, path, None, BIND | RECURSIVE)


def _is_at(entry: Bind | Link | Device, path: str) -> bool:
    found = os.lstat(path)
    if isinstance(entry, Bind):
        return os.path.samestat(found, os.stat(entry.source))
    return entry.is_at(path, found)


def cover_file(target: str, data: bytes, workplace: str) -> None:
    with scratch(workplace):
        files.write(f"{workplace}/file", data)
        mount(f"{workplace}/file", target, None, BIND)


def refresh_file(path: str, data: bytes) -> None:
    """In place, as a bind holds on to the file itself."""
    with open(path, "r+b") as file:
        if file.read() != data:
            file.seek(0)
            file.write(data)
            file.truncate()
