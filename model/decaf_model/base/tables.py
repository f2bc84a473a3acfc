"""Plain-text tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from decaf_model.base.errors import one_line


def table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Return the lines of a table whose heading is the first row's keys. None shows as a dash."""
    if not rows:
        return []
    cell_rows = [[key.upper().replace("_", " ") for key in rows[0]]]
    for row in rows:
        cell_rows.append([_cell(value) for value in row.values()])
    widths = [max(map(len, column)) for column in zip(*cell_rows)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in cell_rows]


def _cell(value: object) -> str:
    return "-" if value is None else one_line(str(value))
