"""The driver's own layer of a GPU: what NVML's setters and `nvml-mock-ctl mig` have set."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from decaf_model.base.kinds import Bool, Enum
from decaf_model.base.tree import Tree
from decaf_model.spec import mig
from decaf_model.spec.fields import DEVICE


class GpuSettings(NamedTuple):
    """A setting lies over the overrides until what it inherits changes: the last writer wins.

    values:    by field path, as the state file encodes them.
    layout:    the MIG instances, once they have been changed.
    inherited: what the profile and the overrides had under each of those, when it was set.
    """

    values: Mapping[str, int]
    layout: mig.Layout | None
    inherited: Mapping[str, list[object]]

    @property
    def shown(self) -> Tree:
        """Return the values as a profile spells them."""
        return {path: _decode(path, value) for path, value in self.values.items()}


NO_SETTINGS = GpuSettings({}, None, {})


def _decode(path: str, value: int) -> object:
    field = DEVICE.find(path)
    if field and isinstance(field.kind, Enum):
        return next((name for name, code in field.kind.codes.items() if code == value), value)
    return bool(value) if field and isinstance(field.kind, Bool) else value
