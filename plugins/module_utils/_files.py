# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Change small text files as one step that can be shown, previewed and reverted."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from ._host import read_text

SECRET_MODE = 0o600


class Content(NamedTuple):
    """What a file holds. Without text, there is no file."""

    text: str | None
    mode: int = 0o644


class FileChanges:
    def __init__(self, *, check_mode: bool) -> None:
        self.check_mode = check_mode
        self.made_folders: list[str] = []
        self.diff: list[dict[str, str]] = []
        self._originals: dict[str, Content] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._originals

    def put(self, path: str, text: str | None, mode: int = 0o644) -> None:
        """Give a file this text and mode, or remove it if the text is None."""
        if not self.check_mode:
            remove(partial_of(path))  # Of a run that was cut short.
        old_text = read_text(path)
        old_mode = mode if old_text is None else mode_of(path)
        if (old_text, old_mode) == (text, mode):
            return
        self.show(path, old_text, text)
        self._originals.setdefault(path, Content(old_text, old_mode))
        if not self.check_mode:
            self._write(path, Content(text, mode))

    def put_secret(self, path: str, text: str | None) -> None:
        """Put a file that only its owner may read, and keep its text out of the diff."""
        first_new = len(self.diff)
        self.put(path, text, SECRET_MODE)
        for difference in self.diff[first_new:]:
            for side in ("before", "after"):
                if difference[side]:
                    difference[side] = f"(the secret {side})\n"

    def show(self, title: str, before: str | None, after: str | None) -> None:
        """Add a change to the diff."""
        sides = {"before": before or "", "after": after or ""}
        self.diff.append({"before_header": title, "after_header": title, **sides})

    def make_folder(self, path: str) -> None:
        if os.path.isdir(path) or self.check_mode:
            return
        self.make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
            os.chmod(path, 0o755)
            self.made_folders.append(path)

    def undo(self) -> None:
        for path, content in self._originals.items():
            self._write(path, content)
        remove_empty(self.made_folders)

    def _write(self, path: str, content: Content) -> None:
        if content.text is None:
            remove(path)
            return
        data = content.text.encode(errors="surrogateescape")
        if os.path.islink(path) or not os.path.isfile(path):
            self.make_folder(os.path.dirname(path))
            write(path, data, content.mode)
        elif os.stat(path).st_nlink == 1:
            write(path, data, content.mode, keep_owner=True)
        else:  # A new file would part from its hard links.
            os.chmod(path, content.mode)
            with open(path, "wb") as file:
                file.write(data)


def mode_of(path: str) -> int:
    return stat.S_IMODE(os.stat(path).st_mode)


def partial_of(path: str) -> str:
    """Return where a file is written before it takes its name."""
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.partial")


def remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)


def parents_of(path: str) -> list[str]:
    """Return the folders above an absolute path, the nearest first."""
    parent = os.path.dirname(path)
    return [] if parent == path else [parent, *parents_of(parent)]


def missing_folders(paths: Iterable[str]) -> list[str]:
    """Return the folders that writing these files would make."""
    folders = set()
    for path in paths:
        folders.update(parents_of(path))
    return sorted(folder for folder in folders if not os.path.isdir(folder))


def write(path: str, data: bytes, mode: int, *, keep_owner: bool = False) -> None:
    """Replace a file at once. With `keep_owner`, it keeps its owner, label and attributes."""
    partial = partial_of(path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    try:
        with open(os.open(partial, flags, mode), "wb") as file:
            if keep_owner:
                _copy_ownership(path, file.fileno())
            os.fchmod(file.fileno(), mode)
            file.write(data)
        os.rename(partial, path)
    finally:
        remove(partial)


def _copy_ownership(source: str, descriptor: int) -> None:
    status = os.stat(source)
    with contextlib.suppress(PermissionError):  # Only root may give a file away.
        os.fchown(descriptor, status.st_uid, status.st_gid)
    try:
        names = os.listxattr(source)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return
    for name in names:
        with contextlib.suppress(PermissionError):
            os.setxattr(descriptor, name, os.getxattr(source, name))


def remove_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
