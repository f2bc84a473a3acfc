"""The driver's own layer: what NVML setters and `nvml-mock-ctl mig` have set.

`node["driver"]` has, by GPU index:

    set     values by field path, as the state file encodes them
    mig     the MIG layout, once it has been changed
    under   what the profile and the overrides had beneath each, when it was set

A setting lies over the overrides until what is beneath it changes, so the last writer wins.
"""

from __future__ import annotations

from typing import Any

from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import NOT_AVAILABLE, Bool, Enum
from decaf_model.base.tree import Tree, get, merge, put
from decaf_model.spec import mig, overrides
from decaf_model.spec.fields import DEVICE

LAYOUT = "mig.gpu_instances"
_PENDING = (
    *((f"{x}.mode_current", f"{x}.mode_pending") for x in ("ecc", "mig", "dram_encryption")),
    ("gpu_operation_mode.current", "gpu_operation_mode.pending"),
)


def of(node: Tree, index: int) -> Tree:
    own: Tree = node.get("driver", {}).get(str(index), {})
    return own


def with_settings(node: Tree, index: int, values: Tree, layout: list[Tree] | None) -> Tree:
    own: Tree = {"set": values, **({} if layout is None else {"mig": layout})}
    device = overrides.layered(node["profile"], node["overrides"], index)
    own["under"] = {path: _beneath(node, device, path) for path in _paths(own)}
    return {**node, "driver": {**node.get("driver", {}), str(index): own}}


def current(node: Tree) -> Tree:
    """The node without the settings that a later profile or override has replaced."""
    driver = {}
    for index, own in node.get("driver", {}).items():
        if int(index) >= len(node["profile"]["devices"]):
            continue
        device = overrides.layered(node["profile"], node["overrides"], int(index))
        under = {
            path: value
            for path, value in own["under"].items()
            if value == _beneath(node, device, path)
        }
        if under:
            values = {path: value for path, value in own["set"].items() if path in under}
            layout = {"mig": own["mig"]} if LAYOUT in under else {}
            driver[index] = {"set": values, **layout, "under": under}
    return _with_driver(node, driver)


def after_driver_reload(node: Tree) -> Tree:
    """Only what the InfoROM holds stays, and a pending mode takes effect.

    That is the ECC and DRAM encryption modes, and on Ampere the MIG mode. `node` has no buckets.
    """
    reloaded = _with_driver(node, {})
    for index, own in node.get("driver", {}).items():
        if int(index) >= len(node["profile"]["devices"]):
            continue
        device = overrides.layered(node["profile"], {}, int(index))
        values = {}
        for block in (
            "ecc",
            "dram_encryption",
            *["mig"] * (device.get("architecture") == "ampere"),
        ):
            pending = f"{block}.mode_pending"
            same_card = own["under"].get(pending, [None])[0] == device["name"]
            if same_card and _decode(pending, own["set"][pending]) != get(device, pending):
                values[pending] = values[f"{block}.mode_current"] = own["set"][pending]
        if values:
            reloaded = with_settings(reloaded, int(index), values, None)
    return reloaded


def after_gpu_reset(node: Tree, index: int) -> Tree:
    """Clocks are unlocked, MIG instances go, and pending modes take effect."""
    own, device = of(node, index), overrides.layered(node["profile"], node["overrides"], index)
    values = {path: x for path, x in own.get("set", {}).items() if "_locked_" not in path}
    for path in ("clocks.graphics_app", "clocks.memory_app"):
        if values.pop(path, None) and isinstance(default := get(device, f"{path}_default"), int):
            values[path] = default
    for current, pending in _PENDING:
        now, then = (
            values.get(path, _encode(path, get(device, path))) for path in (current, pending)
        )
        if None not in (now, then) and now != then:
            values[current] = values[pending] = then
    layout = [] if mig_layout(node, device) else own.get("mig")
    if values.get("mig.mode_current") == 1 and not mig_enabled(node, device):
        layout = []
    if values == own.get("set", {}) and layout == own.get("mig"):
        return node
    return with_settings(node, index, values, layout)


def shown(node: Tree, index: int) -> Tree:
    """One GPU's settings, spelled as in a profile."""
    return {path: _decode(path, value) for path, value in of(node, index).get("set", {}).items()}


def as_set(node: Tree, document: Tree, index: int) -> Tree:
    """One GPU before its named faults, with its settings."""
    patch: Tree = {}
    for path, value in shown(node, index).items():
        put(patch, path, value)
    return merge(overrides.layered(node["profile"], document, index), patch)


def mig_enabled(node: Tree, device: Tree) -> bool:
    mode = shown(node, device["index"]).get("mig.mode_current", get(device, "mig.mode_current"))
    return bool(mode == "enabled")


def mig_layout(node: Tree, device: Tree) -> list[Tree]:
    """`device` is one of the node's GPUs, with its overrides."""
    if not mig_enabled(node, device):
        return []
    own = of(node, device["index"])
    return list(own["mig"]) if "mig" in own else mig.declared(device)


def mig_devices(node: Tree, device: Tree) -> list[Tree]:
    return mig.devices(device, mig_layout(node, device))


def check_layouts(profile: Tree, buckets: Tree) -> None:
    """Refuse a MIG layout that its GPU cannot have."""
    layers = (profile["device_defaults"], *profile["devices"], buckets.get("all"))
    if not any(get(layer, LAYOUT) for layer in (*layers, *buckets.get("devices", {}).values())):
        return
    for index in range(len(profile["devices"])):
        try:
            mig.declared(overrides.layered(profile, buckets, index))
        except DecafError as error:
            raise DecafError(f"{LAYOUT} of GPU {index}: {error.cause}") from None


def _with_driver(node: Tree, driver: Tree) -> Tree:
    rest = {key: value for key, value in node.items() if key != "driver"}
    return {**rest, "driver": driver} if driver else rest


def _paths(own: Tree) -> list[str]:
    return [*own["set"], *[LAYOUT] * ("mig" in own)]


def _beneath(node: Tree, device: Tree, path: str) -> list[Any]:
    buckets = node["overrides"]
    own = merge(buckets.get("all", {}), get(buckets, f"devices.{device['index']}", {}))
    # MIG profiles are named after the card's memory.
    card = get(device, "memory.total_bytes"), get(device, "mig.max_gpu_instances")
    extra = [*card, device.get("architecture")] if path == LAYOUT else []
    return [device["name"], get(device, path), get(own, path), *extra]


def _encode(path: str, value: Any) -> Any:
    field = DEVICE.find(path)
    return field.kind.encode(value) if field and value not in (None, NOT_AVAILABLE) else None


def _decode(path: str, value: int) -> Any:
    field = DEVICE.find(path)
    if field and isinstance(field.kind, Enum):
        return next((name for name, code in field.kind.codes.items() if code == value), value)
    return bool(value) if field and isinstance(field.kind, Bool) else value
