"""Build a document from PyYAML's events, so that a limit stops a huge one at once."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from decaf_model.base.errors import DecafError, Warn, quote
from decaf_model.base.items import MAX_DEPTH, MAX_VALUES, Blank, Item

NULLS = ("", "~", "null", "Null", "NULL")
CORE = "tag:yaml.org,2002:"
_CORE_TYPES = ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")
# The tags that leave a value as it is written. Ansible's !unsafe only stops templating.
PLAIN_TAGS = {None, "!", "!unsafe", *(CORE + name for name in _CORE_TYPES)}
NOT_TEXT = "not a text file in UTF-8; save it as UTF-8 YAML or JSON"
# JSON may write an emoji as two escapes, which libyaml refuses.
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89abAB]")
Path = tuple[str, ...]


def read(data: bytes, source: str, warn: Warn) -> Item:
    can_use_libyaml = yaml.__with_libyaml__ and not _SURROGATE_ESCAPE.search(data)
    loader = yaml.CBaseLoader if can_use_libyaml else yaml.BaseLoader
    try:
        return _ItemBuilder(iter(yaml.parse(data, loader)), source, warn).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        cause = f"not valid YAML: {problem}{_likely_fix(data, line)}"
        raise DecafError(cause, f"{source}:{line}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise DecafError(NOT_TEXT, f"{source}:{line}") from None
    except (ValueError, OverflowError):
        raise DecafError("not valid YAML: an escape names no character", source) from None


def _likely_fix(data: bytes, line: int) -> str:
    """Return the fix for the usual slips of typing and pasting, or nothing."""
    lines = [b"", *data.split(b"\n"), b""]  # So that line N is lines[N].
    this_line = lines[min(line, len(lines) - 1)]
    previous_line = lines[min(line, len(lines)) - 1]
    if this_line.startswith(b"```"):
        return "; remove the lines of ``` around it"
    if "\u00a0".encode() in previous_line + this_line:
        return "; there is a no-break space here, so type a plain one"
    if b"\t" in this_line:
        return "; use spaces, not tabs"
    return ""


class _ItemBuilder:
    def __init__(self, events: Iterator[Any], source: str, warn: Warn) -> None:
        self._events = events
        self._source = source
        self._warn = warn
        self._anchors: dict[str, Item] = {}
        self._value_count = 0

    def document(self) -> Item:
        """Return the file's one document that is not empty."""
        document = Item(None, 1)
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            item = self._item(next(self._events), ())
            if item.value is None:
                continue
            if document.value is not None:
                raise self._error(event, "a second document starts here; keep only one")
            document = item
        return document

    def _item(self, event: Any, path: Path) -> Item:
        """Return the value that starts with this event."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, path)
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._count(event, 1, len(path) if is_scalar else len(path) + 1)
        if event.tag not in PLAIN_TAGS:
            tag = event.tag.replace(CORE, "!!")
            raise self._error(event, f"Decaf does not know the tag {tag}; write the value itself")
        if is_scalar:
            item = self._scalar(event, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            item = Item(self._sequence(path), _line_of(event))
        else:
            item = Item(self._mapping(path), _line_of(event))
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _alias(self, event: Any, path: Path) -> Item:
        if event.anchor not in self._anchors:
            raise self._error(event, f"*{event.anchor} needs an anchor that ends before it")
        anchored = self._anchors[event.anchor]
        self._count(event, anchored.size, len(path) + anchored.depth)
        return anchored.on_line(_line_of(event))

    def _scalar(self, event: Any, path: Path) -> Item:
        text, line = event.value, _line_of(event)
        if not (text or event.style or event.tag):
            return Blank(None, line)
        if text in NULLS and not event.style and event.tag != f"{CORE}str":
            return Item(None, line)
        if text.isascii():
            return Item(text, line)
        try:  # Each pair of surrogates becomes its character.
            return Item(text.encode("utf-16", "surrogatepass").decode("utf-16"), line)
        except UnicodeDecodeError:
            raise self._error(event, f"{_name(path)}: an escape is half of a character") from None

    def _sequence(self, path: Path) -> list[Item]:
        events = enumerate(self._events_until(yaml.SequenceEndEvent))
        return [self._item(event, (*path, f"[{number}]")) for number, event in events]

    def _mapping(self, path: Path) -> dict[str, Item]:
        written: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        for event in self._events_until(yaml.MappingEndEvent):
            key = self._item(event, path).value
            if not isinstance(key, str):
                raise self._error(event, "a key must be plain text")
            key_path = (*path, f".{key}")
            item = self._item(next(self._events), key_path)
            if isinstance(item, Blank):
                fix = "fill it in, delete the line, or write null to remove what it inherits"
                self._warn(str(self._error(event, f"{quote(_name(key_path))} has no value; {fix}")))
            if key == "<<":
                merged = {**self._merged_keys(event, item), **merged}
            elif key in written:
                name, first_line = quote(_name(key_path)), written[key].line
                raise self._error(event, f"duplicate key {name}; line {first_line} has it too")
            else:
                written[key] = item.on_line(_line_of(event))
        for key, item in merged.items():
            if isinstance(written.get(key), Blank) and isinstance(item.value, (dict, list)):
                del written[key]  # An empty heading takes nothing away from what << has merged.
        return {**merged, **written}

    def _merged_keys(self, event: Any, item: Item) -> dict[str, Item]:
        """Return the keys that a << brings in. Of several blocks, the first wins."""
        blocks = item.value if isinstance(item.value, list) else [item]
        keys: dict[str, Item] = {}
        for block in blocks:
            if not isinstance(block.value, dict):
                raise self._error(event, "<< merges only blocks of keys")
            keys = {**block.value, **keys}
        return keys

    def _events_until(self, end: type) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, end):
                return
            yield event

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._value_count += values
        if depth > MAX_DEPTH:
            raise self._error(event, f"values are nested more than {MAX_DEPTH} deep; flatten them")
        if self._value_count > MAX_VALUES:
            raise self._error(event, f"more than {MAX_VALUES:,} values, counting aliases expanded")

    def _error(self, event: Any, cause: str) -> DecafError:
        return DecafError(cause, f"{self._source}:{_line_of(event)}")


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _name(path: Path) -> str:
    return "".join(path).lstrip(".")
