"""Read changes, from the command line or a batch document, and apply them as one."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from decaf_model.base.clock import Now
from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.kinds import BOOL, Enum, Kind, Reader, Text, Version
from decaf_model.base.schema import Block, Field, List
from decaf_model.base.tree import Tree
from decaf_model.changes import pruning, recording, visibility
from decaf_model.changes.edit import Command, Draft, Edit, find_targets
from decaf_model.node.definition import Fault
from decaf_model.node.fault import ALL, REPLACEMENT, Target
from decaf_model.node.node import Node
from decaf_model.node.records import Actor, Step
from decaf_model.spec import mig
from decaf_model.spec.fields import MAX_GPUS

# The module that has each command. A run imports only those that it uses.
COMMANDS = {
    name: module
    for module, names in {
        "failures": "fail nvlink-error sram-ecc fabric-health",
        "named": "fault xid",
        "pins": "temp power fan util clocks throttle pstate",
        "processes": "process",
        "general": "set reset",
    }.items()
    for name in names.split()
}
MAX_CHANGES = 10_000
_OF_MIG = {"mig", "memory"}
_NAME = Enum.of(" ".join(COMMANDS))
_STATE = Field("state", Enum.of("present absent"))
_TARGETS = List(Text(255), MAX_GPUS, loose=True)
_TARGETS.expects = "an index, all, a UUID or a PCI address"


class Change(NamedTuple):
    command: Command
    targets: list[str]
    absent: bool
    args: Tree
    where: str


@functools.cache
def command_of(name: str) -> Command:
    module = __import__(f"{__package__}.{COMMANDS[name]}", fromlist=["COMMANDS"])
    commands: tuple[Command, ...] = module.COMMANDS
    return next(command for command in commands if command.name == name)


@functools.cache
def _keys(name: str, *, absent: bool) -> Block:
    params = command_of(name).params
    if absent and name != "set":
        params = tuple(Field(param.path, param.kind) for param in params)
    gpu = Field("gpu", _TARGETS, required=name not in ("reset", "fault"))
    return Block(Field("command", _NAME), gpu, _STATE, *params)


class ChangeKind(Kind):
    expects = "a block with command and gpu"

    def read(self, item: Item, path: str, reader: Reader) -> Change:
        if not isinstance(item.value, dict):
            raise self.mismatch(item, path, reader)
        name = _NAME.read(item.value.get("command", Item(None, item.line)), "command", reader)
        absent = _STATE.read(item.value.get("state", Item(None)), "state", reader) == "absent"
        args = _keys(name, absent=absent).read(item, name, reader)
        targets = [ALL] if args.get("gpu") is None else args["gpu"]
        return Change(command_of(name), targets, absent, args, reader.where(item))


class Definitions(Kind):
    """Users' own faults: one definition, or a list of them."""

    expects = "a list of faults' definitions"

    def read(self, item: Item, path: str, reader: Reader) -> list[Fault]:
        from decaf_model.faults import format

        return format.read_own(item, path, reader)

    def schema(self) -> Tree:
        return {
            "anyOf": [{"$ref": "fault.json"}, {"type": "array", "items": {"$ref": "fault.json"}}]
        }


class Batch(NamedTuple):
    """With `exclusive`, all that the changes do not make is removed, apart from damage.

    `definitions` are faults that only these changes know.
    """

    changes: list[Change]
    exclusive: bool = False
    definitions: Mapping[str, Fault] = {}

    @classmethod
    def read(cls, item: Item, source: str = "") -> Batch:
        if not isinstance(item.value, dict):
            return cls(_CHANGES.read(item, "", Reader(source)))
        batch = BATCH.read(item, "", Reader(source))
        definitions = {fault.name: fault for fault in batch.get("definitions") or ()}
        return cls(batch["changes"], bool(batch.get("exclusive")), definitions)

    @property
    def starts_afresh(self) -> bool:
        """Whether the outcome does not depend on the overrides in force."""
        first = self.changes[0] if self.changes else None
        resets = first is not None and first.command.name == "reset"
        return self.exclusive or (resets and ALL in map(str.lower, self.changes[0].targets))

    @property
    def cause(self) -> str:
        """What the journal says has made these changes."""
        return "reset" if any(x.command.name == "reset" for x in self.changes) else "command"

    @property
    def has_ids(self) -> bool:
        """Whether `apply` needs `sent`: the GPUs and ids of Xids that were sent."""
        return any(x.command.name == "xid" and x.args.get("id") for x in self.changes)

    def apply(
        self,
        node: Node,
        now: Now,
        actor: Actor,
        warn: Warn,
        sent: Collection[tuple[Target, str | None]] = (),
        own_faults: Sequence[Mapping[str, Fault]] = (),
    ) -> Node:
        faults = [sorted(x.args.items()) for x in self.changes if x.command.name == "fault"]
        checksum = zlib.crc32(ascii(faults).encode())
        draft = Draft(node, now, warn, sent, checksum, [self.definitions, *own_faults])
        if self.exclusive:
            draft.layers.clear()
            draft.faults.clear()
        for change in self.changes:
            step = change.command.undo if change.absent else change.command.write
            try:
                for target in find_targets(node.profile, change.targets):
                    step(Edit(draft, target), change.args)
            except DecafError as error:
                raise DecafError(error.cause, change.where) from None
        before, node = node, draft.finished()
        node.overrides.require_known_faults()
        pruning.require_faults_fit(node)
        check_layouts(node)
        visibility.require_visible(before, node)
        visibility.require_no_fault_wins(before, node, draft.asked)
        if draft.replaced:
            history = node.history.with_storms_ended(lambda x: bool({ALL, x.gpu} & draft.replaced))
            node = node._replace(history=history)
        node = _with_replacements(before, node, draft.replaced, actor, now)
        return recording.record_changes(node, self.cause, now)


def _with_replacements(
    before: Node, after: Node, targets: Collection[Target], actor: Actor, now: Now
) -> Node:
    """Record a step for each GPU that `reset` has named and changed. One of all is no repair."""
    if ALL in targets:
        return after
    for index in after.profile.indexes:
        if index in targets and _bearing_on(before, index) != _bearing_on(after, index):
            step = Step(REPLACEMENT, actor, index)
            after = after._replace(journal_state=after.journal_state.with_step(step, now))
    return after


def _bearing_on(node: Node, index: int) -> tuple[object, ...]:
    overrides = node.overrides
    faults = [entry for entry in overrides.faults if entry.gpu == index]
    return node.overridden(index).fields, overrides.damage.get(index), faults


def check_layouts(node: Node) -> None:
    """Refuse a MIG layout that its GPU cannot have."""
    own = [index for index, layer in node.overrides.devices.items() if layer.keys() & _OF_MIG]
    for index in node.profile.indexes:
        is_changed = index in own or node.overrides.all.keys() & _OF_MIG
        if is_changed and node.overridden(index).has(mig.LAYOUT):
            mig.check_layout(node.overridden(index).fields)


_CHANGES = List(ChangeKind(), MAX_CHANGES)
BATCH = Block(
    Field("version", Version(1)),
    Field("exclusive", BOOL),
    Field("definitions", Definitions()),
    Field("changes", _CHANGES, required=True),
)
