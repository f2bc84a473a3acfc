"""Read a capture within limits: its text, or its XML with no entity or outside file."""

from __future__ import annotations

import json
import re
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from decaf_ctl.capture import query_text
from decaf_ctl.capture.element import MAX_DEPTH, MAX_ELEMENTS, ROOT, Element
from decaf_model.base.errors import DecafError

MAX_BYTES = 16 << 20
FIX = "give the whole output of `nvidia-smi -q -x`"
_ROOT_TAG = re.compile(f"<{ROOT}[\\s>]")


def load(path: str) -> Element:
    with open(path, "rb") as file:
        return parse(file.read(MAX_BYTES + 1), path)


def text_of(data: bytes, source: str) -> str:
    """Decode a file, unless it is too large. Bytes that are not text are replaced."""
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", source)
    return data.decode(json.detect_encoding(data), errors="replace")


def parse(data: bytes, source: str) -> Element:
    """Parse the output of `nvidia-smi -q`, with or without -x."""
    text = text_of(data, source)
    start = _ROOT_TAG.search(text)
    if start:
        return _parse_xml(text, start, source)
    if query_text.SIGN.search(text):
        return query_text.parse(text, source)
    cause = f"no <{ROOT}> or NVSMI LOG here; give the whole output of `nvidia-smi -q`"
    raise DecafError(cause, f"{source}:1")


def _parse_xml(text: str, start: re.Match[str], source: str) -> Element:
    second = _ROOT_TAG.search(text, start.end())
    if second:
        line = 1 + text.count("\n", 0, second.start())
        raise DecafError("a second capture starts here; keep one", f"{source}:{line}")
    if "<!ENTITY" in text:
        raise DecafError(f"XML entities are not allowed; {FIX}", source)
    # A prompt or a warning may come before or after it. With the prologue goes any DTD.
    body, end, _ = text[start.start() :].partition(f"</{ROOT}>")
    body = re.sub(r"(?i)<(redacted|removed|scrubbed|hidden)>", r"\1", body)
    # nvidia-smi does not escape the names of processes.
    body = re.sub(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)", "&amp;", body)
    skipped_lines = text.count("\n", 0, start.start())
    return _TreeBuilder(source, skipped_lines).build(body + end)


class _OpenElement(NamedTuple):
    element: Element
    text_parts: list[str]


class _TreeBuilder:
    """Builds elements from expat's events, within the limits."""

    def __init__(self, source: str, skipped_lines: int) -> None:
        self._source = source
        self._skipped_lines = skipped_lines
        self._element_count = 0
        self._document = Element("")
        self._stack = [_OpenElement(self._document, [])]
        self._text_line = 0  # Where the text since the last tag starts, if there is any.
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text

    def build(self, text: str) -> Element:
        """Parse the whole text, and return its root element."""
        try:
            self._parser.Parse(text, True)
        except expat.ExpatError as error:
            cause = f"not valid XML: {expat.ErrorString(error.code)}"
            self._fail(cause, self._parser.CurrentLineNumber)
        return self._document.children[0]

    def _fail(self, cause: str, line: int) -> NoReturn:
        where = f"{self._source}:{self._skipped_lines + line}"
        raise DecafError(f"{cause}; {FIX}", where) from None

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._element_count += 1
        if len(self._stack) > MAX_DEPTH or self._element_count > MAX_ELEMENTS:
            cause = f"past the limit of {MAX_DEPTH} levels or {MAX_ELEMENTS} elements"
            self._fail(cause, self._parser.CurrentLineNumber)
        self._refuse_text_between_elements()
        element = Element(tag, attributes.get("id", ""))
        self._stack[-1].element.children.append(element)
        self._stack.append(_OpenElement(element, []))

    def _text(self, text: str) -> None:
        self._stack[-1].text_parts.append(text)
        if text.strip() and not self._text_line:
            self._text_line = self._parser.CurrentLineNumber

    def _refuse_text_between_elements(self) -> None:
        if self._text_line:
            self._fail("other text is mixed in here", self._text_line)

    def _end(self, _tag: str) -> None:
        element, text_parts = self._stack.pop()
        if element.children:
            self._refuse_text_between_elements()
        self._text_line = 0
        words = "".join(text_parts).split()
        element.text = " ".join(words)
