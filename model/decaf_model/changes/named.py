"""The commands that add and remove named faults, and that send Xids."""

from __future__ import annotations

from decaf_model.base.durations import parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.schema import Field
from decaf_model.base.tree import Tree
from decaf_model.changes import failures, timing
from decaf_model.changes.edit import Command, Draft, Edit
from decaf_model.faults import catalogue, codes, entries, needs
from decaf_model.node.fault import ALL, BARE_XID, FaultEntry, Target
from decaf_model.node.gpu import Gpu
from decaf_model.node.health import HEALTHY
from decaf_model.node.history import RING_SIZE
from decaf_model.node.node import Node
from decaf_model.spec.enums import FAILURE_MODE

_PLACES = [field.path for field in entries.PLACES]


def why_not(node: Node, gpu: Gpu, entry: FaultEntry) -> str | None:
    reason = needs.why_not(node.profile, gpu, entry)
    reason = reason or needs.why_unreal(node.profile, gpu, entry)
    return reason or needs.why_not_in_mode(node.driver.ib_mode, entry)


def has_a_place(args: Tree) -> bool:
    """Whether a change needs no GPU to be named."""
    if args.get("hca") is not None:
        return True
    return bool(args.get("name")) and catalogue.require(args["name"]).whole_node


def _entry(edit: Edit, args: Tree, gpu: Target) -> FaultEntry:
    entry = entries.entry_of({"name": BARE_XID.name, **args, "gpu": gpu})
    if mistake := entries.mistake_in(entry):
        raise DecafError(mistake)
    if gpu != ALL and entry.gpu_instance_id is not None:
        _check_instance(edit.draft, gpu, entry)
    if (entry.repeats or 1) + (entry.gpu_instance_id is not None) > RING_SIZE:
        edit.warn(
            f"the node keeps {RING_SIZE:,} events, so event sets overrun and get only the last of"
            " these; the kernel log gets them all"
        )
    after = entry.after if parse_duration(entry.after or "0") else None
    return entry._replace(after=after, repeats=None if entry.repeats == 1 else entry.repeats)


def _check_instance(draft: Draft, index: int, entry: FaultEntry) -> None:
    for device in draft.node.mig_devices(draft.gpu(index)):
        is_in_it = device.gpu_instance_id == entry.gpu_instance_id
        if is_in_it and entry.compute_instance_id in (None, device.compute_instance_id):
            return
    raise DecafError(f"GPU {index} has no such MIG device; `status` lists those that it has")


def _keep(draft: Draft, entry: FaultEntry, in_place_of: FaultEntry | None = None) -> None:
    own = [other for other in draft.faults.get(entry.gpu, ()) if other is not in_place_of]
    draft.faults[entry.gpu] = [*own, entry]
    draft.asked.add(entry)
    if sum(map(len, draft.faults.values())) > entries.MAX_ENTRIES:
        raise DecafError(f"a node has room for {entries.MAX_ENTRIES:,} faults; remove some")


def _episodes(faults: dict[Target, list[FaultEntry]], entry: FaultEntry) -> list[FaultEntry]:
    identity = entry.identity
    return [other for other in faults.get(entry.gpu, ()) if other.identity == identity]


def _add(edit: Edit, args: Tree) -> None:
    fault = catalogue.require(args["name"])
    for key in _PLACES:
        if args.get(key) is not None and key not in fault.takes:
            raise DecafError(f"{fault.name} has no {key}; leave that out")
    if args.get("count") and not fault.is_countable:
        raise DecafError(f"{fault.name} has no Xid to repeat; leave out the count")
    if fault.whole_node and edit.target != ALL:
        edit.warn(f"{fault.name} affects the whole node")
    indexes = edit.indexes[: 1 if fault.whole_node else None]
    if edit.target == ALL and args.get("hca") is not None:
        indexes = [edit.profile.gpu_beside(args["hca"])]
    for index in indexes:
        entry = _entry(edit, args, ALL if fault.whole_node else index)
        if reason := why_not(edit.draft.node, edit.draft.as_set(index), entry):
            raise DecafError(reason)
        _schedule(edit.draft, entry)


def _schedule(draft: Draft, wanted: FaultEntry) -> None:
    """Asking again is no change, even if this batch has removed the entry meanwhile."""
    present, before = _episodes(draft.faults, wanted), _episodes(draft.before, wanted)
    known = [*present, *(x for x in before if all(x.episode != y.episode for y in present))]
    entry = next((x for x in known if _is_what_was_asked(draft, x, wanted)), None)
    if not entry:
        if any(_is_of_this_batch(draft, x) for x in before):
            return  # The batch is under way, and this episode of it is over.
        if timing.is_over(wanted, draft.now) and timing.was_played(draft.node, wanted):
            return
        timing.require_in_time(wanted, draft.now)
        old = next((x for x in known if _is_changed_by(draft, x, wanted)), None)
        entry = wanted._replace(episode=old.episode if old else entries.free_episode(known))
        if old:
            entry = entry._replace(repeated=old.repeated, under_load=old.under_load)
    _keep(draft, entry, next((x for x in present if x.episode == entry.episode), None))


def _is_of_this_batch(draft: Draft, entry: FaultEntry) -> bool:
    timer = draft.node.timers.get(entry.key)
    return bool(timer and timer.batch == draft.batch)


def _is_named_again(draft: Draft, entry: FaultEntry) -> bool:
    """An id stands for one episode, unless a batch gives it to several."""
    return bool(entry.id) and entry not in draft.asked and not _is_of_this_batch(draft, entry)


def _is_what_was_asked(draft: Draft, entry: FaultEntry, wanted: FaultEntry) -> bool:
    plain = (entry.started if entry.pause else entry).key._replace(episode=None)
    if not entry.has_begun or plain != wanted.started or not wanted.is_waiting:
        return plain == wanted
    timer = draft.node.timers.get(entry.key)
    is_its_request = timer and timer.request in (None, timing.request_of(wanted))
    return bool(is_its_request) or _is_named_again(draft, entry)


def _is_changed_by(draft: Draft, entry: FaultEntry, wanted: FaultEntry) -> bool:
    """A request for now changes what is in force. One for later moves only what has its id."""
    if wanted.is_waiting:
        return not entry.has_begun and _is_named_again(draft, entry)
    return entry.has_begun or _is_named_again(draft, entry)


def _remove(edit: Edit, args: Tree) -> None:
    """Every entry that has the given keys, started or not, and the `fail` that stands for it."""
    fault = catalogue.require(args["name"]) if args.get("name") else None
    keys = ("code", *_PLACES, "id", "campaign")
    wanted = {key: args[key] for key in keys if args.get(key) is not None}
    scope = Edit(edit.draft, ALL) if fault and fault.whole_node else edit
    scope.remove_faults(
        lambda x: fault in (None, x.fault) and all(getattr(x, key) == wanted[key] for key in wanted)
    )
    if not wanted and (modes := fault.modes if fault else FAILURE_MODE.codes.keys() - {HEALTHY}):
        failures.remove_failures(edit, modes)


def _send(edit: Edit, args: Tree) -> None:
    for index in edit.indexes:
        entry = _entry(edit, args, index)
        if reason := codes.why_not(edit.profile, edit.draft.as_set(index), entry.xid):
            raise DecafError(reason)
        waiting = _episodes(edit.draft.faults, entry)
        # A campaign that is run again sends its Xids again.
        sent_before = not entry.campaign and (index, entry.id) in edit.draft.sent
        if entry.id and (sent_before or waiting):
            continue
        if timing.was_played(edit.draft.node, entry):
            continue
        timing.require_in_time(entry, edit.draft.now)
        twins = (x for x in waiting if x._replace(episode=None) == entry)
        _keep(edit.draft, entry._replace(episode=entries.free_episode(twins)))


_COUNT = Field("count", entries.COUNT)
COMMANDS = (
    Command(
        "fault",
        (
            Field("name", entries.NAME, required=True),
            *(*entries.PLACES, _COUNT, *entries.LABELS, *entries.START, entries.END),
            *entries.RECURRENCE,
        ),
        _add,
        _remove,
    ),
    Command(
        "xid",
        (
            Field("code", entries.CODE, required=True),
            *(*entries.INSTANCE, _COUNT, *entries.LABELS, *entries.START),
        ),
        _send,
        lambda edit, args: _remove(edit, {**args, "name": BARE_XID.name}),
    ),
)
