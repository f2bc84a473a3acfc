"""Read alerts from a file: CSV, JSON records, or the bodies of Alertmanager's webhook."""

from __future__ import annotations

import contextlib
import csv
import functools
import io
import itertools
import json
import re
import zoneinfo
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from decaf_model.base import document
from decaf_model.base.errors import DecafError, quote
from decaf_model.base.tree import Tree
from decaf_model.score import collector
from decaf_model.score.alerts import Alert
from decaf_model.score.truth import OPEN

MAX_BYTES = 256 << 20
MAX_DEPTH = 4
MAX_TITLE_ROWS = 20
_ROLES = {
    **dict.fromkeys(("alertname", "alert", "name"), "name"),
    **dict.fromkeys(("start", "startsat", "startedat", "starttime"), "start"),
    **dict.fromkeys(("end", "endsat", "endedat", "endtime", "resolvedat"), "end"),
}
_BLANK = ("", "-", "null", "none", "n/a", "na", "nan", "#n/a")
_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)[T ]+(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?"
    r" ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_EPOCH = re.compile(r"\d{10}([.,]\d+)?|\d{13}(\.0+)?", re.ASCII)
_SPACE = re.compile(r"\s*")
Found = Iterator[tuple[str, Tree]]  # Each record, after where it is.


@collector.paused()
def load(path: str, timezone: str | None = None) -> list[Alert]:
    try:
        zone = zoneinfo.ZoneInfo(timezone) if timezone else None
    except (KeyError, ValueError, OSError):
        raise DecafError(f"timezone: {timezone!r} is unknown; give one like Europe/Oslo") from None
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", path)
    text = document.decode(data)
    records = _json(text, path) if text.lstrip()[:1] in ("{", "[", "") else _csv(text, path)
    merged: dict[object, Alert] = {}
    for where, record in records:
        try:
            alert = _alert(record, zone)
        except ValueError as error:
            raise DecafError(str(error), where) from None
        # A webhook tells of an alert again and again, and at last of its end.
        key = alert.name, alert.start, frozenset(alert.labels.items())
        if key not in merged or alert.end < merged[key].end:
            merged[key] = alert
    if not merged:
        raise DecafError("the file has no alerts; check how it was exported", path)
    return list(merged.values())


def _json(text: str, path: str) -> Found:
    """One value, or several one after another, as a webhook's receiver logs them."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise DecafError(f"not valid JSON: {error.msg}", f"{path}:{error.lineno}") from None
        except (RecursionError, ValueError):
            raise DecafError("values are too deep or too long", f"{path}:{line}") from None
        for number, record in enumerate(_records(value, f"{path}:{line}", 0), 1):
            yield f"{path}:{line}: alert {number}", record
        line += text.count("\n", start, at)


def _records(value: Any, where: str, depth: int) -> Iterator[Tree]:
    if depth > MAX_DEPTH:
        raise DecafError(f"alerts are nested more than {MAX_DEPTH} deep; flatten them", where)
    if isinstance(value, list):
        for each in value:
            yield from _records(each, where, depth + 1)
    elif not isinstance(value, dict):
        raise DecafError(f"expected an alert or a list of them, got {quote(str(value))}", where)
    elif "alerts" not in value:
        yield value
    elif str(value.get("truncatedAlerts") or 0) != "0":
        raise DecafError("Alertmanager left alerts out of this body; set max_alerts: 0", where)
    elif str(value.get("version", 1)) not in ("1", "1.0", "4"):  # The webhook's is 4.
        raise DecafError(f"version {value['version']} is not one that this release reads", where)
    else:
        yield from _records(value["alerts"], where, depth + 1)


def _csv(text: str, path: str) -> Found:
    """The heading is the first row that has a name and a start, with any usual delimiter."""
    lines = io.StringIO(text, newline="")
    try:
        for skipped, line in enumerate(itertools.islice(lines, MAX_TITLE_ROWS + 1), 1):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if {"name", "start"} <= set(map(_role, cells)):
                    yield from _rows(lines, delimiter, [x.strip() for x in cells], path, skipped)
                    return
    except csv.Error as error:
        raise DecafError(f"not valid CSV: {error}", path) from None
    raise DecafError("expected JSON, or CSV with the columns alertname and start", path)


def _rows(lines: io.StringIO, delimiter: str, keys: list[str], path: str, skipped: int) -> Found:
    if twice := [key for key in keys if key and keys.count(key) > 1]:
        raise DecafError(f"two columns are named {quote(twice[0])}", f"{path}:{skipped}")
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in rows:
        where, cells = f"{path}:{skipped + rows.line_num}", [cell.strip() for cell in row]
        if any(cells[len(keys) :]):
            raise DecafError(f"more cells than columns; quote text that has {delimiter!r}", where)
        if any(cells) and cells[: len(keys)] != keys:
            yield where, {key: cell for key, cell in zip(keys, cells) if key}


def _role(key: str) -> str | None:
    return _ROLES.get(re.sub(r"[\s_-]", "", key.lower()))


@functools.lru_cache(1024)
def _keys_among(keys: tuple[str, ...]) -> list[str]:
    """`name` is often a GPU's model, so it is the alert's only where nothing else is."""
    found = {_role(x): x for x in sorted(filter(_role, keys), key=len)}
    return [found.get(role, "") for role in ("name", "start", "end")]


def _alert(record: Tree, zone: tzinfo | None) -> Alert:
    nested = record.get("labels")
    fields = {**record, **nested} if isinstance(nested, dict) else record
    texts = {
        key.strip(): str(value).strip()
        for key, value in fields.items()
        if value is not None and not isinstance(value, (dict, list))
    }
    name, start, end = [texts.pop(key, "") for key in _keys_among(tuple(texts))]
    if not name or not start:
        raise ValueError(f"this alert has no {'start' if name else 'alertname'}")
    if "\ufffd" in name:
        raise ValueError(f"{quote(name)} is not UTF-8; save the file as UTF-8")
    # Until an alert is resolved, its endsAt is the year 1 or the time at which it would expire.
    status = record.get("status")
    is_firing = isinstance(status, dict) or str(status).lower() == "firing"
    is_open = is_firing or end.lower() in _BLANK or end.startswith("0001-")
    began, ended = _time(start, zone), OPEN if is_open else _time(end, zone)
    if ended < began:
        raise ValueError(f"this alert ends at {quote(end)}, before its start")
    own = nested if isinstance(nested, dict) else texts.keys() - {"status"}
    labels = {x: text for x, text in texts.items() if x in own and text.lower() not in _BLANK}
    return Alert(name, labels, began, ended)


def _time(text: str, zone: tzinfo | None) -> float:
    if _EPOCH.fullmatch(text):
        number = float(text.replace(",", "."))
        return number / 1000 if number >= 1e12 else number
    if parts := _TIME.fullmatch(text.upper()):
        fraction, offset = float(f"0.{parts[7] or 0}"), parts[8]
        if not offset and not zone:
            raise ValueError(f"{quote(text)} has no time zone; add one, or a scorecard's timezone")
        with contextlib.suppress(ValueError, OverflowError):
            year, month, day, hour, minute, second = map(int, parts.groups()[:6])
            own = _zone(offset) if offset else zone
            when = datetime(year, month, day, hour, minute, second, tzinfo=own)
            if offset or when.utcoffset() == when.replace(fold=1).utcoffset():
                return when.timestamp() + fraction
            raise DecafError(f"the clocks changed at {quote(text)}; give its offset")
    raise ValueError(
        f"expected a time such as 2027-01-31T09:30:00Z, or seconds since 1970, got {quote(text)}"
    )


@functools.lru_cache(64)
def _zone(offset: str) -> tzinfo | None:
    digits = offset.replace(":", "").ljust(5, "0") if offset[0] in "+-" else "+0000"
    return datetime.strptime(digits, "%z").tzinfo
