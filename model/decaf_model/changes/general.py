"""`set`, which reaches any field, and `reset`."""

from __future__ import annotations

from decaf_model.base.document import Item
from decaf_model.base.errors import nearest
from decaf_model.base.kinds import BOOL, Kind, Reader
from decaf_model.base.schema import Block, Field, join
from decaf_model.base.tree import Tree, drop, get
from decaf_model.changes import layers, settings, visibility
from decaf_model.changes.edit import ChangeRequest, Edit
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
            may_be_a_block = not field or isinstance(field.kind, Block)
            if isinstance(item.value, dict) and item.value and may_be_a_block:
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


class SetFields(ChangeRequest):
    command = "set"
    params = (Field("values", Assignments(), required=True),)

    def __init__(self, arguments: Tree) -> None:
        self.values_by_path: dict[str, object] = arguments["values"]

    def apply(self, edit: Edit) -> None:
        for path, value in self.values_by_path.items():
            edit.put(path, value)
        for path, value in self.values_by_path.items():
            self._unmask(edit, path)
            _drop_setting(edit, path, value)
            if any(layers.overlap(path, unreported) for unreported in UNREPORTED):
                edit.warn(f"{path} is kept, but no NVML call reports it")

    def _unmask(self, edit: Edit, path: str) -> None:
        """Switch off the dynamic metric that would be read instead, unless it is being set too."""
        block = MASKED_BY.get(path)
        if not block or any(layers.overlap(block, other) for other in self.values_by_path):
            return
        if any(visibility.is_masked(gpu, path, self.values_by_path[path]) for gpu in edit.gpus()):
            edit.put(block, None)

    def undo(self, edit: Edit) -> None:
        for path in self.values_by_path:
            edit.revert(path)
            if path in MASKED_BY:
                _restore_dynamic(edit, MASKED_BY[path])


def _drop_setting(edit: Edit, path: str, value: object) -> None:
    """Undo what an NVML setter has laid over this field since it was last given this value."""
    draft = edit.draft
    for index in edit.indexes:
        old = draft.node.settings_of(index)
        is_set_otherwise = path in old.values and old.shown[path] != value
        if is_set_otherwise and draft.gpu(index).value(path) == value:
            others = {other: number for other, number in old.values.items() if other != path}
            draft.node = settings.with_settings(draft.node, index, others, old.layout)


def _restore_dynamic(edit: Edit, block: str) -> None:
    """Switch a dynamic metric on again, once none of the readings that it masks is overridden."""
    if edit.target != ALL and get(edit.draft.shared, block, {}) is None:
        edit.draft.unshare("dynamic_metrics")
    static_paths = [path for path, masking in MASKED_BY.items() if masking == block]
    for target_edit in (edit, *edit.overriding(block)):
        layer = target_edit.layer
        is_off = get(layer, block, {}) is None
        if is_off and all(get(layer, path) is None for path in static_paths):
            drop(layer, block)


class ResetTarget(ChangeRequest):
    """Stands for a replacement: the target's overrides, faults and damage go."""

    command = "reset"
    params = (Field("settings", BOOL),)

    def __init__(self, arguments: Tree) -> None:
        self.resets_settings = bool(arguments.get("settings"))

    def apply(self, edit: Edit) -> None:
        draft = edit.draft
        if self.resets_settings:
            _restore_settings(edit)
        draft.replaced.add(edit.target)
        if edit.target == ALL:
            draft.layers.clear()
            draft.damage.clear()
            draft.faults.clear()
            return
        for block in list(draft.shared):
            draft.unshare(block)
        edit.layer.clear()
        draft.damage.pop(edit.target, None)
        draft.faults.pop(edit.target, None)
        for entry in draft.faults.get(ALL, ()):
            edit.warn(f"{entry.fault.name} is the node's fault, and stays; `fault remove` ends it")

    def undo(self, edit: Edit) -> None:
        self.apply(edit)


def _restore_settings(edit: Edit) -> None:
    """Drop every setting but persistence mode, which follows the daemon."""
    draft = edit.draft
    for index in edit.indexes:
        values = draft.node.settings_of(index).values
        kept = {path: value for path, value in values.items() if path == settings.PERSISTENCE}
        draft.node = settings.with_settings(draft.node, index, kept, None)


COMMANDS = (SetFields, ResetTarget)
