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
    """A list as in `mig.gpu_instances`, where a bare name will do for an entry."""
    if isinstance(item.value, list):
        item = Item([Item({"profile": x}) if isinstance(x.value, str) else x for x in item.value])
    return GPU_INSTANCES.read(item, "instances", Reader())


def state_of(node: Node, index: int) -> Tree:
    gpu = node.as_set(index)
    return {
        "mode": "enabled" if gpu.is_enabled("mig.mode_current") else "disabled",
        "instances": [{"profile": x.profile, "start": x.start} for x in node.mig_layout(gpu)],
        "devices": [device._asdict() for device in node.mig_devices(gpu)],
    }


def converge(node: Node, index: int, entries: list[Tree] | None) -> Node:
    """None turns MIG off. A GPU that offers the wanted devices is left alone, wherever they sit."""
    try:
        return _converge(node, index, entries)
    except DecafError as error:
        raise DecafError(f"mig: GPU {index}: {error.cause}") from None


def _converge(node: Node, index: int, entries: list[Tree] | None) -> Node:
    gpu, enable = node.as_set(index), entries is not None
    if enable and not gpu.mig_profiles:
        raise DecafError(mig.NO_PROFILES)
    wanted, present = mig.arrange(gpu.mig_profiles, entries or []), node.mig_layout(gpu)
    same = enable == gpu.is_enabled("mig.mode_current") and mig.shape(wanted) == mig.shape(present)
    if same and gpu.text("mig.mode_pending") != ("disabled" if enable else "enabled"):
        return node
    if not same and gpu.processes:
        raise DecafError("it is in use; remove its processes first")
    modes = dict.fromkeys(("mig.mode_current", "mig.mode_pending"), int(enable))
    values = {**node.settings_of(index).values, **modes}
    return settings.with_settings(node, index, values, present if same else wanted)
