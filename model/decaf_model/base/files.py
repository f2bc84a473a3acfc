"""Whole-file reads and writes."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

MAX_BYTES = 4 << 20


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def read_bytes(path: str) -> bytes:
    """Read up to one byte more than MAX_BYTES, so that the parser can refuse a larger file."""
    with open(path, "rb") as file:
        return file.read(MAX_BYTES + 1)


def read_optional(path: str) -> bytes | None:
    try:
        return read_bytes(path)
    except FileNotFoundError:
        return None


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def make_folder(path: str) -> None:
    """Create missing folders readable by everyone, whatever the umask."""
    if path and not os.path.isdir(path):
        make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
            os.chmod(path, 0o755)


@contextlib.contextmanager
def renaming_to(path: str) -> Iterator[str]:
    """Yield a free name to create, then rename that to `path`. Callers keep other writers out."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.partial")
    remove(partial)
    try:
        yield partial
        os.rename(partial, path)
    except BaseException as error:
        remove(partial)
        if isinstance(error, OSError) and error.filename in (None, partial):
            error.filename = path
        raise


@contextlib.contextmanager
def replacing(path: str, mode: int = 0o644) -> Iterator[int]:
    """Yield a descriptor to fill, whose file then takes the place of `path`."""
    with renaming_to(path) as partial:
        descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        try:
            os.fchmod(descriptor, mode)
            yield descriptor
        finally:
            os.close(descriptor)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data = data[written:]
        offset += written


def write(path: str, data: bytes, mode: int = 0o644) -> None:
    with replacing(path, mode) as descriptor:
        write_at(descriptor, data, 0)


def is_untrusted_link(path: str) -> bool:
    """Return whether another user may have made this link, to steer a write of root's."""
    status = os.lstat(path)
    trusted = (0, os.geteuid())
    if stat.S_ISLNK(status.st_mode):
        return status.st_uid not in trusted
    folder = os.stat(os.path.dirname(path) or ".")
    is_shared = folder.st_uid not in trusted or bool(folder.st_mode & stat.S_IWOTH)
    return status.st_nlink > 1 and is_shared and stat.S_ISREG(status.st_mode)


def refuse_untrusted_link(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if is_untrusted_link(path):
            raise OSError(errno.ELOOP, "another user may have planted this link; remove it", path)
