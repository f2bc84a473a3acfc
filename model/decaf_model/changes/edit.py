"""What commands are made of: a draft of the overrides, and an editor for one target in it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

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
    word = text.strip().lower()
    if word == ALL:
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


def find_indexes(profile: Profile, texts: Iterable[str]) -> list[int]:
    """Return the indexes of the GPUs that these words name, in order."""
    targets = find_targets(profile, texts)
    return [index for index in profile.indexes if index in targets or ALL in targets]


class Draft:
    """The overrides while they are edited. `node` keeps those that it had.

    sent:        the GPUs and ids of the Xids that the journal has.
    batch:       a checksum of the faults that are asked for together.
    definitions: users' own faults by name, of which the first that has a name counts.
    before:      the entries that each target had at the start, and `faults` those that it has now.
    asked:       the entries that this batch has asked for, new or not.
    replaced:    the targets that were reset.
    written:     the paths that this batch has written for each GPU by itself.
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
        self.node = node
        self.now = now
        self.warn = warn
        self.sent = sent
        self.batch = batch
        self.definitions = definitions
        self.layers: dict[Target, Tree] = {ALL: node.overrides.all}
        self.layers.update(node.overrides.devices.items())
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

    @property
    def shared(self) -> Tree:
        """Return the layer for all GPUs, to be read."""
        return self.layers.get(ALL, {})

    def layer(self, target: Target) -> Tree:
        """Return a target's layer, to be edited in place."""
        if target not in self._copied or target not in self.layers:
            self._copied.add(target)
            self.layers[target] = tree.clone(self.layers.get(target, {}))
        return self.layers[target]

    def gpu(self, index: int) -> Gpu:
        """Return a GPU as it stands, before its named faults."""
        return self.node.profile.gpus[index].under(self.shared, self.layers.get(index, {}))

    def as_set(self, index: int) -> Gpu:
        return self.gpu(index).showing(self.node.settings_of(index).shown)

    def in_profile(self, path: str) -> list[Any]:
        """Return the profile's value of a field for each GPU."""
        if path not in self._in_profile:
            self._in_profile[path] = [gpu.value(path) for gpu in self.node.profile.gpus]
        return self._in_profile[path]

    def unshare(self, block: str) -> None:
        """Move a block of the overrides for all GPUs into each one's layer. No reading changes."""
        if block not in self.shared:
            return
        shared = self.layer(ALL).pop(block)
        for gpu in self.node.profile.gpus:
            layer = self.layer(gpu.index)
            if block in layer:
                layer[block] = layers.combined(gpu.value(block), shared, layer[block])
            else:
                layer[block] = tree.clone(shared) if isinstance(shared, dict) else shared

    def finished(self) -> Node:
        """Return the node with these overrides, and with timers for the faults asked for."""
        devices = {index: layer for index, layer in self.layers.items() if layer and index != ALL}
        faults = list(itertools.chain.from_iterable(self.faults.values()))
        overrides = Overrides(self.shared, devices, self.damage, ()).with_faults(faults)
        node = self.node.with_overrides(overrides)
        timers = dict(node.timers)
        for entry in faults:
            if entry in self.asked and (entry.is_timed or entry.key in node.timers):
                timer = timing.timer_of(node, entry, self.now)
                timers[entry.key] = timer._replace(batch=self.batch)
        return node._replace(timers=timers)


class Edit:
    """Edits one target of a draft."""

    def __init__(self, draft: Draft, target: Target) -> None:
        self.draft = draft
        self.target = target
        self.warn = draft.warn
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
        for gpu_edit in self.overriding(path):
            written = self.draft.written.get(gpu_edit.indexes[0], ())
            if any(layers.overlap(path, other) for other in written):
                continue
            if layers.removed_block(gpu_edit.layer, path):
                gpu_edit._write(path, value)  # Its null would hide the path too.
            gpu_edit.drop(path)

    def _write(self, path: str, value: Any) -> None:
        """Store a value. In a block that this layer has removed, the other keys stay removed."""
        block = layers.removed_block(self.layer, path)
        while block:
            removed: Tree = {}
            for inherited in self.inherited(block):
                if isinstance(inherited, dict):
                    removed.update(dict.fromkeys(inherited))
            tree.put(self.layer, block, removed)
            block = layers.removed_block(self.layer, path)
        tree.put(self.layer, path, value)

    def drop(self, *paths: str) -> None:
        """Delete paths from this layer and, for `all`, from each GPU's own."""
        for edit in (self, *self.overriding(*paths)):
            for path in paths:
                tree.drop(edit.layer, path)

    def revert(self, *paths: str) -> None:
        """Give the targeted GPUs the profile's values again, whichever layer had changed them."""
        if self.target != ALL:
            for path in paths:
                if tree.has(self.draft.shared, path):
                    self.draft.unshare(top_of(path))
        self.drop(*paths)

    def restore(self, path: str, value: Any) -> None:
        """Give one GPU's field a value, with an override only if it does not inherit that."""
        self.drop(path)
        has_block = "." not in path or self.inherited(top_of(path))[0] is not None
        if not has_block or (self.inherited(path)[0] or default_of(path)) != value:
            self.put(path, value)

    def gpus(self) -> list[Gpu]:
        return [self.draft.gpu(index) for index in self.indexes]

    def inherited(self, path: str) -> list[Any]:
        """Return what each targeted GPU has at `path` in the layers under this one."""
        if self.target == ALL:
            return self.draft.in_profile(path)
        return [self.profile.gpus[self.target].under(self.draft.shared).value(path)]

    def overriding(self, *paths: str) -> list[Edit]:
        """Return, for `all`, an editor for each GPU whose layer has the block of one of these."""
        if self.target != ALL:
            return []
        blocks = {top_of(path) for path in paths}
        return [
            Edit(self.draft, index)
            for index in self.indexes
            if not blocks.isdisjoint(self.draft.layers.get(index, ()))
        ]

    def remove_faults(self, is_meant: Callable[[FaultEntry], object]) -> None:
        for target, entries in list(self.draft.faults.items()):
            if self.target in (ALL, target):
                self.draft.faults[target] = [entry for entry in entries if not is_meant(entry)]

    def warn_of(self, gpus: Iterable[Gpu], message: str) -> None:
        indexes = [str(gpu.index) for gpu in gpus]
        if indexes:
            self.warn(f"GPU {','.join(indexes)}: {message}")


class ChangeRequest:
    """What one change asks for. Each command is a subclass, listed in its module's COMMANDS.

    It is made from the values of `params`, which their kinds have read, and keeps them as typed
    attributes. For `state: absent` any of them may be missing.
    """

    command: ClassVar[str]
    params: ClassVar[tuple[Field, ...]]
    needs_sent_xids = False  # Its draft must have `sent`, which takes a reading of the journal.
    resets_settings = False

    def __init__(self, arguments: Tree) -> None:
        raise NotImplementedError

    def apply(self, edit: Edit) -> None:
        """Make the change for one target."""
        raise NotImplementedError

    def undo(self, edit: Edit) -> None:
        """Revert the change for one target, for `state: absent`."""
        raise NotImplementedError


def asks_to_clear(command: str, clearing_word: str, words: list[str]) -> bool:
    """Return whether `words` is the one word that clears, which must stand by itself."""
    if not words:
        raise DecafError(f"{command}: the list is empty; give {clearing_word} to clear it")
    if clearing_word in words and set(words) != {clearing_word}:
        raise DecafError(f"{command}: {clearing_word} clears the others; give it on its own")
    return clearing_word in words
