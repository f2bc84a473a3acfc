"""The agent's files under /run: its one-to-a-root lock, its crash mark and its status."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator

from decaf_agent.core.hostroot import RUN_FOLDER, HostRoot
from decaf_agent.service.status import StatusSnapshot
from decaf_model.base import files, locks
from decaf_model.base.errors import DecafError, describe
from decaf_model.base.logs import log
from decaf_model.store import read_clock


class RunFiles:
    """A status that is still there from this boot, with its driver loaded, marks a crash."""

    def __init__(self, root: HostRoot) -> None:
        self._root = root
        self._folder = root.path(RUN_FOLDER)
        self._status_path = os.path.join(self._folder, "status.json")
        self.lock = os.path.join(self._folder, "agent.lock")
        self.boot_id = read_clock().boot_id
        self._written = b""

    def read_status(self) -> StatusSnapshot | None:
        """Return what an agent has last said in this boot, if any has."""
        try:
            status = StatusSnapshot.from_json(json.loads(files.read_bytes(self._status_path)))
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return None
        return status if status.boot_id == self.boot_id else None

    @property
    def crashed(self) -> bool:
        status = self.read_status()
        return status is not None and status.driver_loaded

    @contextlib.contextmanager
    def sole_agent(self) -> Iterator[None]:
        files.make_folder(self._folder)
        with contextlib.ExitStack() as stack:
            try:
                # It waits a moment, as the role takes this lock to see whether an agent runs.
                stack.enter_context(locks.locked(self.lock, 0.5))
            except locks.LockTimeoutError:
                root = self._root.folder or "/"
                raise DecafError(f"another node-agent serves {root}; stop it first") from None
            yield

    def as_file(self, status: StatusSnapshot) -> dict[str, bytes]:
        """Return the status file's path, with the text that it would have."""
        return {self._status_path: json.dumps(status.to_json(), indent=1).encode() + b"\n"}

    def write_status(self, status: StatusSnapshot) -> None:
        text = self.as_file(status)[self._status_path]
        if text != self._written or not os.path.exists(self._status_path):
            try:
                files.make_folder(self._folder)
                files.write(self._status_path, text)
                self._written = text
            except OSError as error:
                log.warning("cannot write the status: %s", describe(error))

    def clear(self) -> None:
        files.remove(self._status_path)
