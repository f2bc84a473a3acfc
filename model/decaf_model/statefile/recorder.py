"""Carry a node's history through one publish: its counters, and the events that it raises."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from decaf_model.base.clock import Now
from decaf_model.base.tree import Tree
from decaf_model.node import history
from decaf_model.node.fault import ACTION_CHANGED, ALL, BARE_XID, CULPRIT, FaultEntry
from decaf_model.node.gpu import Process
from decaf_model.node.health import Failure
from decaf_model.node.history import RING_SIZE, EventHistory, GpuCounters, Message, RateCounter
from decaf_model.node.node import Node
from decaf_model.node.records import Injection
from decaf_model.statefile.layout import BINDING, EVENT, INSTANCE_MARK, NO_COMPUTE_INSTANCE

SINGLE_BIT_ECC, DOUBLE_BIT_ECC, PSTATE, XID, CLOCK = 0x1, 0x2, 0x4, 0x8, 0x10
RECOVERY_ACTION = 0x8000
ECC_WATCHES = {
    SINGLE_BIT_ECC: ("ecc.errors.volatile.single_bit", "ecc.sram.volatile.correctable"),
    DOUBLE_BIT_ECC: ("ecc.errors.volatile.double_bit", "ecc.sram.volatile.uncorrectable"),
}
MOST_MESSAGES = 1280  # One publish can have a thousand faults, and what follows them on each GPU.
MOST_FINISHED = 256
STOPPED = RateCounter(0.0, 0.0, 0)


class Recorder:
    def __init__(self, before: EventHistory, now: Now) -> None:
        self.now = now
        if not before.origin:
            # Ids start from the clock, so they keep rising even if the file is lost and made again.
            last_id, wall = before.last_id or now.coarse_ns, now.wall_us
            before = before._replace(
                origin=now.coarse_ns, origin_wall_us=wall, last_id=last_id, loaded_after=last_id
            )
        self._before, self._last_id = before, before.last_id
        self._events: list[bytes] = []
        self._messages: list[Message] = []

    def finished(self, gpus: dict[int, GpuCounters]) -> EventHistory:
        after, size = self._before._replace(gpus=gpus, last_id=self._last_id), EVENT.struct.size
        events = b"".join((after.events, *self._events))
        if (over := len(events) - RING_SIZE * size) > 0:
            dropped = EVENT.struct.unpack_from(events, over - size)[0]
            after, events = after._replace(last_dropped=dropped), events[over:]
        after = after._replace(events=events, ring=after.ring + history.encoded(self._messages))
        return _with_room(after) if after.ring.count(b"\n") > MOST_MESSAGES else after

    def announce(self, node: Node, what: Injection, repeated: int = 0) -> None:
        """Raise the Xids of a named fault that has started or `repeated` its own, or bare ones."""
        from decaf_model.faults import catalogue

        index, fault = 0 if what.gpu == ALL else what.gpu, catalogue.require(what.fault)
        count, detail = 1 if repeated else what.repeats or 1, _scene(node, index, what)
        if fault is BARE_XID:
            self.raise_xid(index, what.xid or 0, detail, count)
            return
        xids = fault.report_on(node.profile.gpus[index]).xids
        if not xids:
            self.say(index, fault.name, detail)
        is_in_onset = fault.onset and (what.repeats or 1) + repeated < fault.onset.times
        for place, xid in enumerate(xids):
            # 154 comes with the change of action.
            if xid.code != ACTION_CHANGED and ("pid" in detail or not xid.needs_process):
                own = _given(fault=fault.name, place=place or None, repeated=repeated or None)
                self.raise_xid(index, xid.code, {**detail, **own}, 1 if place else count)
                if xid.event and not is_in_onset:
                    self.emit(index, xid.event)

    def raise_xid(self, gpu: int, code: int, detail: Tree, count: int = 1) -> None:
        self.say(gpu, code, detail, count)
        self.emit(gpu, XID, code, count, detail.get("instance", ()))

    def next_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def emit(
        self, gpu: int, event: int, data: int = 0, count: int = 1, instance: Sequence[int] = ()
    ) -> None:
        self._last_id += max(0, count - RING_SIZE - 1)
        for _ in range(min(count, RING_SIZE + 1)):
            self._events.append(EVENT.struct.pack(self.next_id(), gpu, event, data))
        if instance:
            ids = instance[0] << 8 | (*instance, NO_COMPUTE_INSTANCE)[1]
            self._events.append(
                EVENT.struct.pack(self._last_id, gpu, INSTANCE_MARK, count << 16 | ids)
            )

    def say(self, gpu: int, what: int | str, detail: Tree, count: int = 1) -> None:
        self._messages.append(Message(self.next_id(), gpu, what, detail, count))


def _given(**values: object) -> Tree:
    return {key: value for key, value in values.items() if value is not None}


def _scene(node: Node, index: int, what: Injection) -> Tree:
    """Where it struck, and whom. That is noted now, as the process may end before it is logged."""
    ids, detail = (what.gpu_instance_id, what.compute_instance_id), _given(link=what.link)
    if ids == (None, None) and not node.overridden(index).processes:
        return detail
    from decaf_model.node.culprit import scene_of

    processes, instance = scene_of(node, index, *ids)
    if processes:
        detail.update(pid=processes[0].pid, name=processes[0].name)
    if instance and (ids != (None, None) or _is_of_one_program(what)):
        detail["instance"] = list(instance)
    return detail


def _is_of_one_program(what: Injection) -> bool:
    from decaf_model.faults import catalogue, codes

    if what.fault in catalogue.FAULTS:
        return "gpu_instance_id" in catalogue.FAULTS[what.fault].takes
    meaning = codes.meaning_of(what.xid or 0)
    return what.fault == BARE_XID.name and meaning.kills == CULPRIT and meaning.xid.names_process


def _with_room(full: EventHistory) -> EventHistory:
    """The GPU with the most messages loses its oldest, so that a flood costs the others none.

    It makes room for many, so that the publishes which follow need not.
    """
    messages = full.messages
    counts, dropped = Counter(message.gpu for message in messages), Counter[int]()
    for _ in range(len(messages) - MOST_MESSAGES + MOST_MESSAGES // 10):
        loudest = max(counts, key=counts.__getitem__)
        counts[loudest] -= 1
        dropped[loudest] += 1
    kept, last_unlogged = [], full.last_unlogged
    for message in messages:
        dropped[message.gpu] -= 1
        if dropped[message.gpu] < 0:
            kept.append(message)
        else:
            last_unlogged = max(last_unlogged, message.sequence)
    return full._replace(ring=history.encoded(kept), last_unlogged=last_unlogged)


class GpuRecorder:
    """Builds one GPU's `past` from the one `before`."""

    def __init__(self, recorder: Recorder, index: int, before: GpuCounters) -> None:
        self._recorder, self._index, self.before = recorder, index, before
        self._rate_counters: dict[str, RateCounter] = {}
        self._levels: dict[int, list[int]] = {}
        self.past = GpuCounters(
            self._rate_counters, self._levels, accounting_cleared_us=before.accounting_cleared_us
        )

    def accrual(self, name: str, rate: float) -> RateCounter:
        """A counter that climbs by `rate` a second from where it stood. Rate 0 clears it."""
        if not rate:
            return STOPPED
        now = self._recorder.now.coarse_ns
        old = self.before.rate_counters.get(name) or RateCounter(0.0, rate, now)
        self._rate_counters[name] = old if old.rate == rate else RateCounter(old.at(now), rate, now)
        return self._rate_counters[name]

    def failure_id(self, node: Node, failure: Failure | None) -> int:
        """0 for none, and a new one whenever it differs from the last."""
        if not failure:
            return 0
        known, failure_id = self.before.failure or (None, 0)
        if known != list(failure):
            failure_id = self._recorder.next_id()
            if failure.xid:
                scene = _scene(node, self._index, Injection(self._index, failure.mode))
                self._recorder.say(self._index, failure.xid, scene)
            # With a trigger, the library raises these itself, in the process that trips it.
            if failure.is_at_once and failure.xid:
                self._recorder.emit(self._index, XID, failure.xid)
            if failure.is_at_once and failure.is_of_memory:
                self._recorder.emit(self._index, DOUBLE_BIT_ECC)
        self.past = self.past._replace(failure=(list(failure), failure_id))
        return failure_id

    def watch(self, event: int, values: list[int], *, rising: bool = False) -> None:
        """Raise an event when `values` differ from last time or, with `rising`, when one grew."""
        before = self.before.levels.get(event, [0] * len(values)) if self.before.levels else values
        if any(new > old if rising else new != old for old, new in zip(before, values)):
            self._recorder.emit(self._index, event)
        if any(values) or event == CLOCK:
            self._levels[event] = values

    def watch_binding(self, *, is_detached: bool) -> None:
        if self.before.levels and is_detached != (BINDING in self.before.levels):
            self._recorder.emit(self._index, BINDING, not is_detached)
        if is_detached:
            self._levels[BINDING] = [1]

    def watch_onsets(self, node: Node, faults: Sequence[FaultEntry]) -> None:
        """Raise the Xids that faults have repeated since last time."""
        turns = [(x, n + 1) for x in faults for n in range(x.repeated or 0)]
        (said,) = self.before.levels.get(XID, [0]) if self.before.levels else [len(turns)]
        for entry, repeated in turns[said:]:
            self._recorder.announce(node, Injection.of(entry), repeated)
        if turns:
            self._levels[XID] = [len(turns)]

    def watch_action(self, action: int, by_way_of: Sequence[int]) -> None:
        """`by_way_of` are those that it goes through if the GPU has had none."""
        before = self.before.action
        for after in (*(() if before else by_way_of), action):
            if after != before:
                self._recorder.emit(self._index, RECOVERY_ACTION, after)
            if after not in (0, before):
                self._recorder.say(self._index, ACTION_CHANGED, {"actions": [before, after]})
            before = after
        self.past = self.past._replace(action=action)

    def accounted(self, processes: Sequence[Process], *, enabled: bool) -> list[Tree]:
        """A record for each running process, and for those that ended while accounting was on."""
        now = self._recorder.now.wall_us
        running = {process.pid: process for process in processes}
        rows = [
            {**row, "end_us": row["end_us"] or now}
            for row in self.before.accounted
            if row["pid"] not in running and enabled
        ][-MOST_FINISHED:]
        earlier = {row["pid"]: row for row in self.before.accounted if not row["end_us"]}
        for pid, process in running.items():
            row = earlier.get(pid, {"pid": pid, "start_us": now, "end_us": 0, "most_mib": 0})
            shares = {name: process.fields.get(name) or 0 for name in ("sm_util", "mem_util")}
            rows.append({**row, "most_mib": max(row["most_mib"], process.memory_mib), **shares})
        self.past = self.past._replace(accounted=tuple(rows))
        return rows
