"""Read a capture within limits: its text, or its XML with no entity or outside file."""

from __future__ import annotations

import json
import re
from typing import NoReturn
from xml.parsers import expat

from decaf_ctl.capture import query_text
from decaf_ctl.capture.element import MAX_DEPTH, MAX_ELEMENTS, ROOT, Element, is_filled
from decaf_model.base.errors import DecafError

__all__ = ["FIX", "MAX_BYTES", "Element", "is_filled", "load", "parse", "text_of"]

MAX_BYTES = 16 << 20
FIX = "give the whole output of `nvidia-smi -q -x`"


def load(path: str) -> Element:
    with open(path, "rb") as file:
        return parse(file.read(MAX_BYTES + 1), path)


def text_of(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", source)
    return data.decode(json.detect_encoding(data), errors="replace")


def parse(data: bytes, source: str) -> Element:
    text = text_of(data, source)
    start = re.search(f"<{ROOT}[\\s>]", text)
    if not start and query_text.SIGN.search(text):
        return query_text.parse(text, source)
    if not start:
        cause = f"no <{ROOT}> or NVSMI LOG here; give the whole output of `nvidia-smi -q`"
        raise DecafError(cause, f"{source}:1")
    if second := re.compile(f"<{ROOT}[\\s>]").search(text, start.end()):
        line = 1 + text.count("\n", 0, second.start())
        raise DecafError("a second capture starts here; keep one", f"{source}:{line}")
    if "<!ENTITY" in text:
        raise DecafError(f"XML entities are not allowed; {FIX}", source)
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
        self.text_line = 0  # Where the text since the last tag starts, if there is any.
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text

    def build(self, text: str) -> Element:
        try:
            self.parser.Parse(text, True)
        except expat.ExpatError as error:
            self._fail(f"not valid XML: {expat.ErrorString(error.code)}; {FIX}")
        return self.open[0][0].children[0]

    def _fail(self, cause: str) -> NoReturn:
        line = self.skipped_lines + self.parser.CurrentLineNumber
        raise DecafError(cause, f"{self.source}:{line}") from None

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.count += 1
        if len(self.open) > MAX_DEPTH or self.count > MAX_ELEMENTS:
            self._fail(f"past the limit of {MAX_DEPTH} levels or {MAX_ELEMENTS} elements; {FIX}")
        element = Element(tag, attributes.get("id", ""))
        self._refuse_stray_text()
        self.open[-1][0].children.append(element)
        self.open.append((element, []))

    def _text(self, text: str) -> None:
        self.open[-1][1].append(text)
        if text.strip() and not self.text_line:
            self.text_line = self.parser.CurrentLineNumber

    def _refuse_stray_text(self) -> None:
        if self.text_line:
            where = f"{self.source}:{self.skipped_lines + self.text_line}"
            raise DecafError(f"other text is mixed in here; {FIX}", where)

    def _end(self, _: str) -> None:
        element, parts = self.open.pop()
        if element.children:
            self._refuse_stray_text()
        self.text_line = 0
        element.text = " ".join("".join(parts).split())
