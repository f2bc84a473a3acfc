"""Turn YAML or JSON into a tree of untyped text that remembers its lines.

YAML's own typing would read 535.10 as 535.1 and 0000:07:00.0 as a base-60 number, so scalars stay
as they were typed until a field's kind reads them.
"""

from __future__ import annotations

import codecs
import contextlib
import functools
import json
import json.scanner
from collections.abc import Callable, Iterator
from typing import Any, Union

from decaf_model.base.errors import DecafError, Warn, ignore, quote
from decaf_model.base.files import MAX_BYTES

MAX_DEPTH = 32
MAX_VALUES = 500_000
NULLS = ("", "~", "null", "Null", "NULL")
CORE = "tag:yaml.org,2002:"
_CORE_TYPES = ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")
# The tags that leave a value as it is written. Ansible's !unsafe only stops templating.
PLAIN_TAGS = {None, "!", "!unsafe", *(CORE + name for name in _CORE_TYPES)}
BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_Scan = Callable[[str, int], "tuple[Any, int]"]


class RoundedText(str):
    """A number that another parser has already typed, so that its spelling may be lost."""

    __slots__ = ()


Value = Union[None, str, "list[Item]", "dict[str, Item]"]


class Item:
    """A value and its line. `size` and `depth` count it with its aliases expanded."""

    __slots__ = ("depth", "line", "size", "value")

    def __init__(self, value: Value, line: int = 0) -> None:
        self.value, self.line, self.size, self.depth = value, line, 1, 0
        if isinstance(value, (list, dict)):
            children = list(value.values()) if isinstance(value, dict) else value
            self.size += sum(child.size for child in children)
            self.depth = 1 + max((child.depth for child in children), default=0)


class Blank(Item):
    """A key with nothing after its colon. YAML calls that null, but its author did not say so."""

    __slots__ = ()


def wrap(data: Any, depth: int = 0) -> Item:
    """Treat Python data as a document."""
    if depth > MAX_DEPTH:
        raise DecafError(f"values are nested more than {MAX_DEPTH} deep; flatten them")
    if data is None:
        return Item(None)
    if isinstance(data, dict):
        return Item({str(key): wrap(value, depth + 1) for key, value in data.items()})
    if isinstance(data, (list, tuple)):
        return Item([wrap(value, depth + 1) for value in data])
    return Item(RoundedText(data) if isinstance(data, float) else f"{data}")


def parse(data: bytes, source: str, warn: Warn = ignore) -> Item:
    """`warn` hears of what is valid YAML, but is hardly what its author meant."""
    if len(data) > MAX_BYTES:
        raise DecafError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB", source)
    text = decode(data)
    return _plain_json(text) or _yaml(text, source, warn)


def _plain_json(text: str) -> Item | None:
    """YAML's parsers refuse some JSON, and are slow. They do word the errors, so this has none."""
    line, counted = 1, 0

    def located(scan: _Scan) -> _Scan:
        def item_at(text: str, index: int) -> tuple[Item, int]:
            nonlocal line, counted
            line, counted = line + text.count("\n", counted, index), index
            start, (value, end) = line, scan(text, index)
            spelt = text[index:end] if isinstance(value, bool) else value
            return Item(spelt, start), end

        return item_at

    def block(pairs: list[tuple[str, Item]]) -> dict[str, Item]:
        if len(found := dict(pairs)) < len(pairs) or "<<" in found:
            raise ValueError
        return found

    decoder: Any = json.JSONDecoder(
        object_pairs_hook=block, parse_int=str, parse_float=str, parse_constant=str
    )
    array, keys = decoder.parse_array, decoder.parse_object
    decoder.parse_array = lambda at, scan: array(at, located(scan))
    decoder.parse_object = lambda at, strict, scan, *hooks: keys(at, strict, located(scan), *hooks)
    decoder.scan_once = located(vars(json.scanner)["py_make_scanner"](decoder))
    try:
        item: Item = decoder.decode(text)
    except (ValueError, RecursionError):
        return None
    is_clean = item.depth <= MAX_DEPTH and item.size <= MAX_VALUES and "\ufffd" not in text
    return item if is_clean else None


def _yaml(text: str, source: str, warn: Warn) -> Item:
    import yaml

    if text.lstrip()[:1] in ("{", "["):
        text = text.replace("\t", " ")  # JSON may be indented with tabs. YAML may not.
    warnings: list[str] = []

    def built(loader: Any) -> Item:
        warnings.clear()
        return _Builder(iter(yaml.parse(text, Loader=loader)), source, warnings.append).document()

    try:
        # PyYAML's own parser has the last word on what libyaml refuses. It words errors better,
        # and takes the two escapes in which JSON writes a character such as an emoji.
        with contextlib.suppress(yaml.YAMLError, ValueError):
            if hasattr(yaml, "CBaseLoader"):
                return built(yaml.CBaseLoader)
        return built(yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line, lines = error.problem_mark.line if error.problem_mark else 0, text.split("\n")
        culprit = "".join(lines[line : line + 1])
        fix = "; use spaces, not tabs" if "\t" in culprit else ""
        if "\u00a0" in "".join(lines[max(0, line - 1) : line + 1]):
            fix = "; there is a no-break space here, so type a plain one"
        if culprit.startswith("```"):
            fix = "; remove the lines of ``` around it"
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise DecafError(f"not valid YAML: {problem}{fix}", f"{source}:{line + 1}") from None
    except (yaml.YAMLError, ValueError):
        raise DecafError("not a text file; save it as UTF-8 YAML or JSON", source) from None
    finally:
        for warning in warnings:
            warn(warning)


def dump(data: Any) -> str:
    """YAML that `parse` reads back unchanged."""
    import yaml

    return yaml.dump(data, Dumper=_dumper(), sort_keys=False, allow_unicode=True, width=100)


@functools.cache
def _dumper() -> type[Any]:
    import yaml

    def sequence(dumper: yaml.SafeDumper, values: list[Any]) -> yaml.Node:
        flow = not any(isinstance(value, dict) for value in values)
        return dumper.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=flow)

    base = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    made: type[Any] = type("Dumper", (base,), {"ignore_aliases": lambda *_: True})
    made.add_representer(list, sequence)
    return made


def decode(data: bytes) -> str:
    encoding = next((name for bom, name in BOMS if data.startswith(bom)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    # Bytes in a legacy encoding are harmless in a comment, and _Builder refuses them elsewhere.
    return data.decode(encoding, errors="replace").rstrip("\x1a\0")


class _Builder:
    """Builds from the parser's events, so that a limit stops a hostile file at once."""

    def __init__(self, events: Iterator[Any], source: str, warn: Warn) -> None:
        self._events, self._source, self._warn = events, source, warn
        self._anchors: dict[str, Item] = {}
        self._values = 0

    def document(self) -> Item:
        found = Item(None, 1)
        for event in self._events:
            if _kind(event) == "DocumentStartEvent":
                item = self._item(next(self._events), ())
                if item.value is not None:
                    if found.value is not None:
                        raise self._error(event, "a second document starts here; keep only one")
                    found = item
        return found

    def _error(self, event: Any, cause: str) -> DecafError:
        return DecafError(cause, f"{self._source}:{event.start_mark.line + 1}")

    def _item(self, event: Any, path: tuple[str, ...]) -> Item:
        kind, line = _kind(event), event.start_mark.line + 1
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} needs an anchor that ends before it")
            anchored = self._anchors[event.anchor]
            self._count(event, anchored.size, len(path) + anchored.depth)
            return type(anchored)(anchored.value, line)
        self._count(event, 1, len(path) + (kind != "ScalarEvent"))
        if event.tag not in PLAIN_TAGS:
            tag = event.tag.replace(CORE, "!!")
            raise self._error(event, f"Decaf does not know the tag {tag}; write the value itself")
        if kind == "ScalarEvent" and not (event.value or event.style or event.tag):
            item: Item = Blank(None, line)
        elif kind == "ScalarEvent":
            item = Item(self._scalar(event), line)
        elif kind == "SequenceStartEvent":
            children = enumerate(self._until("SequenceEndEvent"))
            item = Item([self._item(child, (*path, f"[{n}]")) for n, child in children], line)
        else:
            item = Item(self._mapping(path), line)
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _scalar(self, event: Any) -> str | None:
        text: str = event.value
        if not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if "\ufffd" in text:
            raise self._error(event, "this line is not valid UTF-8; save the file as UTF-8")
        return None if not event.style and event.tag != f"{CORE}str" and text in NULLS else text

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        if depth > MAX_DEPTH:
            raise self._error(event, f"values are nested more than {MAX_DEPTH} deep; flatten them")
        if self._values > MAX_VALUES:
            raise self._error(event, f"more than {MAX_VALUES:,} values, counting aliases expanded")

    def _until(self, end: str) -> Iterator[Any]:
        while _kind(event := next(self._events)) != end:
            yield event

    def _mapping(self, path: tuple[str, ...]) -> dict[str, Item]:
        own: dict[str, Item] = {}
        inherited: dict[str, Item] = {}
        for event in self._until("MappingEndEvent"):
            key = self._item(event, path).value
            if not isinstance(key, str):
                raise self._error(event, "a key must be plain text")
            here = (*path, f".{key}")
            item = self._item(next(self._events), here)
            if isinstance(item, Blank):
                fix = "fill it in, delete the line, or write null to remove what it inherits"
                self._warn(str(self._error(event, f"{_name(here)} has no value; {fix}")))
            if key == "<<":
                for block in item.value if isinstance(item.value, list) else [item]:
                    if not isinstance(block.value, dict):
                        raise self._error(event, "<< merges only blocks of keys")
                    inherited = {**block.value, **inherited}
            elif key in own:
                first = own[key].line
                raise self._error(event, f"duplicate key {_name(here)}; line {first} has it too")
            else:
                own[key] = type(item)(item.value, event.start_mark.line + 1)
        for key, item in inherited.items():
            if isinstance(own.get(key), Blank) and isinstance(item.value, (dict, list)):
                del own[key]  # An empty heading takes nothing away from what << has merged.
        return {**inherited, **own}


def _name(path: tuple[str, ...]) -> str:
    return quote("".join(path).lstrip("."))


def _kind(event: Any) -> str:
    return type(event).__name__
