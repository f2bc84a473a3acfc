"""Change the driver's own layer, and say what of it outlasts an override, a reset and a reload."""

from __future__ import annotations

from collections.abc import Mapping

from decaf_model.base.kinds import NOT_AVAILABLE
from decaf_model.base.schema import Field
from decaf_model.node.gpu import Gpu
from decaf_model.node.node import Node
from decaf_model.node.settings import GpuSettings
from decaf_model.spec import mig
from decaf_model.spec.fields import SETTABLE

PERSISTENCE = "persistence_mode"


def with_settings(
    node: Node, index: int, values: Mapping[str, int], layout: mig.Layout | None
) -> Node:
    """Replace one GPU's settings, and note what each of them now lies over."""
    paths = list(values)
    if layout is not None:
        paths.append(mig.LAYOUT)
    settings = dict(node.settings)
    if paths:
        inherited = {path: _inherited(node, index, path) for path in paths}
        settings[index] = GpuSettings(values, layout, inherited)
    else:
        settings.pop(index, None)
    return node._replace(settings=settings)


def current(node: Node) -> Node:
    """Drop the settings that a later profile or override has replaced."""
    settings = {}
    for index, old in node.settings.items():
        if index not in node.profile.indexes:
            continue
        unchanged = {}
        for path, inherited in old.inherited.items():
            if inherited == _inherited(node, index, path):
                unchanged[path] = inherited
        if unchanged:
            values = {path: value for path, value in old.values.items() if path in unchanged}
            layout = old.layout if mig.LAYOUT in unchanged else None
            settings[index] = GpuSettings(values, layout, unchanged)
    return node._replace(settings=settings)


def inforom_blocks(gpu: Gpu) -> list[str]:
    """Return the blocks whose modes the GPU's InfoROM holds."""
    blocks = ["ecc", "dram_encryption"]
    if gpu.text("architecture") == "ampere":
        blocks.append("mig")
    return blocks


def after_driver_reload(node: Node) -> Node:
    """Keep only what the InfoROM holds, and put pending modes into effect.

    `node` has no layers of overrides.
    """
    reloaded = node._replace(settings={})
    for index in node.settings.keys() & node.profile.indexes:
        gpu, old = node.profile.gpus[index], node.settings[index]
        values = {}
        for block in inforom_blocks(gpu):
            pending = f"{block}.mode_pending"
            if pending not in old.inherited:
                continue
            card_name, *_ = old.inherited[pending]
            if card_name == gpu.name and old.shown[pending] != gpu.value(pending):
                values[pending] = values[f"{block}.mode_current"] = old.values[pending]
        reloaded = with_settings(reloaded, index, values, None)
    return reloaded


def after_gpu_reset(node: Node, index: int) -> Node:
    """Drop a GPU's volatile settings and MIG instances, and put pending modes into effect."""
    old, gpu = node.settings_of(index), node.overridden(index)
    values = dict(old.values)
    for field in SETTABLE:
        if field.volatile:
            values.pop(field.path, None)
        elif field.pending:
            mode = values.get(field.path, _encoded(field, gpu.value(field.path)))
            pending = values.get(field.pending, _encoded(field, gpu.value(field.pending)))
            if mode is not None and pending is not None and mode != pending:
                values[field.path] = values[field.pending] = pending
    node = with_settings(node, index, values, old.layout)
    had_instances = old.layout or node.mig_layout(gpu)
    return with_settings(node, index, values, ()) if had_instances else node


def _inherited(node: Node, index: int, path: str) -> list[object]:
    """Return the card's name and all else whose change ends a setting of this path."""
    gpu = node.overridden(index)
    overrides = Gpu(node.overrides.all, node.overrides.devices.get(index, {}))
    inherited = [gpu.name, gpu.value(path), overrides.value(path)]
    if path == mig.LAYOUT:  # MIG profiles are named after the card's memory.
        inherited += map(gpu.value, ("memory.total_bytes", "mig.max_gpu_instances", "architecture"))
    return inherited


def _encoded(field: Field, value: object) -> int | None:
    return None if value in (None, NOT_AVAILABLE) else int(field.kind.encode(value))
