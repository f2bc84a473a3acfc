"""What commands are made of: a draft of the overrides, and an editor for one target in it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from decaf_model.base import tree
from decaf_model.base.clock import Now
from decaf_model.base.errors import DecafError, Warn, ignore, quote
from decaf_model.base.schema import Field
from decaf_model.base.tree import Tree
from decaf_model.changes import layers, timing
from decaf_model.node.definition import Fault
from decaf_model.node.fault import ALL, FaultEntry, Target
from decaf_model.node.gpu import Gpu, top_of
from decaf_model.node.node import Node
from decaf_model.node.overrides import Overrides
from decaf_model.node.profile import Profile
from decaf_model.spec.fields import default_of
from decaf_model.spec.pcie import full_address


def find_target(profile: Profile, text: str) -> Target:
    if (word := text.strip().lower()) == ALL:
        return ALL
    if ":" in word:
        return _at_address(profile, text)
    if word not in profile.index_by_word:
        raise DecafError(
            f"no GPU {quote(text)} on this node; give an index from 0 to {profile.indexes[-1]},"
            " all, a PCI address, or a UUID from `nvidia-smi -L`"
        )
    return profile.index_by_word[word]


def _at_address(profile: Profile, text: str) -> int:
    address = full_address(text)
    if address not in profile.index_by_bus_id:
        raise DecafError(
            f"no GPU at {quote(text)} on this node; give an index, all, a UUID, or a PCI address"
            f" such as {profile.gpus[0].bus_id}"
        )
    return profile.index_by_bus_id[address]


def find_targets(profile: Profile, texts: Iterable[str]) -> list[Target]:
    """Return the targets that these words name, so that no GPU is reached twice."""
    targets: list[Target] = [find_target(profile, text) for text in texts]
    return [ALL] if ALL in targets else list(dict.fromkeys(targets))


def find_indexes(profile: Profile, targets: Iterable[str]) -> list[int]:
    found = {find_target(profile, target) for target in targets}
    return [index for index in profile.indexes if index in found or ALL in found]


class Draft:
    """The overrides while they are edited. `node` keeps those that it had.

    sent:     the GPUs and ids of the Xids that the journal has.
    batch:    a checksum of the faults that are asked for together.
    definitions: users' own faults by name, of which the first that has a name counts.
    asked:    the entries that this batch has asked for, new or not.
    replaced: the targets that were reset.
    written:  the paths that this batch has written for each GPU by itself.
    """

    def __init__(
        self,
        node: Node,
        now: Now,
        warn: Warn = ignore,
        sent: Collection[tuple[Target, str | None]] = (),
        batch: int = 0,
        definitions: Sequence[Mapping[str, Fault]] = (),
    ) -> None:
        self.node, self.warn, self.sent, self.batch = node, warn, sent, batch
        self.now = now
        self.layers: dict[Target, Tree] = {ALL: node.overrides.all}
        self.layers.update(node.overrides.devices.items())
        self.definitions = definitions
        self.damage = dict(node.overrides.damage)
        self.before: dict[Target, list[FaultEntry]] = {}
        for entry in node.overrides.faults:
            self.before.setdefault(entry.gpu, []).append(entry)
        self.faults = dict(self.before)
        self.asked: set[FaultEntry] = set()
        self.replaced: set[Target] = set()
        self.written: dict[int, set[str]] = {}
        self._copied: set[Target] = set()
        self._in_profile: dict[str, list[Any]] = {}

    def layer(self, target: Target) -> Tree:
        """To be edited in place."""
        if target not in self._copied or target not in self.layers:
            self._copied.add(target)
            self.layers[target] = tree.clone(self.layers.get(target, {}))
        return self.layers[target]

    def gpu(self, index: int) -> Gpu:
        """As it stands, before its named faults."""
        layers = self.layers.get(ALL, {}), self.layers.get(index, {})
        return self.node.profile.gpus[index].under(*layers)

    def as_set(self, index: int) -> Gpu:
        return self.gpu(index).showing(self.node.settings_of(index).shown)

    def in_profile(self, path: str) -> list[Any]:
        if path not in self._in_profile:
            self._in_profile[path] = [gpu.value(path) for gpu in self.node.profile.gpus]
        return self._in_profile[path]

    def unshare(self, block: str) -> None:
        """Move a block of the overrides for all GPUs into each one's own. No reading changes."""
        if block not in self.layers.get(ALL, {}):
            return
        shared = self.layer(ALL).pop(block)
        for gpu in self.node.profile.gpus:
            own = self.layer(gpu.index)
            if block in own:
                own[block] = layers.combined(gpu.value(block), shared, own[block])
            else:
                own[block] = tree.clone(shared) if isinstance(shared, dict) else shared

    def finished(self) -> Node:
        devices = {index: own for index, own in self.layers.items() if own and index != ALL}
        overrides = Overrides(self.layers.get(ALL, {}), devices, self.damage, ())
        faults = [entry for own in self.faults.values() for entry in own]
        node = self.node.with_overrides(overrides.with_faults(faults))
        timers = {
            entry.key: timing.timer_of(node, entry, self.now)._replace(batch=self.batch)
            for entry in faults
            if entry in self.asked and (entry.is_timed or entry.key in node.timers)
        }
        return node._replace(timers={**node.timers, **timers})


class Edit:
    """Edits one target of a draft."""

    def __init__(self, draft: Draft, target: Target, warn: Warn | None = None) -> None:
        self.draft, self.target, self.warn = draft, target, warn or draft.warn
        self.profile = draft.node.profile
        self.indexes: Sequence[int] = self.profile.indexes if target == ALL else [target]

    @property
    def layer(self) -> Tree:
        return self.draft.layer(self.target)

    def put(self, path: str, value: Any) -> None:
        """Give every targeted GPU a value. Within a batch, a GPU's own value wins in any order."""
        self._write(path, value)
        if self.target != ALL:
            self.draft.written.setdefault(self.target, set()).add(path)
        for one in self.overriding(path):
            written = self.draft.written.get(one.indexes[0], ())
            if any(layers.overlap(path, other) for other in written):
                continue
            if layers.removed_block(one.layer, path):
                one._write(path, value)  # Its null would hide the path too.
            one.drop(path)

    def _write(self, path: str, value: Any) -> None:
        """Store a value. In a block that this bucket has removed, the other keys stay removed."""
        while block := layers.removed_block(self.layer, path):
            removed: Tree = {}
            for lower in self.inherited(block):
                if isinstance(lower, dict):
                    removed.update(dict.fromkeys(lower))
            tree.put(self.layer, block, removed)
        tree.put(self.layer, path, value)

    def drop(self, *paths: str) -> None:
        """Delete paths from this bucket and, for `all`, from each GPU's own."""
        for layer in (self, *self.overriding(*paths)):
            for path in paths:
                tree.drop(layer.layer, path)

    def revert(self, *paths: str) -> None:
        """Give the targeted GPUs the profile's values again, whichever layer had changed them."""
        if self.target != ALL:
            shared = self.draft.layers.get(ALL, {})
            for path in paths:
                if tree.get(shared, path, ...) is not ...:
                    self.draft.unshare(top_of(path))
        self.drop(*paths)

    def restore(self, path: str, value: Any) -> None:
        """Give one GPU's field a value, with an override only if the layers beneath need one."""
        self.drop(path)
        has_block = "." not in path or self.inherited(top_of(path))[0] is not None
        if not has_block or (self.inherited(path)[0] or default_of(path)) != value:
            self.put(path, value)

    def gpus(self) -> list[Gpu]:
        return [*map(self.draft.gpu, self.indexes)]

    def inherited(self, path: str) -> list[Any]:
        """What each targeted GPU has at `path` in the layers under this bucket."""
        if self.target == ALL:
            return self.draft.in_profile(path)
        return [self.profile.gpus[self.target].under(self.draft.layers.get(ALL, {})).value(path)]

    def each_gpu(self) -> list[Edit]:
        return [Edit(self.draft, index) for index in self.indexes]

    def overriding(self, *paths: str) -> list[Edit]:
        """For `all`, an editor for each GPU whose own bucket has the block of one of these."""
        blocks, layers = set(map(top_of, paths)), self.draft.layers
        own = (n for n in self.indexes if not blocks.isdisjoint(layers.get(n, ())))
        return [Edit(self.draft, index) for index in own] if self.target == ALL else []

    def remove_faults(self, is_meant: Callable[[FaultEntry], object]) -> None:
        faults = self.draft.faults
        for target in list(faults) if self.target == ALL else faults.keys() & {self.target}:
            faults[target] = [entry for entry in faults[target] if not is_meant(entry)]

    def warn_of(self, gpus: Iterable[Gpu], message: str) -> None:
        if indexes := [str(gpu.index) for gpu in gpus]:
            self.warn(f"GPU {','.join(indexes)}: {message}")


class Command(NamedTuple):
    """`write` makes the change. `undo` reverts it, for `state: absent`.

    Both get the values of `params`, which have been read by their kinds.
    """

    name: str
    params: tuple[Field, ...]
    write: Callable[[Edit, Tree], None]
    undo: Callable[[Edit, Tree], None]


def alone(command: str, word: str, words: list[str]) -> bool:
    """Whether `words` is the one word that clears, which must stand by itself."""
    if not words:
        raise DecafError(f"{command}: the list is empty; give {word} to clear it")
    if word in words and set(words) != {word}:
        raise DecafError(f"{command}: {word} clears the others; give it on its own")
    return word in words
