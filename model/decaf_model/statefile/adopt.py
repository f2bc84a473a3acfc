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
    """Return the node with what the library has changed in this buffer."""
    node_slots = layout.NODE.unpack(buffer[layout.SNAPSHOT.size : layout.HEAP_AT])
    for index, slots in enumerate(layout.GPU.listed(buffer, node_slots["gpus"])):
        if slots["touched"] > 0:
            node = _adopt_gpu(node, index, slots, buffer, now)
    return node


def _adopt_gpu(node: Node, index: int, slots: Tree, buffer: bytes, now: Now) -> Node:
    touched = slots["touched"]
    counters = _counters(node, index, slots, buffer)
    for scope in ("volatile", "aggregate"):
        if touched & TOUCHED[scope.upper()]:
            node = recovery.counts_cleared(node, index, scope)
    if touched & TOUCHED["RESET"]:
        errors_before = node.health(index).gpu.count(recovery.LIFETIME_ERRORS) or 0
        new_errors = max(0, slots[recovery.LIFETIME_ERRORS] - errors_before)
        node = recovery.after_reset(node, index, new_errors, now)
        counters = counters._replace(failure=None)
    if touched & TOUCHED["COUNTERS"]:
        node = _with_ecc_counts(node, index, slots, now)
    node = _with_steps(node, index, slots, now)
    node = _with_settings(node, index, slots, buffer)
    node = node._replace(history=node.history.with_counters(index, counters))
    if slots["reset_us"] > 0:
        return recording.record_changes(node, RESET, _time_of_reset(slots, now))
    return recording.record_changes(node, "nvml", now)


def _time_of_reset(slots: Tree, now: Now) -> Now:
    return now._replace(wall=slots["reset_us"] / 1e6)


def _setter(slots: Tree) -> Actor:
    """Return the process that called the setter. Its ids are -1 if its library did not say."""
    padded_name = struct.pack("<qq", slots["setter_name"], slots["setter_name_end"])
    name = padded_name.partition(b"\0")[0].decode(errors="replace")
    return Actor(max(-1, slots["setter_pid"]), max(-1, slots["setter_uid"]), name)


def _with_steps(node: Node, index: int, slots: Tree, now: Now) -> Node:
    """Record a reset and a drain as steps for the journal."""
    journal_state = node.journal_state
    if slots["reset_us"] > 0:
        step = Step(RESET, _setter(slots), index)
        journal_state = journal_state.with_step(step, _time_of_reset(slots, now))
    is_draining = slots["draining"] == 1
    if is_draining != node.as_set(index).is_enabled("draining"):
        step = Step("drain" if is_draining else "undrain", _setter(slots), index)
        journal_state = journal_state.with_step(step, now)
    return node._replace(journal_state=journal_state)


def _counters(node: Node, index: int, slots: Tree, buffer: bytes) -> GpuCounters:
    """Return the GPU's counters as the library has left them."""
    counters = node.history.of(index)
    slots_by_counter = dict(slots)
    for number, link in enumerate(layout.LINK.listed(buffer, slots["links"])):
        slots_by_counter.update({f"{number}/{name}": value for name, value in link.items()})
    rate_counters = dict(counters.rate_counters)
    for name in rate_counters.keys() & slots_by_counter.keys():
        base, rate, since = slots_by_counter[name]
        if name.endswith("/traffic_kib"):
            base -= node.profile.number("nvlink.defaults.counter_seed") or 0
        rate_counters[name] = RateCounter(base, rate, since)
    levels = dict(counters.levels)
    for event, paths in recorder.ECC_WATCHES.items():
        levels[event] = gpu_row.levels(
            slots, paths
        )  # The next error counts from the cleared level.
    return counters._replace(
        rate_counters=rate_counters,
        levels=levels,
        accounting_cleared_us=slots["accounting_cleared_us"],
    )


def _with_ecc_counts(node: Node, index: int, slots: Tree, now: Now) -> Node:
    """Override the ECC counts that the library has changed."""
    edit = Edit(Draft(node, now), index)
    shown = node.health(index).gpu
    for field in fields.DEVICE_FIELDS:
        path = field.path
        count = slots.get(path, ABSENT)
        if not path.startswith(("ecc.errors.", "ecc.sram.")) or count == ABSENT:
            continue
        before = shown.number(path)
        follows_its_parts = before is None and path.endswith(".total")
        if count == (before or 0) or follows_its_parts:
            continue
        if count and before:
            added_by_faults = before - (node.overridden(index).number(path) or 0)
            count -= added_by_faults
        edit.restore(path, count or field.default)
    return edit.draft.finished()


def _with_settings(node: Node, index: int, slots: Tree, buffer: bytes) -> Node:
    values = {}
    for field in fields.SETTABLE:
        value = slots[f"set.{field.path}"]
        if value != ABSENT:
            values[field.path] = value
    node = settings.with_settings(node, index, values, node.settings_of(index).layout)
    gpu = node.overridden(index)
    instances = partitions.decode(
        gpu.mig_profiles,
        layout.numbers(buffer, slots["mig_instances"]),
        layout.numbers(buffer, slots["mig_computes"]),
    )
    if slots["touched"] & TOUCHED["MIG"] or instances != node.mig_layout(gpu):
        return settings.with_settings(node, index, values, instances)
    return node
