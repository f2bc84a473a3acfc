"""Work out what is in force on a node, and record how that differs from what was last noted."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from decaf_model.base.clock import Now
from decaf_model.base.durations import format_instant
from decaf_model.base.tree import Tree, flatten, get
from decaf_model.node.fault import ALL, FaultEntry, Target
from decaf_model.node.health import HEALTHY, Failure
from decaf_model.node.node import Node
from decaf_model.node.records import (
    CLEARED,
    INJECTED,
    SENT,
    SPLIT,
    SPREAD,
    Injection,
    JournalRecord,
)
from decaf_model.spec.enums import FABRIC_CONDITIONS
from decaf_model.spec.fields import DEVICE_FIELDS, default_of

MAX_VALUES_BYTES = 1000
_PINNED = ("thermal", "power", "utilization")
# Processes are load, and no client sees an unreported field.
_NO_FAULTS = {"processes", *(field.path for field in DEVICE_FIELDS if not field.reported)}
# What `throttle`, `sram-ecc` and `fabric-health` write, which heals when it is all clear.
_CLEARED = (
    "clocks_throttle_reasons.",
    "ecc.sram.",
    "nvlink_error.",
    "fabric.health.incorrect_configuration",
    *(f"fabric.health.{condition}" for condition in FABRIC_CONDITIONS),
)


def record_changes(
    node: Node,
    by: str,
    now: Now,
    sent: Sequence[FaultEntry] = (),
    spread: Sequence[FaultEntry] = (),
) -> Node:
    """Record what has changed. `spread` are the entries that have just gained `under_load`."""
    before, after = node.journal_state.in_force, tuple(_in_force(node))
    if before == after and not sent and not spread:
        return node
    moment, new = format_instant(now.wall), set(after)
    records, old = [], list[Injection]()
    for each in before:
        parts = [each._replace(gpu=n) for n in node.profile.indexes if each.gpu == ALL]
        if each not in new and new.intersection(parts):
            records.append(JournalRecord(moment, SPLIT, each, by, gpus=len(parts)))
            old += parts
        else:
            old.append(each)
    cleared, known = [x for x in dict.fromkeys(old) if x not in new], set(old)
    records += [JournalRecord(moment, CLEARED, x, by) for x in cleared]
    records += [JournalRecord(moment, INJECTED, x, by) for x in after if x not in known]
    for entry, injection in _named(node):
        if entry.under_load and (entry in spread or injection not in known):
            records.append(JournalRecord(moment, SPREAD, injection, by))
    records += [JournalRecord(moment, SENT, Injection.of(x), by) for x in sent if _is_here(node, x)]
    history = node.history
    if storms := {(x.gpu, x.fault) for x in cleared if x.repeats}:
        history = history.with_storms_ended(lambda x: (x.gpu, x.detail.get("fault")) in storms)
    journal_state = node.journal_state._replace(
        in_force=after, pending=(*node.journal_state.pending, *records)
    )
    return node._replace(journal_state=journal_state, history=history)


def _is_here(node: Node, entry: FaultEntry) -> bool:
    return entry.gpu == ALL or entry.gpu in node.profile.indexes


def _named(node: Node) -> Iterator[tuple[FaultEntry, Injection]]:
    """An episode keeps the Xid that it began with, on whatever GPU or release that was."""
    begun = {x._replace(xid=None): x for x in node.journal_state.in_force}
    for entry in (x for x in node.overrides.in_force() if _is_here(node, x)):
        plain = Injection.of(entry)._replace(xid=None)
        gpu = node.profile.gpus[0 if entry.gpu == ALL else entry.gpu]
        yield entry, begun.get(plain) or plain._replace(xid=entry.fault.xid_on(gpu) or None)


def _in_force(node: Node) -> Iterator[Injection]:
    for _, injection in _named(node):
        yield injection
    for block, values in _blocks(node.overrides.all):
        if shared := _of_block(ALL, block, values):
            yield from _where_it_reaches(node, shared, block)
    for index in node.profile.indexes:
        own = node.overrides.devices.get(index, {})
        if not own and not node.profile.has_failures:
            continue
        if failure := _own_failure(node, index):
            yield failure
        for block, values in _blocks(own):
            if not (failure and block == "failure") and not _only_heals(node, index, block):
                yield from filter(None, [_of_block(index, block, values)])


def _blocks(layer: Tree) -> Iterator[tuple[str, object]]:
    """Each block of overrides counts as a fault, but for those that only undo one."""
    for block, values in layer.items():
        follows_a_pin = block == "dynamic_metrics" and any(key in layer for key in _PINNED)
        if values is None or follows_a_pin or block in _NO_FAULTS:
            continue
        if not _is_all_clear(block, values):
            yield block, values


def _is_all_clear(block: str, values: object) -> bool:
    for path, value in flatten({block: values}).items():
        if value is not None and not (path.startswith(_CLEARED) and value in (0, "none", [])):
            return False
    return True


def _text(values: object) -> str | None:
    return json.dumps(values, sort_keys=True) if len(str(values)) <= MAX_VALUES_BYTES else None


def _of_block(gpu: Target, block: str, values: object) -> Injection | None:
    if block != "failure" or not (mode := get(values, "mode")):
        return Injection(gpu, f"override:{block}", values=_text(values))
    xid = get(values, "xid.code") or None
    return None if mode == HEALTHY else Injection(gpu, f"failure:{mode}", xid, values=_text(values))


def _own_failure(node: Node, index: int) -> Injection | None:
    """One that comes from the GPU's bucket or from the profile, and not from `all`."""
    values = node.overrides.devices.get(index, {}).get("failure")
    if not values and not get(node.overrides.all, "failure.mode"):
        values = node.profile.gpus[index].value("failure")
    failure = values and Failure.of(node.overridden(index))
    if not failure:
        return None
    return Injection(index, f"failure:{failure.mode}", failure.xid or None, values=_text(values))


def _where_it_reaches(node: Node, shared: Injection, block: str) -> list[Injection]:
    """One record for all GPUs, until some GPU's own override hides it. Then each has its own."""
    paths = flatten({block: node.overrides.all[block]})
    hidden = {
        index
        for index, own in node.overrides.devices.items()
        if block in own and (block == "failure" or all(_speaks_of(own, path) for path in paths))
    }
    reached = [shared._replace(gpu=n) for n in node.profile.indexes if n not in hidden]
    is_whole = len(reached) == len(node.profile.indexes)
    was_split = shared not in node.journal_state.in_force and set(reached) & set(
        node.journal_state.in_force
    )
    return [shared] if is_whole and not was_split else reached


def _speaks_of(layer: Tree, path: str) -> bool:
    key, _, rest = path.partition(".")
    return key in layer and (not rest or layer[key] is None or _speaks_of(layer[key], rest))


def _only_heals(node: Node, index: int, block: str) -> bool:
    """Whether a GPU's own block does no more than put the profile's values back over `all`."""
    if block not in node.overrides.all:
        return False
    for path, value in flatten({block: node.overrides.devices[index][block]}).items():
        usual = node.profile.gpus[index].value(path) or default_of(path)
        if value not in (None, usual) and (usual is not None or value not in (False, "none")):
            return False
    return True
