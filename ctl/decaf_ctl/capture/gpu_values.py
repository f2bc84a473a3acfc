"""The values that are collected for one GPU of a capture, each checked as it is added."""

from __future__ import annotations

from typing import Any

from decaf_ctl.capture import sources
from decaf_ctl.capture.element import Element
from decaf_model.base import document
from decaf_model.base.errors import DecafError, Warn, quote
from decaf_model.base.kinds import Reader
from decaf_model.base.schema import Block
from decaf_model.base.tree import Tree, put
from decaf_model.spec.fields import DEVICE_ENTRY

# Left out, these would read as healthy, whatever the capture says.
HEALTH_PREFIXES = (
    "ecc.",
    "remapped_rows.",
    "retired_pages.",
    "recovery_action",
    "clocks_throttle_reasons.",
    "fabric.state",
    "fabric.status",
    "fabric.health",
    "pcie.current_link_",
    "pcie.replay",
)


class GpuValues:
    """`values` has a device's fields by their dotted paths, and `element` is its capture."""

    def __init__(self, element: Element, source: str, warn: Warn) -> None:
        self.element = element
        self.source = source
        self.warn = warn
        self.values: Tree = {}

    def add(self, path: str, text: str, convert: sources.Convert = str) -> None:
        """Convert a text and store it. A bad one is left out, or raises if it is about health."""
        try:
            self.values[path] = validate(DEVICE_ENTRY, path, convert(text))
        except (DecafError, ValueError):
            problem = f"{path}: cannot use {quote(text)}"
            if path.startswith(HEALTH_PREFIXES):
                fix = "correct that line, or delete it to get a healthy value"
                raise DecafError(f"{problem}; {fix}", self.source) from None
            self.warn(f"{problem}; left out")

    def fill_in(self, path: str, value: object, reason: str) -> None:
        """Store a value, with a warning, if the capture gave none."""
        if path not in self.values and value is not None:
            self.values[path] = value
            self.warn(f"{path}: not in the capture; using {value}, {reason}")

    def integer(self, element: Element, path: str) -> int | None:
        """Return the number at a path under an element. Warn if there is other text."""
        text = element.value(path)
        if not text:
            return None
        try:
            return sources.integer(text)
        except ValueError:
            self.warn(f"{path}: cannot use {quote(text)}; left out")
            return None


def validate(block: Block, path: str, value: object) -> Any:
    """Return a value as the block's field at that path reads it, or raise DecafError."""
    field = block.find(path)
    assert field
    return field.read(document.wrap(value), path, Reader())


def nested(values: Tree) -> Tree:
    """Turn values by dotted path into blocks."""
    tree: Tree = {}
    for path, value in values.items():
        put(tree, path, value)
    return tree
