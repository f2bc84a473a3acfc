"""Read a capture's XML, without entities or anything from outside it, and within limits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NoReturn
from xml.parsers import expat

from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import NOT_AVAILABLE

MAX_BYTES = 16 << 20
MAX_DEPTH = 32
MAX_ELEMENTS = 200_000
ROOT = "nvidia_smi_log"
MEND = "give the whole output of `nvidia-smi -q -x`"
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


def load(path: str) -> Element:
    with open(path, "rb") as file:
        return parse(file.read(MAX_BYTES + 1), path)


def parse(data: bytes, source: str) -> Element:
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", source)
    text = document.decode(data)
    start = re.search(f"<{ROOT}[\\s>]", text)
    if not start:
        raise DecafError(f"no <{ROOT}> here; {MEND}", source)
    if "<!ENTITY" in text:
        raise DecafError(f"XML entities are not allowed; {MEND}", source)
    # A prompt or a warning may come before or after it. With the prologue goes any DTD.
    body, end, _ = text[start.start() :].partition(f"</{ROOT}>")
    body = re.sub(r"(?i)<(redacted|removed|scrubbed|hidden)>", r"\1", body)
    # nvidia-smi does not escape the names of processes.
    body = re.sub(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)", "&amp;", body)
    return _Builder(source, text.count("\n", 0, start.start())).build(body + end)


class _Builder:
    def __init__(self, source: str, skipped_lines: int) -> None:
        self.source, self.skipped_lines, self.count = source, skipped_lines, 0
        self.open: list[tuple[Element, list[str]]] = [(Element(""), [])]
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text

    def build(self, text: str) -> Element:
        try:
            self.parser.Parse(text, True)
        except expat.ExpatError as error:
            self._fail(f"not valid XML: {expat.ErrorString(error.code)}; {MEND}")
        return self.open[0][0].children[0]

    def _fail(self, cause: str) -> NoReturn:
        line = self.skipped_lines + self.parser.CurrentLineNumber
        raise DecafError(cause, f"{self.source}:{line}") from None

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.count += 1
        if len(self.open) > MAX_DEPTH or self.count > MAX_ELEMENTS:
            self._fail(f"past the limit of {MAX_DEPTH} levels or {MAX_ELEMENTS} elements; {MEND}")
        element = Element(tag, attributes.get("id", ""))
        self.open[-1][0].children.append(element)
        self.open.append((element, []))

    def _text(self, text: str) -> None:
        self.open[-1][1].append(text)

    def _end(self, _: str) -> None:
        element, parts = self.open.pop()
        element.text = " ".join("".join(parts).split())
