"""Sleep until a signal comes, a watched file changes or time is up."""

from __future__ import annotations

import contextlib
import os
import select
import signal
from collections.abc import Iterable, Sequence

from inotify_simple import INotify, flags

from decaf_model.base.logs import log

CHANGES = flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
# An editor that writes in place leaves the file empty for a moment, and empty overrides heal.
SETTLE_SECONDS = 0.01
NO_SIGNAL = 0
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
HAND_OVER = signal.SIGUSR1  # End with no teardown. plugins/module_utils/_managers.py sends it.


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
        """Watch the files' folders, as editors replace a file. Says whether any is new."""
        known, self._names = set(self._names), {}
        for path in paths:
            for folder, name in map(os.path.split, {os.path.abspath(path), os.path.realpath(path)}):
                with contextlib.suppress(OSError):  # Not there yet: the next poll tries again.
                    if self._inotify:
                        # Kubernetes updates a mounted ConfigMap by replacing the link ..data.
                        watch = self._inotify.add_watch(folder, CHANGES)
                        self._names.setdefault(watch, {"..data"}).add(name)
        return not known.issuperset(self._names)

    def sleep(self, seconds: float, sockets: Sequence[int] = ()) -> tuple[set[int], bool]:
        """Return the signals that came, and whether a watched file may have changed.

        A caller at one of the `sockets` ends the sleep too.
        """
        sources = [self._signals, *sockets, *([self._inotify.fileno()] if self._inotify else [])]
        ready, _, _ = select.select(sources, [], [], max(0, seconds))
        signals = set(os.read(self._signals, 4096) if self._signals in ready else b"")
        if not self._inotify:
            return signals, True
        events = self._inotify.read(timeout=0)
        touched = any(not x.name or x.name in self._names.get(x.wd, ()) for x in events)
        if touched:
            select.select(sockets, [], [], SETTLE_SECONDS)
            self.forget()
        return signals, touched or NO_SIGNAL in signals

    def forget(self) -> None:
        """Drop the file events so far."""
        if self._inotify:
            self._inotify.read(timeout=0)
