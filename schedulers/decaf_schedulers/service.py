"""What the long-running parts share: their end, their status, and backing off."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import time
from collections.abc import Awaitable, Iterator

from decaf_model.base import files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems

LONGEST_PAUSE = 16.0


async def until_stopped(*work: Awaitable[object]) -> None:
    """Run until SIGTERM or SIGINT, or until one piece of work ends. Raise its error, if any."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    tasks = [asyncio.ensure_future(awaitable) for awaitable in (stop.wait(), *work)]
    done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in running:
        task.cancel()
    for task in done:
        task.result()


class StatusFile:
    """A file for the role to wait on, which systemd's RuntimeDirectory makes room for."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._folder = os.environ.get("RUNTIME_DIRECTORY")
        self._written: dict[str, str] | None = None

    def write(self) -> None:
        """Write the current problems, if they differ from those last written."""
        if self._folder and self._written != self._problems.current:
            self._written = self._problems.current
            text = json.dumps({"pid": os.getpid(), "problems": self._written})
            files.write(f"{self._folder}/status.json", text.encode())


class Backoff:
    """A step that failed is due again after a pause that doubles. Its error is logged once."""

    def __init__(self, problems: Problems, topic: str) -> None:
        self._problems = problems
        self._topic = topic
        self._pause = 0.0
        self._due_at = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Run the step. If it fails, report the error instead of raising it, and back off."""
        try:
            yield
        except (DecafError, OSError) as error:
            if self._topic not in self._problems.current:
                self._problems.report(self._topic, explain(error))
            self._pause = min(max(1, 2 * self._pause), LONGEST_PAUSE)
            self._due_at = time.monotonic() + self._pause
        else:
            self._problems.report(self._topic, None)
            self._pause = 0
