"""Write containerd's files, with a record from which any later agent can revert them."""

from __future__ import annotations

import contextlib
import json
import os
import shutil

from decaf_agent.core import staging
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.containerd import UNDO_RECORD, config
from decaf_model.base import files
from decaf_model.base.tree import Tree


class Edits:
    """The record is saved before the files change. `running` says that containerd has read them."""

    def __init__(self, root: HostRoot) -> None:
        self._root = root

    @property
    def record(self) -> Tree:
        return dict(json.loads(files.read_optional(self._root.entry(UNDO_RECORD)) or b"{}"))

    def save(self, record: Tree) -> None:
        entry = staging.File(json.dumps({**record, "version": 1}).encode(), 0o600)
        staging.converge(self._root, (UNDO_RECORD,), {UNDO_RECORD: entry} if record else {})

    def original(self, paths: config.Paths) -> str | None:
        """The main file as it would be without Decaf."""
        record, text = self.record, config.read(self._root, paths.main)
        if not record or text is None:
            return text
        before: str | None = record["before"]
        return before if text in (record["after"], before) else config.without_import(text, paths)

    def write(self, paths: config.Paths, plan: config.Plan, restart: Tree) -> None:
        folders, folder = self.record.get("folders", []), os.path.dirname(paths.drop_in)
        while not os.path.exists(self._root.path(folder)):
            folders.append(folder)
            folder = os.path.dirname(folder)
        record = {"paths": paths, "before": self.original(paths), "after": plan.main}
        self.save({**record, "folders": folders, "restart": restart, "running": False})
        # The copy of the CRI's table may hold a registry's password.
        self._put(paths.drop_in, plan.drop_in, 0o600)
        self._put(paths.main, plan.main, 0o644)

    def undo(self) -> None:
        if record := self.record:
            paths = config.Paths(*record["paths"])
            self._put(paths.main, self.original(paths), 0o644)
            self._put(paths.drop_in, None, 0)
            for folder in record["folders"]:
                with contextlib.suppress(OSError):
                    os.rmdir(self._root.path(folder))
            self.save({})

    def _put(self, host_path: str, text: str | None, mode: int) -> None:
        """A file that is there keeps its owner, mode and label, and a link to it stays a link."""
        path = self._root.path(host_path)
        if text is None:
            files.remove(path)
        elif files.read_optional(path) != text.encode():
            files.make_folder(os.path.dirname(path))
            found = os.stat(path) if os.path.exists(path) else None
            with files.replacing(path, found.st_mode & 0o7777 if found else mode) as descriptor:
                if found:
                    os.fchown(descriptor, found.st_uid, found.st_gid)
                    shutil.copystat(path, f"/proc/self/fd/{descriptor}")
                files.write_at(descriptor, text.encode(), 0)
                os.fsync(descriptor)
