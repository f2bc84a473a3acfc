"""`set`, which reaches any field, and `reset`."""

from __future__ import annotations

from decaf_model.base.document import Item
from decaf_model.base.errors import nearest
from decaf_model.base.kinds import BOOL, Kind, Reader
from decaf_model.base.schema import Block, Field, join
from decaf_model.base.tree import Tree, drop, get
from decaf_model.changes import layers, settings, visibility
from decaf_model.changes.edit import Command, Edit
from decaf_model.node.fault import ALL
from decaf_model.spec.fields import DEVICE_FIELDS, MASKED_BY
from decaf_model.spec.overrides import IDENTITY_FIX, IDENTITY_PATHS, LAYER

UNREPORTED = [field.path for field in DEVICE_FIELDS if not field.reported]


class Assignments(Kind):
    """Device keys, dotted or nested, read into values by path."""

    expects = "a block of key.path: value"

    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        if not isinstance(item.value, dict) or not item.value:
            raise self.mismatch(item, path, reader)
        return self._collect(item.value, "", reader)

    def _collect(self, items: dict[str, Item], prefix: str, reader: Reader) -> Tree:
        values = {}
        for key, item in items.items():
            path = join(prefix, key)
            field = LAYER.find(path)
            nested = isinstance(item.value, dict) and item.value
            if (
                isinstance(item.value, dict)
                and nested
                and (not field or isinstance(field.kind, Block))
            ):
                values.update(self._collect(item.value, path, reader))
                continue
            if any(f"{identity}.".startswith(f"{path}.") for identity in IDENTITY_PATHS):
                raise reader.error(item, path, IDENTITY_FIX)
            if not field and path.startswith(("features.", "grace_superchip.")):
                field = LAYER.keys["features"]
            if not field:
                hint = nearest(path, (row.path for row in LAYER.fields))
                raise reader.error(item, path, f"unknown key; the nearest valid key is '{hint}'")
            values[path] = field.read(item, path, reader)
        return values


def _set(edit: Edit, args: Tree) -> None:
    for path, value in args["values"].items():
        edit.put(path, value)
    for path, value in args["values"].items():
        _unmask(edit, path, args["values"])
        _drop_setting(edit, path, value)
        if any(layers.overlap(path, unreported) for unreported in UNREPORTED):
            edit.warn(f"{path} is kept, but no NVML call reports it")


def _unmask(edit: Edit, path: str, values: Tree) -> None:
    """Switch off the dynamic metric that would be read instead, unless `values` are about it."""
    block = MASKED_BY.get(path)
    if not block or any(layers.overlap(block, other) for other in values):
        return
    if any(visibility.is_masked(gpu, path, values[path]) for gpu in edit.gpus()):
        edit.put(block, None)


def _drop_setting(edit: Edit, path: str, value: object) -> None:
    """Undo what an NVML setter has laid over this field since it was last given this value."""
    for index in edit.indexes:
        own = edit.draft.node.settings_of(index)
        if path in own.values and own.shown[path] != value == edit.draft.gpu(index).value(path):
            kept = {other: number for other, number in own.values.items() if other != path}
            edit.draft.node = settings.with_settings(edit.draft.node, index, kept, own.layout)


def _unset(edit: Edit, args: Tree) -> None:
    for path in args["values"]:
        edit.revert(path)
        if path in MASKED_BY:
            _restore_dynamic(edit, MASKED_BY[path])


def _restore_dynamic(edit: Edit, block: str) -> None:
    """Switch a dynamic metric on again, once none of the readings that it masks is overridden."""
    if edit.target != ALL and get(edit.draft.layers.get(ALL), block, {}) is None:
        edit.draft.unshare("dynamic_metrics")
    statics = [path for path, masking in MASKED_BY.items() if masking == block]
    for layer in (edit, *edit.overriding(block)):
        is_off = get(layer.layer, block, {}) is None
        if is_off and all(get(layer.layer, path) is None for path in statics):
            drop(layer.layer, block)


def _restore_settings(edit: Edit) -> None:
    """Persistence mode stays, as it follows the daemon."""
    from decaf_model.changes import lifecycle

    for index in edit.indexes:
        own = edit.draft.node.settings_of(index).values
        kept = {path: own[path] for path in own.keys() & {lifecycle.PERSISTENCE}}
        edit.draft.node = settings.with_settings(edit.draft.node, index, kept, None)


def _reset(edit: Edit, args: Tree) -> None:
    draft = edit.draft
    if args.get("settings"):
        _restore_settings(edit)
    draft.replaced.add(edit.target)
    if edit.target == ALL:
        for part in (draft.layers, draft.damage, draft.faults):
            part.clear()
        return
    for block in list(draft.layers.get(ALL, ())):
        draft.unshare(block)
    edit.layer.clear()
    draft.damage.pop(edit.target, None)
    draft.faults.pop(edit.target, None)
    for entry in draft.faults.get(ALL, ()):
        edit.warn(f"{entry.fault.name} is the node's fault, and stays; `fault remove` ends it")


COMMANDS = (
    Command("set", (Field("values", Assignments(), required=True),), _set, _unset),
    Command("reset", (Field("settings", BOOL),), _reset, _reset),
)
