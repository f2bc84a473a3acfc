"""Take over what NVML's setters have changed in the records since the model last published.

The library publishes a patched copy of the live buffer, and marks what it touched. Settings go to
the driver's layer. Cleared counters and faults that a reset cured come out of the overrides.
"""

from __future__ import annotations

import struct

from decaf_model.base.clock import Now
from decaf_model.base.tree import Tree
from decaf_model.changes import recording, recovery, settings
from decaf_model.changes.edit import Draft, Edit
from decaf_model.node.fault import RESET
from decaf_model.node.history import GpuCounters, RateCounter
from decaf_model.node.node import Node
from decaf_model.node.records import Actor, Step
from decaf_model.spec import fields
from decaf_model.statefile import gpu_row, layout, partitions, recorder
from decaf_model.statefile.layout import ABSENT, TOUCHED


def adopt(node: Node, buffer: bytes, now: Now) -> Node:
    top = layout.NODE.unpack(buffer[layout.SNAPSHOT.size : layout.HEAP_AT])
    for index, slots in enumerate(layout.GPU.listed(buffer, top["gpus"])):
        if (touched := slots["touched"]) <= 0:
            continue
        past = _past(node, index, slots, buffer)
        for scope in ("volatile", "aggregate"):
            if touched & TOUCHED[scope.upper()]:
                node = recovery.counts_cleared(node, index, scope)
        if touched & TOUCHED["RESET"]:
            before = node.health(index).gpu.count(recovery.LIFETIME_ERRORS) or 0
            errors = max(0, slots[recovery.LIFETIME_ERRORS] - before)
            node, past = recovery.after_reset(node, index, errors, now), past._replace(failure=None)
        if touched & TOUCHED["COUNTERS"]:
            node = _with_counters(node, index, slots, now)
        node = _with_settings(_with_steps(node, index, slots, now), index, slots, buffer)
        node = node._replace(history=node.history.with_counters(index, past))
        was_reset = slots["reset_us"] > 0
        node = (
            recording.record_changes(node, RESET, now._replace(wall=slots["reset_us"] / 1e6))
            if was_reset
            else recording.record_changes(node, "nvml", now)
        )
    return node


def _with_steps(node: Node, index: int, slots: Tree, now: Now) -> Node:
    """A library of an older release does not say who it is."""
    name = struct.pack("<qq", slots["setter_name"], slots["setter_name_end"]).partition(b"\0")[0]
    pid, uid = (max(-1, slots[key]) for key in ("setter_pid", "setter_uid"))
    actor, noted = Actor(pid, uid, name.decode(errors="replace")), node.journal_state
    if slots["reset_us"] > 0:
        noted = noted.with_step(
            Step(RESET, actor, index), now._replace(wall=slots["reset_us"] / 1e6)
        )
    if (is_draining := slots["draining"] == 1) != node.as_set(index).is_enabled("draining"):
        noted = noted.with_step(Step("drain" if is_draining else "undrain", actor, index), now)
    return node._replace(journal_state=noted)


def _past(node: Node, index: int, slots: Tree, buffer: bytes) -> GpuCounters:
    past, seed = node.history.of(index), node.profile.number("nvlink.defaults.counter_seed") or 0
    links, rate_counters = layout.LINK.listed(buffer, slots["links"]), dict(past.rate_counters)
    for prefix, row in (("", slots), *((f"{n}/", link) for n, link in enumerate(links))):
        for name, value in row.items():
            if isinstance(value, list) and prefix + name in rate_counters:
                base, rate, since = value
                rate_counters[prefix + name] = RateCounter(
                    base - seed * (name == "traffic_kib"), rate, since
                )
    # The next error counts from the cleared level.
    cleared = {event: gpu_row.levels(slots, paths) for event, paths in recorder.ECC_WATCHES.items()}
    return past._replace(
        rate_counters=rate_counters,
        levels={**past.levels, **cleared},
        accounting_cleared_us=slots["accounting_cleared_us"],
    )


def _with_counters(node: Node, index: int, slots: Tree, now: Now) -> Node:
    edit, shown = Edit(Draft(node, now), index), node.health(index).gpu
    for field in fields.DEVICE_FIELDS:
        path, count = field.path, slots.get(field.path, ABSENT)
        if not path.startswith(("ecc.errors.", "ecc.sram.")) or count == ABSENT:
            continue
        before = shown.number(path)
        # A total that nobody set follows its parts.
        if count == (before or 0) or (before is None and path.endswith(".total")):
            continue
        if count and before:
            count -= before - (node.overridden(index).number(path) or 0)
        edit.restore(path, count or field.default)
    return edit.draft.finished()


def _with_settings(node: Node, index: int, slots: Tree, buffer: bytes) -> Node:
    given = {field.path: slots[f"set.{field.path}"] for field in fields.SETTABLE}
    values = {path: value for path, value in given.items() if value != ABSENT}
    node = settings.with_settings(node, index, values, node.settings_of(index).layout)
    gpu = node.overridden(index)
    tables = (layout.numbers(buffer, slots[key]) for key in ("mig_instances", "mig_computes"))
    instances = partitions.decode(gpu.mig_profiles, *tables)
    if slots["touched"] & TOUCHED["MIG"] or instances != node.mig_layout(gpu):
        return settings.with_settings(node, index, values, instances)
    return node
