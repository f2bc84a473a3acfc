"""Durations as Go spells them: 500ms, 30s, 1h30m."""

from __future__ import annotations

import re

from decaf_model.errors import quote

SECONDS_IN = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
    "d": 86400,
}
MAX_SECONDS = 3650 * 86400
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(SECONDS_IN)})"


def parse_duration(text: str) -> float:
    """Seconds. Only 0 may go without a unit."""
    if text != "0" and (len(text) > 64 or not re.fullmatch(f"(?:{_PART})+", text)):
        raise ValueError(f"expected a duration such as 500ms, 30s or 1h30m, got {quote(text)}")
    seconds = sum(float(number) * SECONDS_IN[unit] for number, unit in re.findall(_PART, text))
    if seconds > MAX_SECONDS:
        raise ValueError(f"{quote(text)} is longer than the limit of ten years")
    return seconds
