"""Compile the model's GPU reset into steps, so that native/nvml/core/reset.c knows no rule.

A step acts on one `word` of a GPU's record, or of its `link`:

    PUT          stores `value`
    IF_PENDING   skips the rest of a group of four, unless the word and the one at `value` differ
    COPY         stores the word at `value`
    ADD_ERRORS   adds one and the rate counter at `value`, if the GPU's failure is still in force
    RESTART      starts a rate counter again from 0, or with a `value` stops it there
    EMPTY        zeroes the list of a span

Setters may run between the publish and the reset, so the steps for settings assume nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from decaf_model.base.clock import Now
from decaf_model.base.tree import Tree
from decaf_model.changes import recovery
from decaf_model.node.node import Node
from decaf_model.spec.fields import SETTABLE
from decaf_model.statefile.gpu_row import GpuRow
from decaf_model.statefile.layout import (
    ABSENT,
    GPU,
    LINK,
    RESET_ACTIONS,
    RESET_STEP,
    Heap,
    PackedList,
)

RESULTS = {"DRIVER_NOT_LOADED": 9, "TIMEOUT": 10, "GPU_IS_LOST": 15, "IN_USE": 19}
NO_LINK = -1


def compiled(
    node: Node, row: GpuRow, heap: Heap, row_of: Callable[[Node], GpuRow], now: Now
) -> Tree:
    """Return a GPU's slots for a reset. `row_of` compiles it for another node, leaving no trace."""
    refusal = recovery.refusal(row.health)
    if refusal:
        return {"reset_result": RESULTS[refusal.error]}
    steps = [*_for_counters(row), *_for_settings(row)]
    after = recovery.cured(node, row.health.gpu.index, now)
    if (after.overrides, after.driver_state) != (node.overrides, node.driver_state):
        steps += _differences(row, row_of(after))
    return {
        "reset_result": 0,
        "reset_steps": heap.share(PackedList(b"".join(steps), RESET_STEP.struct.size)),
    }


@functools.lru_cache(1024)
def _step(action: str, path: str, value: int = 0, link: int = NO_LINK) -> bytes:
    word = (GPU if link == NO_LINK else LINK).word(path)
    return RESET_STEP.struct.pack(RESET_ACTIONS[action], link, word, value)


def _for_counters(row: GpuRow) -> Iterator[bytes]:
    if recovery.leaves_errors(row.health):
        total = f"{recovery.LIFETIME_ERRORS.rpartition('.')[0]}.total"
        for path in (recovery.LIFETIME_ERRORS, total):
            yield _step("ADD_ERRORS", path, GPU.word(recovery.LIFETIME_COUNTER))
    for number, link in enumerate(row.links):
        if recovery.LINK_ERRORS in link:
            yield _step("RESTART", recovery.LINK_ERRORS, link=number)


def _for_settings(row: GpuRow) -> Iterator[bytes]:
    for field in SETTABLE:
        path = field.path
        if field.volatile:
            yield _step("PUT", path, row.unset[path])
            yield _step("PUT", f"set.{path}", ABSENT)
        elif field.pending and path in row.slots:
            pending = GPU.word(field.pending)
            yield _step("IF_PENDING", path, pending)
            for target in (path, f"set.{path}", f"set.{field.pending}"):
                yield _step("COPY", target, pending)
    for table in ("mig_instances", "mig_computes"):
        if table in row.slots:
            yield _step("EMPTY", table)


def _differences(before: GpuRow, after: GpuRow) -> Iterator[bytes]:
    for slot in GPU.slots:
        value = after.slots.get(slot.path, ABSENT)
        if slot.type == "int" and value != before.slots.get(slot.path, ABSENT):
            yield _step("PUT", slot.path, value)
    for number, (old, new) in enumerate(zip(before.links, after.links)):
        if new["active"] != old["active"]:
            yield _step("PUT", "active", new["active"], number)
        if "injected_errors" in old and "injected_errors" not in new:
            yield _step("RESTART", "injected_errors", 1, number)
