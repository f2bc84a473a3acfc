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


def with_settings(
    node: Node, index: int, values: Mapping[str, int], layout: mig.Layout | None
) -> Node:
    paths = [*values, *[mig.LAYOUT] * (layout is not None)]
    own = GpuSettings(values, layout, {path: _beneath(node, index, path) for path in paths})
    return node._replace(
        settings={n: x for n, x in {**node.settings, index: own}.items() if x.inherited}
    )


def current(node: Node) -> Node:
    """The node without the settings that a later profile or override has replaced."""
    settings = {}
    for index, own in node.settings.items():
        if index not in node.profile.indexes:
            continue
        kept = {path: x for path, x in own.inherited.items() if x == _beneath(node, index, path)}
        if kept:
            values = {path: value for path, value in own.values.items() if path in kept}
            settings[index] = GpuSettings(values, own.layout if mig.LAYOUT in kept else None, kept)
    return node._replace(settings=settings)


def after_driver_reload(node: Node) -> Node:
    """Only what the InfoROM holds stays, and a pending mode takes effect.

    That is the ECC and DRAM encryption modes, and on Ampere the MIG mode. `node` has no buckets.
    """
    reloaded = node._replace(settings={})
    for index in node.settings.keys() & node.profile.indexes:
        gpu, own, values = node.profile.gpus[index], node.settings[index], {}
        for block in ("ecc", "dram_encryption", *["mig"] * (gpu.text("architecture") == "ampere")):
            pending = f"{block}.mode_pending"
            same_card = own.inherited.get(pending, [None])[0] == gpu.name
            if same_card and own.shown[pending] != gpu.value(pending):
                values[pending] = values[f"{block}.mode_current"] = own.values[pending]
        reloaded = with_settings(reloaded, index, values, None)
    return reloaded


def after_gpu_reset(node: Node, index: int) -> Node:
    """The field table says which settings go and which modes take effect. MIG instances go."""
    own, gpu = node.settings_of(index), node.overridden(index)
    values = dict(own.values)
    for field in SETTABLE:
        if field.volatile:
            values.pop(field.path, None)
        elif field.pending:
            paths = field.path, field.pending
            now, then = (values.get(x, _encoded(field, gpu.value(x))) for x in paths)
            if now is not None and then is not None and now != then:
                values.update(dict.fromkeys(paths, then))
    node = with_settings(node, index, values, own.layout)
    had_instances = own.layout or node.mig_layout(gpu)
    return with_settings(node, index, values, ()) if had_instances else node


def _beneath(node: Node, index: int, path: str) -> list[object]:
    gpu, layers = (
        node.overridden(index),
        Gpu(node.overrides.all, node.overrides.devices.get(index, {})),
    )
    # MIG profiles are named after the card's memory.
    card = ("memory.total_bytes", "mig.max_gpu_instances", "architecture") * (path == mig.LAYOUT)
    return [gpu.name, gpu.value(path), layers.value(path), *map(gpu.value, card)]


def _encoded(field: Field, value: object) -> int | None:
    return None if value in (None, NOT_AVAILABLE) else int(field.kind.encode(value))
