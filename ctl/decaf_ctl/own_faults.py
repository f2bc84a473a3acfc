"""Define, undefine and look up the faults that users have written for a node."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from decaf_ctl.node import NodeFolder
from decaf_ctl.outcome import ChangeOutcome
from decaf_model import definitions
from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.faults import catalogue, format
from decaf_model.node.definition import Fault

_OF_THE_AGENT = "node-agent defines it, from --faults or node_agent_fault_definitions"


def define(folder: NodeFolder, faults: Sequence[Fault], *, dry_run: bool = False) -> ChangeOutcome:
    """Add definitions, in place of those that have their names: all of them, or none."""

    def edit(records: Tree) -> None:
        of_the_agent, _ = folder.store.own_faults()
        for fault in faults:
            if fault.name not in of_the_agent:
                records.update(definitions.records_of([fault]))
            elif of_the_agent[fault.name] != fault:
                raise DecafError(f"cannot define {fault.name}: {_OF_THE_AGENT}; change it there")
            if fault.name in catalogue.builtin_names():
                folder.store.warn(f"your {fault.name} takes the place of the built-in one")
        if len(records) > format.MAX_DEFINITIONS:
            raise DecafError(
                f"a node has room for {format.MAX_DEFINITIONS} definitions; undefine some"
            )

    return _change(folder, edit, dry_run=dry_run)


def undefine(folder: NodeFolder, names: Sequence[str], *, dry_run: bool = False) -> ChangeOutcome:
    """Remove definitions. One that is not there is no change."""

    def edit(records: Tree) -> None:
        of_the_agent, _ = folder.store.own_faults()
        for name in dict.fromkeys(names):
            if name in records:
                del records[name]
            elif name in of_the_agent:
                raise DecafError(f"cannot undefine {name}: {_OF_THE_AGENT}; remove it there")
            elif name in catalogue.builtin_names():
                raise DecafError(f"cannot undefine {name}: it is a built-in fault")

    return _change(folder, edit, dry_run=dry_run)


def _change(folder: NodeFolder, edit: Callable[[Tree], None], *, dry_run: bool) -> ChangeOutcome:
    store = folder.store
    node = folder.current()  # With no node here, this fails before a lock file is made.
    with contextlib.nullcontext() if dry_run else store.locked():
        _, defined = store.own_faults()
        records = dict(defined.records)
        before = _digests(records)
        edit(records)
        after = _digests(records)
        if after != before and not dry_run:
            data = definitions.encode(records)
            if data is None:
                files.remove(defined.path)
            else:
                files.write(defined.path, data)
    for entry in node.overrides.faults:
        name = entry.fault.name
        if before.get(name) != after.get(name) and entry.fault.digest != after.get(name):
            store.warn(f"{name} on GPU {entry.gpu} keeps the definition that it was added with")
    return ChangeOutcome({"definitions": before}, {"definitions": after}, changed=after != before)


def _digests(records: Tree) -> dict[str, str]:
    return {name: str(record.get("digest")) for name, record in records.items()}


def find(folder: NodeFolder, name: str) -> Fault:
    """Return the fault that this name stands for on the node, or else one that the node has."""
    known = catalogue.Catalogue(*folder.store.own_faults())
    node = None if known.find(name) else folder.store.published()
    for entry in node.overrides.faults if node else ():
        if entry.fault.name == name and entry.fault.digest:
            return entry.fault
    return known.require(name)


def origin_of(folder: NodeFolder) -> dict[str, str]:
    """Return, for each of the node's own faults, whether `agent` or `ctl` has defined it."""
    of_the_agent, defined = folder.store.own_faults()
    return {**dict.fromkeys(defined, "ctl"), **dict.fromkeys(of_the_agent, "agent")}
