"""What commands are made of: a target, and an editor for that target's bucket."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from decaf_model.base import tree
from decaf_model.base.errors import DecafError, Warn, quote
from decaf_model.base.schema import Field
from decaf_model.base.tree import Tree
from decaf_model.faults.entries import ALL
from decaf_model.spec import overrides
from decaf_model.spec.fields import default_of


def find_target(profile: Tree, text: str) -> str:
    """`all`, or a GPU's index as text."""
    devices, word = profile["devices"], text.strip().lower()
    if word == ALL:
        return ALL
    for device in devices:
        if word in (str(device["index"]), f"{device['index']:02}", device["uuid"].lower()):
            return str(device["index"])
    raise DecafError(
        f"no GPU {quote(text)} on this node; give an index from 0 to {len(devices) - 1},"
        " all, or a UUID from `nvidia-smi -L`"
    )


def find_indexes(profile: Tree, targets: list[str]) -> list[int]:
    found = {find_target(profile, target) for target in targets}
    return [n for n in range(len(profile["devices"])) if {ALL, str(n)} & found]


class Edit:
    """Edits one bucket of `document`, in place. `node` is as it was before the batch."""

    def __init__(
        self, profile: Tree, document: Tree, target: str, warn: Warn, node: Tree | None = None
    ) -> None:
        self.node = node or {}
        self.profile, self.document, self.target, self.warn = profile, document, target, warn
        self.indexes = list(range(len(profile["devices"]))) if target == ALL else [int(target)]
        self.written: set[str] = set()
        buckets = document if target == ALL else document.setdefault("devices", {})
        self.bucket: Tree = buckets.setdefault(target, {})

    def put(self, path: str, value: Any) -> None:
        tree.put(self.bucket, path, value)
        self.written.add(path)

    def drop(self, *paths: str) -> None:
        for path in paths:
            tree.drop(self.bucket, path)

    def restore(self, path: str, value: Any) -> None:
        """Give one GPU's field a value, with an override only if the layers beneath need one."""
        self.drop(path)
        has_block = "." not in path or self.beneath(path.partition(".")[0])[0] is not None
        if not has_block or (self.beneath(path)[0] or default_of(path)) != value:
            self.put(path, value)

    def gpus(self) -> list[Tree]:
        """The targeted GPUs as they stand, before their named faults."""
        return [overrides.layered(self.profile, self.document, n) for n in self.indexes]

    def beneath(self, path: str) -> list[Any]:
        """What each targeted GPU has at `path` in the layers under this bucket."""
        lower = {} if self.target == ALL else {ALL: self.document.get(ALL, {})}
        return [tree.get(overrides.layered(self.profile, lower, n), path) for n in self.indexes]

    def each_gpu(self) -> list[Edit]:
        """For `all`, an editor for each GPU's own bucket."""
        indexes = self.indexes if self.target == ALL else []
        return [
            Edit(self.profile, self.document, str(index), self.warn, self.node) for index in indexes
        ]

    def warn_where(self, condition: Callable[[Tree], object], message: str) -> None:
        indexes = [str(gpu["index"]) for gpu in self.gpus() if condition(gpu)]
        if indexes:
            self.warn(f"GPU {','.join(indexes)}: {message}")


class Command(NamedTuple):
    """`write` makes the change. `undo` takes it back, for `state: absent`."""

    name: str
    params: tuple[Field, ...]
    write: Callable[[Edit, Tree], None]
    undo: Callable[[Edit, Tree], None]


def dropping(*paths: str) -> Callable[[Edit, Tree], None]:
    return lambda edit, _: edit.drop(*paths)


def alone(command: str, word: str, words: list[str]) -> bool:
    """Whether `words` is the one word that clears, which must stand by itself."""
    if not words:
        raise DecafError(f"{command}: the list is empty; give {word} to clear it")
    if word in words and set(words) != {word}:
        raise DecafError(f"{command}: {word} clears the others; give it on its own")
    return word in words
