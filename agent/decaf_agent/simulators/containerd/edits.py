"""Write containerd's files, with a record from which any later agent can revert them."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from typing import Any, NamedTuple

from decaf_agent.core import staging
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.containerd import UNDO_RECORD, config
from decaf_model.base import files


class RestartMethod(NamedTuple):
    how: str
    unit: str


class UndoRecord(NamedTuple):
    """
    before, after: the main file without Decaf and with it.
    folders:       those that were made for the drop-in.
    running:       whether containerd has read the files.
    """

    paths: config.Paths
    before: str | None
    after: str
    folders: list[str]
    restart: RestartMethod
    running: bool

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "restart": self.restart._asdict(), "version": 1}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> UndoRecord:
        main, drop_in = record["paths"]
        return cls(
            paths=config.Paths(main, drop_in),
            before=record["before"],
            after=record["after"],
            folders=record["folders"],
            restart=RestartMethod(record["restart"]["how"], record["restart"]["unit"]),
            running=bool(record.get("running")),
        )


class Edits:
    """The record is saved before the files change."""

    def __init__(self, root: HostRoot) -> None:
        self._root = root

    @property
    def record(self) -> UndoRecord | None:
        text = files.read_optional(self._root.entry(UNDO_RECORD))
        return UndoRecord.from_json(json.loads(text)) if text else None

    def save(self, record: UndoRecord | None) -> None:
        """Write the record, or remove it."""
        entries = {}
        if record:
            entries[UNDO_RECORD] = staging.File(json.dumps(record.to_json()).encode(), 0o600)
        staging.converge(self._root, (UNDO_RECORD,), entries)

    def original(self, paths: config.Paths) -> str | None:
        """Return the main file as it would be without Decaf."""
        record = self.record
        text = config.read(self._root, paths.main)
        if not record or text is None:
            return text
        if text in (record.after, record.before):
            return record.before
        return config.without_import(text, paths)

    def write(self, paths: config.Paths, texts: config.ConfigTexts, restart: RestartMethod) -> None:
        """Record how to undo the change, and then write both files."""
        record = self.record
        new_folders = record.folders if record else []
        folder = os.path.dirname(paths.drop_in)
        while not os.path.exists(self._root.path(folder)):
            new_folders.append(folder)
            folder = os.path.dirname(folder)
        before = self.original(paths)
        self.save(UndoRecord(paths, before, texts.main, new_folders, restart, running=False))
        # The copy of the CRI's table may hold a registry's password.
        self._put(paths.drop_in, texts.drop_in, 0o600)
        self._put(paths.main, texts.main, 0o644)

    def undo(self) -> None:
        record = self.record
        if not record:
            return
        self._put(record.paths.main, self.original(record.paths), 0o644)
        self._put(record.paths.drop_in, None, 0)
        for folder in record.folders:
            with contextlib.suppress(OSError):
                os.rmdir(self._root.path(folder))
        self.save(None)

    def _put(self, host_path: str, text: str | None, mode: int) -> None:
        """Write or remove a file. One that is there keeps its owner, mode, label and links."""
        path = self._root.path(host_path)
        if text is None:
            files.remove(path)
        elif files.read_optional(path) != text.encode():
            files.make_folder(os.path.dirname(path))
            old = os.stat(path) if os.path.exists(path) else None
            with files.replacing(path, old.st_mode & 0o7777 if old else mode) as descriptor:
                if old:
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                    shutil.copystat(path, f"/proc/self/fd/{descriptor}")
                files.write_at(descriptor, text.encode(), 0)
                os.fsync(descriptor)
