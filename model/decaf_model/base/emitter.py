"""Write YAML without PyYAML, whose import alone would add a quarter to a command's time."""

from __future__ import annotations

import json
from collections.abc import Iterator

from decaf_model.base.tree import Tree

_NOT_TEXT = ("true", "false", "yes", "no", "y", "n", "on", "off", "null")


def emit(document: Tree) -> str:
    return "".join(_lines(document, ""))


def _lines(block: Tree, indent: str) -> Iterator[str]:
    for key, value in block.items():
        if value and isinstance(value, dict):
            yield f"{indent}{_inline(key)}:\n"
            yield from _lines(value, f"{indent}  ")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            yield f"{indent}{_inline(key)}:\n"
            yield from (f"{indent}- {_inline(entry)}\n" for entry in value)
        else:
            yield f"{indent}{_inline(key)}: {_inline(value)}\n"


def _inline(value: object) -> str:
    """Return a value on one line, as JSON, which is YAML too. Plain words get no quotes."""
    if isinstance(value, dict):
        pairs = [f"{_inline(key)}: {_inline(inner)}" for key, inner in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if not isinstance(value, str):
        text = json.dumps(value)
        # To PyYAML, 1e-05 is text.
        return text.replace("e", ".0e") if isinstance(value, float) and "." not in text else text
    word = value.replace("-", "_").replace(".", "_")
    if word.isascii() and word.isidentifier() and word[0].isalpha():
        return f'"{value}"' if value.lower() in _NOT_TEXT else value
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    return character if character.isprintable() else f"\\U{ord(character):08x}"
