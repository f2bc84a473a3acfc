"""An alert, from whatever source."""

from __future__ import annotations

from typing import NamedTuple


class Alert(NamedTuple):
    """One stretch of firing, on the controller's clock. `end` is OPEN while it fires."""

    name: str
    labels: dict[str, str]
    start: float
    end: float
