"""The commands that add and remove named faults, and that send Xids."""

from __future__ import annotations

from decaf_model.base.durations import parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.schema import Field
from decaf_model.base.tree import Tree
from decaf_model.changes import settings
from decaf_model.changes.edit import Command, Edit
from decaf_model.faults import entries
from decaf_model.faults.catalogue import FAULTS
from decaf_model.faults.entries import ALL, OCCURRENCES
from decaf_model.spec import overrides
from decaf_model.spec.infiniband import adapters
from decaf_model.statefile.history import RING_SIZE

_PLACES = [field.path for field in entries.PLACES]


def why_not(node: Tree, gpu: Tree, entry: Tree) -> str | None:
    reason = overrides.why_not(node["profile"], gpu, entry)
    if not reason and "hca" in FAULTS[entry["name"]].takes and node.get("ib_mode", "off") == "off":
        return f"this node cannot have {entry['name']}: its --ib-mode is off"
    return reason


def _entry(edit: Edit, args: Tree, gpu: int | str) -> Tree:
    entry = entries.tidy({"name": OCCURRENCES, **args, "gpu": gpu})
    if not parse_duration(entry.get("after", "0")):
        entry.pop("after", None)
    if entry.get("count") == 1:
        del entry["count"]
    if entry.get("count", 1) > RING_SIZE:
        edit.warn(
            f"the node keeps {RING_SIZE:,} events, so event sets overrun and get only the last of"
            " these; the kernel log gets them all"
        )
    return entry


def _keep(edit: Edit, faults: list[Tree]) -> None:
    if len(faults) > entries.MAX_ENTRIES:
        raise DecafError(f"a node has room for {entries.MAX_ENTRIES:,} faults; remove some")
    edit.document["faults"] = faults


def _add(edit: Edit, args: Tree) -> None:
    fault = FAULTS[args["name"]]
    for key in _PLACES:
        if args.get(key) is not None and key not in fault.takes:
            raise DecafError(f"{fault.name} has no {key}; leave that out")
    if args.get("count") and not fault.is_countable:
        raise DecafError(f"{fault.name} has no Xid to repeat; leave out the count")
    if fault.whole_node and edit.target != ALL:
        edit.warn(f"{fault.name} holds for the whole node")
    indexes = edit.indexes[: 1 if fault.whole_node else None]
    if edit.target == ALL and args.get("hca") is not None:
        indexes = [adapters.gpu_of(edit.profile, args["hca"])]
    for index in indexes:
        entry = _entry(edit, args, ALL if fault.whole_node else index)
        if reason := why_not(edit.node, settings.as_set(edit.node, edit.document, index), entry):
            raise DecafError(reason)
        own = entries.identity(entry)
        others = [x for x in edit.document.get("faults", []) if entries.identity(x) != own]
        _keep(edit, [*others, _as_it_stands(edit, entry)])


def _as_it_stands(edit: Edit, entry: Tree) -> Tree:
    """Asking again for a fault that has started since is no change."""
    begun = entries.started(entry)
    for present in entries.in_force(edit.node.get("overrides", {})):
        if entries.tidy({**present, "cleared": None}) == begun:
            return present
    return entry


def _remove(edit: Edit, args: Tree) -> None:
    """Every entry that has the given keys, whether it has started or not."""
    keys = ("name", "code", *_PLACES, "id", "campaign")
    wanted = {key: args[key] for key in keys if args.get(key) is not None}
    of_the_node = args.get("name") in FAULTS and FAULTS[args["name"]].whole_node
    edit.document["faults"] = [
        entry
        for entry in edit.document.get("faults", [])
        if any(entry.get(key) != value for key, value in wanted.items())
        or not (of_the_node or edit.target in (ALL, str(entry["gpu"])))
    ]


def _send(edit: Edit, args: Tree) -> None:
    for index in edit.indexes:
        entry, faults = _entry(edit, args, index), edit.document.get("faults", [])
        own = entries.identity(entry)
        # A campaign that is run again sends its Xids again.
        sent_before = "campaign" not in entry and (index, entry.get("id")) in edit.node["sent"]
        if "id" in entry and (sent_before or any(entries.identity(x) == own for x in faults)):
            continue
        _keep(edit, [*faults, entry])


_COUNT = Field("count", entries.COUNT)
COMMANDS = (
    Command(
        "fault",
        (
            Field("name", entries.NAME, required=True),
            *(*entries.PLACES, _COUNT, *entries.LABELS, *entries.START, entries.END),
        ),
        _add,
        _remove,
    ),
    Command(
        "xid",
        (Field("code", entries.CODE, required=True), _COUNT, *entries.LABELS, *entries.START),
        _send,
        lambda edit, args: _remove(edit, {**args, "name": OCCURRENCES}),
    ),
)
