"""Plain-text tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from decaf_model.base.errors import one_line


def table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """The first row's keys make the heading. None shows as a dash."""
    heading = [key.upper().replace("_", " ") for row in rows[:1] for key in row]
    cells = [[one_line("-" if x is None else str(x)) for x in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(heading, *cells)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [heading, *cells] if row]
