"""The one exception type that users see, and helpers for its wording."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

Warn = Callable[[str], None]
MOST_NAMED = 20


class DecafError(Exception):
    """A problem that the user can fix. It prints as one line."""

    def __init__(self, cause: str, where: str = "") -> None:
        self.cause = one_line(cause)
        self.where = one_line(where)
        super().__init__(f"{self.where}: {self.cause}" if where else self.cause)


def ignore(_: str) -> None:
    """Drop a warning, for a caller with nobody to warn."""


def one_line(text: str) -> str:
    """Escape what would break a line or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quote(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def some_of(names: Collection[str]) -> str:
    """Return the first names of a list that may be long, and how many more there are."""
    listed = ", ".join(sorted(names)[:MOST_NAMED])
    return f"{listed} and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else listed


def nearest(word: str, choices: Iterable[str]) -> str:
    import difflib

    return "".join(difflib.get_close_matches(word.lower()[:80], list(choices), n=1, cutoff=0))


def describe(error: OSError) -> str:
    """Return an operating system error without its number, and with the usual fix."""
    path = error.filename2 or error.filename
    text = f"{path}: {error.strerror}" if path else error.strerror or str(error)
    if isinstance(error, PermissionError):
        return f"{text}; run as root or as the owner of that path"
    return text


def misuse(cause: str, command: str) -> str:
    return one_line(f"{cause} See `{command} --help`.")


def explain(error: Exception) -> str:
    return one_line(describe(error) if isinstance(error, OSError) else str(error))
