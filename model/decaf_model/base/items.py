"""The values of a document, as text that remembers its lines."""

from __future__ import annotations

from typing import Union

MAX_DEPTH = 32
MAX_VALUES = 500_000


class RoundedText(str):
    """A number that another parser has already typed, so that its spelling may be lost."""

    __slots__ = ()


Value = Union[None, str, "list[Item]", "dict[str, Item]"]


class Item:
    """A value and its line. `size` and `depth` count it with its aliases expanded."""

    __slots__ = ("depth", "line", "size", "value")

    def __init__(self, value: Value, line: int = 0) -> None:
        self.value = value
        self.line = line
        self.size = 1
        self.depth = 0
        if isinstance(value, (list, dict)):
            children = list(value.values()) if isinstance(value, dict) else value
            self.size += sum(child.size for child in children)
            self.depth = 1 + max((child.depth for child in children), default=0)

    def on_line(self, line: int) -> Item:
        """Return the same value, as if it stood on another line."""
        return self if line == self.line else type(self)(self.value, line)


class Blank(Item):
    """A key with nothing after its colon. YAML calls that null, but its author did not say so."""

    __slots__ = ()
