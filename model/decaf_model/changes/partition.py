"""Converge GPUs on a MIG layout. This edits the driver's layer, as NVML's own calls do."""

from __future__ import annotations

from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree, get
from decaf_model.changes import settings
from decaf_model.spec import mig, overrides
from decaf_model.spec.fields import GPU_INSTANCES


def read(item: Item) -> list[Tree]:
    """A list as in `mig.gpu_instances`, where a bare name will do for an entry."""
    if isinstance(item.value, list):
        item = Item([Item({"profile": x}) if isinstance(x.value, str) else x for x in item.value])
    return GPU_INSTANCES.read(item, "instances", Reader())


def state_of(node: Tree, index: int) -> Tree:
    device = overrides.effective(node["profile"], node["overrides"], index)
    return {
        "mode": "enabled" if settings.mig_enabled(node, device) else "disabled",
        "instances": [
            {"profile": instance["profile"], "start": instance["start"]}
            for instance in settings.mig_layout(node, device)
        ],
        "devices": settings.mig_devices(node, device),
    }


def converge(node: Tree, index: int, entries: list[Tree] | None) -> Tree:
    """None turns MIG off. A GPU that offers the wanted devices is left alone, wherever they sit."""
    try:
        return _converge(node, index, entries)
    except DecafError as error:
        raise DecafError(f"mig: GPU {index}: {error.cause}") from None


def _converge(node: Tree, index: int, entries: list[Tree] | None) -> Tree:
    device = overrides.effective(node["profile"], node["overrides"], index)
    profiles, enable = mig.profiles_of(device), entries is not None
    if enable and not profiles:
        raise DecafError(mig.NO_PROFILES)
    wanted, present = mig.arrange(profiles, entries or []), settings.mig_layout(node, device)
    same = enable == settings.mig_enabled(node, device) and mig.shape(wanted) == mig.shape(present)
    pending = settings.shown(node, index).get("mig.mode_pending", get(device, "mig.mode_pending"))
    if same and pending != ("disabled" if enable else "enabled"):
        return node
    if not same and device.get("processes"):
        raise DecafError("it is in use; remove its processes first")
    modes = dict.fromkeys(("mig.mode_current", "mig.mode_pending"), int(enable))
    values = {**settings.of(node, index).get("set", {}), **modes}
    return settings.with_settings(node, index, values, present if same else wanted)
