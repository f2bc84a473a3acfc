# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Change small text files as one step that can be shown, previewed and reverted."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

from ._host import Result, read_text


class FileChanges:
    def __init__(self, module: Any) -> None:
        self._module, self._check_mode = module, module.check_mode
        self._before: dict[str, tuple[str | None, int]] = {}
        self.made_folders: list[str] = []
        self.diff: list[Result] = []

    def __contains__(self, path: str) -> bool:
        return path in self._before

    def put(self, path: str, text: str | None, mode: int = 0o644) -> None:
        """None removes the file."""
        if not self._check_mode:
            remove(partial_of(path))  # Of a run that was cut short.
        before = read_text(path)
        old_mode = mode if before is None else os.stat(path).st_mode & 0o7777
        if before == text and (text is None or old_mode == mode):
            return
        self.show(path, before, text)
        self._before.setdefault(path, (before, old_mode))
        if not self._check_mode:
            self._write(path, text, mode)

    def put_secret(self, path: str, text: str | None) -> None:
        """The diff says only that it changes."""
        shown = len(self.diff)
        self.put(path, text, 0o600)
        for entry in self.diff[shown:]:
            entry.update(
                {side: entry[side] and f"(the secret {side})\n" for side in ("before", "after")}
            )

    def show(self, title: str, before: str | None, after: str | None) -> None:
        sides = {"before": before or "", "after": after or ""}
        self.diff.append({"before_header": title, "after_header": title, **sides})

    def make_folder(self, path: str) -> None:
        if not os.path.isdir(path) and not self._check_mode:
            self.make_folder(os.path.dirname(path))
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
                os.chmod(path, 0o755)
                self.made_folders.append(path)

    def undo(self) -> None:
        for path, (text, mode) in self._before.items():
            self._write(path, text, mode)
        remove_empty(self.made_folders)

    def _write(self, path: str, text: str | None, mode: int) -> None:
        if text is None:
            remove(path)
            return
        data = text.encode(errors="surrogateescape")
        if os.path.islink(path) or not os.path.isfile(path):
            self.make_folder(os.path.dirname(path))
            write(path, data, mode)
            return
        os.chmod(path, mode)
        if os.stat(path).st_nlink == 1:
            write(path, data, mode, self._module.atomic_move)  # It keeps the owner and the label.
        else:  # A new file would part from its hard links.
            with open(path, "wb") as file:
                file.write(data)


def partial_of(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.partial")


def remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)


def missing_folders(paths: Iterable[str]) -> list[str]:
    """Those that writing these files would make."""
    above = {str(folder) for path in paths for folder in PurePath(path).parents}
    return sorted(folder for folder in above if not os.path.isdir(folder))


def write(path: str, data: bytes, mode: int, move: Callable[[str, str], None] = os.rename) -> None:
    partial = partial_of(path)
    try:
        with open(
            os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb"
        ) as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
        move(partial, path)
    finally:
        remove(partial)


def remove_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
