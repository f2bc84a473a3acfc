"""A running process, told from a later one with the same pid."""

from __future__ import annotations

import contextlib
import os

from decaf_model.base.values import Value


class Running(Value):
    """`started` is in ticks since the boot. `name` is the kernel's, of up to 15 characters."""

    pid: int
    started: int
    name: str

    @classmethod
    def of(cls, pid: int) -> Running | None:
        """None once it has ended, though its parent may have yet to notice."""
        try:
            with open(f"/proc/{pid}/stat", errors="replace") as file:
                head, _, rest = file.read().rpartition(")")
        except (FileNotFoundError, ProcessLookupError):
            return None
        state, threads, started = (rest.split()[place] for place in (0, 17, 19))
        is_over = state in "ZX" and threads in ("0", "1")
        return None if is_over else cls(pid, int(started), head.partition("(")[2])

    @property
    def is_alive(self) -> bool:
        now = self.of(self.pid)
        return bool(now and now.started == self.started)

    def kill(self) -> None:
        import signal  # Every ctl command imports this module, and few kill anything.

        with contextlib.suppress(ProcessLookupError):
            if self.is_alive:
                os.kill(self.pid, signal.SIGKILL)
