"""Alerts, from whatever source."""

from __future__ import annotations

import math
from typing import NamedTuple

OPEN = math.inf  # The end of what has not ended.


class Alert(NamedTuple):
    """One stretch of firing, on the controller's clock. `end` is OPEN while it fires.

    delay:       how long after those times it really fired and ended. A ruler with a query offset
                 stamps an alert with the time of the data that it read.
    end_is_seen: False if the source missed its end, and `end` is the latest that it can have been.
    """

    name: str
    labels: dict[str, str]
    start: float
    end: float
    delay: float = 0.0
    end_is_seen: bool = True
