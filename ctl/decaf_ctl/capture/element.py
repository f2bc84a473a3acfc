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
        self.tag = tag
        self.id = identifier
        self.text = ""
        self.children: list[Element] = []

    def all(self, path: str) -> list[Element]:
        """Return the elements at a path such as pci/pci_bus_id. A step may be a|b, or * for any."""
        elements = [self]
        for step in path.split("/"):
            tags = step.split("|")
            matches = []
            for parent in elements:
                matches += [child for child in parent.children if step == "*" or child.tag in tags]
            elements = matches
        return elements

    def _texts(self, paths: tuple[str, ...]) -> list[str]:
        texts = []
        for path in paths:
            texts += [element.text for element in self.all(path)]
        return texts

    def value(self, *paths: str) -> str | None:
        """Return the first text at these paths that is a real value, if there is one."""
        for text in self._texts(paths):
            if is_filled(text):
                return text
        return None

    def lacks(self, *paths: str) -> bool:
        """Return whether it says N/A at these paths, which is more than not having them."""
        return set(self._texts(paths)) == {NOT_AVAILABLE}

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Yield the path and the text of each descendant that has no children."""
        for child in self.children:
            if child.children:
                yield from child.leaves(f"{prefix}{child.tag}/")
            else:
                yield prefix + child.tag, child.text


def is_filled(text: str) -> bool:
    """Return whether a text is a real value: not empty, N/A, an error or redacted."""
    return not _NO_VALUE.fullmatch(text[:200])
