"""The time as a value. The store reads it, and everything else in the model is given it."""

from __future__ import annotations

from typing import NamedTuple


class Now(NamedTuple):
    """One reading of the clocks.

    wall:      seconds since 1970, for dates. It jumps when the date is set.
    monotonic: seconds since the boot, for timers.
    boot_id:   the boot in which the monotonic times count.
    coarse_ns: the monotonic time as the library reads it, a tick behind, for counters.
    """

    wall: float
    monotonic: float
    boot_id: str
    coarse_ns: int

    @property
    def wall_us(self) -> int:
        return int(self.wall * 1e6)

    @property
    def booted_at(self) -> float:
        """Return the date at which the monotonic time was zero."""
        return self.wall - self.monotonic

    def after(self, seconds: float) -> Now:
        """Return what the clocks will say that much later."""
        coarse_ns = self.coarse_ns + round(seconds * 1e9)
        return Now(self.wall + seconds, self.monotonic + seconds, self.boot_id, coarse_ns)
