"""Converge GPUs on a MIG layout. This edits the driver's layer, as NVML's own calls do."""

from __future__ import annotations

from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree
from decaf_model.changes import settings
from decaf_model.node.node import Node
from decaf_model.spec import mig
from decaf_model.spec.fields import GPU_INSTANCES


def read(item: Item) -> list[Tree]:
    """Read a list as in `mig.gpu_instances`, where a bare name will do for an entry."""
    if isinstance(item.value, list):
        item = Item([_as_block(entry) for entry in item.value])
    return GPU_INSTANCES.read(item, "instances", Reader())


def _as_block(entry: Item) -> Item:
    return Item({"profile": entry}) if isinstance(entry.value, str) else entry


def converge(node: Node, index: int, entries: list[Tree] | None) -> Node:
    """Give a GPU these instances, or with None turn MIG off.

    A GPU that offers the wanted devices is left alone, wherever they sit.
    """
    try:
        return _converge(node, index, entries)
    except DecafError as error:
        raise DecafError(f"mig: GPU {index}: {error.cause}") from None


def _converge(node: Node, index: int, entries: list[Tree] | None) -> Node:
    gpu = node.as_set(index)
    enable = entries is not None
    if enable and not gpu.mig_profiles:
        raise DecafError(mig.NO_PROFILES)
    wanted = mig.arrange(gpu.mig_profiles, entries or [])
    present = node.mig_layout(gpu)
    has_the_mode = enable == gpu.is_enabled("mig.mode_current")
    is_converged = has_the_mode and mig.shape(wanted) == mig.shape(present)
    other_mode_is_pending = gpu.text("mig.mode_pending") == ("disabled" if enable else "enabled")
    if is_converged and not other_mode_is_pending:
        return node
    if not is_converged and gpu.processes:
        raise DecafError("it is in use; remove its processes first")
    values = dict(node.settings_of(index).values)
    values["mig.mode_current"] = values["mig.mode_pending"] = int(enable)
    return settings.with_settings(node, index, values, present if is_converged else wanted)
