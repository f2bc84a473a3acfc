"""A capture as a tree, with the names of nvidia-smi's XML."""

from __future__ import annotations

import re
from collections.abc import Iterator

from decaf_model.base.kinds import NOT_AVAILABLE

MAX_DEPTH = 32
MAX_ELEMENTS = 200_000
ROOT = "nvidia_smi_log"
# What nvidia-smi prints in place of a value, and what people put over one.
_NO_VALUE = re.compile(
    r"|\[?(n/a|not supported|unknown error|insufficient permissions|function not found"
    r"|gpu is lost|gpu requires reset|invalid argument|.*deprecated.*)\]?"
    r"|.*(redacted|removed|scrubbed|hidden|x{4}|\*{3}|#{4}|\.{3}).*",
    re.IGNORECASE,
)


class Element:
    __slots__ = ("children", "id", "tag", "text")

    def __init__(self, tag: str, identifier: str = "") -> None:
        self.tag, self.id, self.text = tag, identifier, ""
        self.children: list[Element] = []

    def all(self, path: str) -> list[Element]:
        """The elements at a path such as pci/pci_bus_id. A step may be a|b, or * for any."""
        found = [self]
        for step in path.split("/"):
            tags = step.split("|")
            found = [x for each in found for x in each.children if step == "*" or x.tag in tags]
        return found

    def value(self, *paths: str) -> str | None:
        """The first of these that is filled."""
        return next((x.text for path in paths for x in self.all(path) if is_filled(x.text)), None)

    def lacks(self, *paths: str) -> bool:
        """Whether it says that the GPU has no such value, which is more than not showing it."""
        found = [x.text for path in paths for x in self.all(path)]
        return bool(found) and all(text == NOT_AVAILABLE for text in found)

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        for child in self.children:
            if child.children:
                yield from child.leaves(f"{prefix}{child.tag}/")
            else:
                yield prefix + child.tag, child.text


def is_filled(text: str) -> bool:
    return not _NO_VALUE.fullmatch(text[:200])
