"""Take over what NVML setters have changed in the records since the model last published.

The library publishes a patched copy of the live buffer, and marks what it touched. Settings go to
the driver's layer. Cleared counters and faults that a reset cured come out of the overrides.
"""

from __future__ import annotations

from decaf_model import journal
from decaf_model.base.tree import Tree, clone, get
from decaf_model.changes import faults, recovery, settings
from decaf_model.changes.edit import Edit
from decaf_model.faults.catalogue import RESET
from decaf_model.spec import fields, mig, overrides
from decaf_model.statefile import history, layout, partitions

CLEARABLE = ("ecc.errors.", "ecc.sram.", *recovery.VOLATILE)


def adopt(node: Tree, buffer: bytes) -> Tree:
    buckets, kept = clone(node["overrides"]), dict(node["history"]["kept"])
    changed = {}
    top = layout.NODE.unpack(buffer[layout.SNAPSHOT.size :][: layout.NODE.struct.size])
    for index, gpu in enumerate(layout.GPU.listed(buffer, top["gpus"])):
        if gpu["touched"] <= 0:
            continue
        changed[index] = gpu
        _adopt_accruals(node, index, gpu, buffer, kept)
        edit = Edit(node["profile"], buckets, str(index), lambda _: None)
        for scope in ("volatile", "aggregate"):
            if gpu["touched"] & layout.TOUCHED[scope.upper()]:
                recovery.clear_counts(buckets, index, scope)
        if gpu["touched"] & layout.TOUCHED["RESET"]:
            recovery.cure(buckets, RESET, index)
            faults.cure_by_reset(edit)
            kept.pop(f"{index}/fault", None)
        if gpu["touched"] & layout.TOUCHED["COUNTERS"]:
            _adopt_counters(edit, gpu, kept)
    after = overrides.tidy(buckets)
    unsaved = {"unsaved": True} if after != node["overrides"] else {}
    node = {**node, **unsaved, "overrides": after, "history": {**node["history"], "kept": kept}}
    for index, gpu in changed.items():
        values = {path: gpu[f"set.{path}"] for path in fields.SETTABLE}
        values = {path: value for path, value in values.items() if value != layout.ABSENT}
        instances = settings.of(node, index).get("mig")
        if gpu["touched"] & layout.TOUCHED["MIG"]:
            tables = (layout.numbers(buffer, gpu[key]) for key in ("mig_instances", "mig_computes"))
            profiles = mig.profiles_of(overrides.effective(node["profile"], after, index))
            instances = partitions.decode(profiles, *tables)
        node = settings.with_settings(node, index, values, instances)
    reset_us = max((gpu["reset_us"] for gpu in changed.values()), default=0)
    return (
        journal.noted(node, RESET, reset_us / 1e6) if reset_us > 0 else journal.noted(node, "nvml")
    )


def _adopt_accruals(node: Tree, index: int, gpu: Tree, buffer: bytes, kept: Tree) -> None:
    seed = get(node["profile"], "nvlink.defaults.counter_seed", 0)
    links = enumerate(layout.LINK.listed(buffer, gpu["links"]))
    for prefix, row in ((f"{index}", gpu), *((f"{index}/{n}", link) for n, link in links)):
        for name, value in row.items():
            if isinstance(value, list) and f"{prefix}/{name}" in kept:
                base, rate, since = value
                kept[f"{prefix}/{name}"] = [base - seed * (name == "traffic_kib"), rate, since]
    kept[f"{index}/accounting_cleared"] = gpu["accounting_cleared_us"]


def _adopt_counters(edit: Edit, gpu: Tree, kept: Tree) -> None:
    (beneath_faults,) = edit.gpus()
    device = overrides.effective(edit.profile, edit.document, beneath_faults["index"])
    for field in fields.DEVICE_FIELDS:
        path, now = field.path, gpu.get(field.path, layout.ABSENT)
        if not path.startswith(CLEARABLE) or now == layout.ABSENT:
            continue
        before = get(device, path)
        # A total that nobody set follows its parts.
        if now == field.kind.encode(before or field.default) or (
            before is None and path.endswith(".total")
        ):
            continue
        if now and isinstance(before, int):
            now -= before - get(beneath_faults, path, 0)
        edit.restore(path, now or field.default)
    # The next error counts from the cleared level.
    for event, prefixes in history.ECC_WATCHES.items():
        levels = [max(0, gpu[path]) for path in fields.paths_under(prefixes)]
        kept[f"{device['index']}/event{event}"] = levels
