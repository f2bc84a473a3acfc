"""Read changes, from the command line or a batch document, and apply them as one."""

from __future__ import annotations

from typing import Any, NamedTuple

from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.kinds import BOOL, Enum, Kind, Reader, Text, Version
from decaf_model.base.schema import Block, Field, List
from decaf_model.base.tree import Tree, clone, flatten, get
from decaf_model.changes import faults, general, named, pins, processes, settings
from decaf_model.changes.edit import Command, Edit, find_target
from decaf_model.faults.catalogue import FAULTS
from decaf_model.faults.entries import ALL
from decaf_model.faults.symptoms import applied
from decaf_model.spec import overrides
from decaf_model.spec.fields import MAX_GPUS

COMMANDS = {
    command.name: command
    for module in (faults, named, pins, processes, general)
    for command in module.COMMANDS
}
MAX_CHANGES = 10_000
_NAME = Enum.of(" ".join(COMMANDS))
_STATE = Enum.of("present absent")
_TARGETS = List(Text(255), MAX_GPUS, loose=True)
_TARGETS.expects = "an index, all or a UUID"


class Change(NamedTuple):
    command: Command
    targets: list[str]
    absent: bool
    args: Tree
    where: str


class ChangeKind(Kind):
    expects = "a block with command and gpu"

    def read(self, item: Item, path: str, reader: Reader) -> Change:
        if not isinstance(item.value, dict):
            raise self.mismatch(item, path, reader)
        name = _NAME.read(item.value.get("command", Item(None, item.line)), "command", reader)
        command = COMMANDS[name]
        state = Field("state", _STATE)
        absent = state.read(item.value.get("state", Item(None)), "state", reader) == "absent"
        params = command.params
        if absent and name != "set":
            params = tuple(Field(param.path, param.kind) for param in params)
        gpu = Field("gpu", _TARGETS, required=name not in ("reset", "fault"))
        args = Block(Field("command", _NAME), gpu, state, *params).read(item, name, reader)
        fault = FAULTS.get(args.get("name", "")) if name == "fault" else None
        placed = (fault and fault.whole_node) or args.get("hca") is not None
        if name == "fault" and args.get("gpu") is None and not placed:
            raise reader.error(item, "fault.gpu", f"missing; give {_TARGETS.expects}")
        targets = [ALL] if args.get("gpu") is None else args["gpu"]
        return Change(command, targets, absent, args, reader.error(item, "", "").where)


class Batch(NamedTuple):
    """With `exclusive`, all that the changes do not make is removed, apart from damage."""

    changes: list[Change]
    exclusive: bool = False

    @classmethod
    def read(cls, item: Item, source: str = "") -> Batch:
        if not isinstance(item.value, dict):
            return cls(_CHANGES.read(item, "", Reader(source)))
        batch = BATCH.read(item, "", Reader(source))
        return cls(batch["changes"], bool(batch.get("exclusive")))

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
        """Whether `apply` needs the node's `sent`: the GPUs and ids of Xids that were sent."""
        return any(x.command.name == "xid" and x.args.get("id") for x in self.changes)

    def apply(self, node: Tree, warn: Warn) -> Tree:
        profile, document = node["profile"], clone(node["overrides"])
        if self.exclusive:
            document = {"damage": document.get("damage")}
        for change in self.changes:
            try:
                for text in change.targets:
                    edit = Edit(profile, document, find_target(profile, text), warn, node)
                    step = change.command.undo if change.absent else change.command.write
                    step(edit, change.args)
                    _warn_if_shadowed(edit)
            except DecafError as error:
                raise DecafError(error.cause, change.where) from None
        settings.check_layouts(profile, document)
        return overrides.tidy(document)


def _warn_if_shadowed(edit: Edit) -> None:
    wanted: dict[str, Any] = flatten({path: get(edit.bucket, path) for path in edit.written})

    def differs(gpu: Tree) -> bool:
        return any(get(gpu, path) != value for path, value in wanted.items() if value is not None)

    if wanted and edit.target == ALL:
        mend = "`reset --gpu INDEX` removes it"
        edit.warn_where(differs, f"its own override wins over the one for all; {mend}")
    if wanted and (edit.document.get("faults") or edit.document.get("damage")):
        edit.warn_where(
            lambda gpu: differs(applied(edit.profile, edit.document, gpu)) and not differs(gpu),
            "a named fault or its damage changes this too; see `status`",
        )


_CHANGES = List(ChangeKind(), MAX_CHANGES)
BATCH = Block(
    Field("version", Version(1)),
    Field("exclusive", BOOL),
    Field("changes", _CHANGES, required=True),
)
