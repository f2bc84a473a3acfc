"""Sleep until a signal comes, a watched file changes or time is up."""

from __future__ import annotations

import contextlib
import os
import select
import signal
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inotify_simple import INotify, flags

from decaf_model.base.logs import log

CHANGES = flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
# An editor that writes in place leaves the file empty for a moment, and empty overrides heal.
SETTLE_SECONDS = 0.01
NO_SIGNAL = 0
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
HAND_OVER = signal.SIGUSR1  # End with no teardown. plugins/module_utils/_managers.py sends it.


class Wakeup(NamedTuple):
    """`needs_pass` says that a watched file may have changed, or that a thread has asked."""

    signals: set[int]
    needs_pass: bool


class Wakeups:
    def __init__(self) -> None:
        self._signals, self._sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._sink, warn_on_full_buffer=False)
        for number in (*STOP_SIGNALS, signal.SIGHUP, HAND_OVER):
            signal.signal(number, lambda *_: None)
        self._names: dict[int, set[str]] = {}
        try:
            self._inotify: INotify | None = INotify()
        except OSError as error:
            self._inotify = None
            log.warning("no inotify (%s), so edits show only at the next poll", error.strerror)

    def wake(self) -> None:
        """End the sleep, from any thread, as if a watched file had changed."""
        with contextlib.suppress(BlockingIOError):
            os.write(self._sink, bytes([NO_SIGNAL]))

    def watch(self, paths: Iterable[str]) -> bool:
        """Watch the files' folders, as editors replace a file. Return whether any is new."""
        if not self._inotify:
            return False
        old_watches = set(self._names)
        self._names = {}
        for path in paths:
            for spelling in {os.path.abspath(path), os.path.realpath(path)}:
                folder, name = os.path.split(spelling)
                with contextlib.suppress(OSError):  # Not there yet: the next poll tries again.
                    watch = self._inotify.add_watch(folder, CHANGES)
                    # Kubernetes updates a mounted ConfigMap by replacing the link ..data.
                    self._names.setdefault(watch, {"..data"}).add(name)
        return not old_watches.issuperset(self._names)

    def sleep(self, seconds: float, sockets: Sequence[int] = ()) -> Wakeup:
        """Sleep, and return why that has ended. A caller at one of the `sockets` ends it too."""
        sources = [self._signals, *sockets]
        if self._inotify:
            sources.append(self._inotify.fileno())
        ready, _, _ = select.select(sources, [], [], max(0, seconds))
        signals = set(os.read(self._signals, 4096) if self._signals in ready else b"")
        if not self._inotify:
            return Wakeup(signals, needs_pass=True)
        has_changed = any(
            not event.name or event.name in self._names.get(event.wd, ())
            for event in self._inotify.read(timeout=0)
        )
        if has_changed:
            select.select(sockets, [], [], SETTLE_SECONDS)
            self.forget()
        return Wakeup(signals, needs_pass=has_changed or NO_SIGNAL in signals)

    def forget(self) -> None:
        """Drop the file events so far."""
        if self._inotify:
            self._inotify.read(timeout=0)
