"""Tell from a log's lines which faults its GPUs had. Only the definitions say what those log."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from decaf_ctl.replay import wording
from decaf_ctl.replay.patterns import XID, Pattern, Signature, is_users, patterns_of
from decaf_ctl.replay.timeline import Event
from decaf_model.base.errors import DecafError, Warn
from decaf_model.changes import named
from decaf_model.faults import codes, entries
from decaf_model.faults.catalogue import Catalogue
from decaf_model.node import drivers, peers
from decaf_model.node.definition import ACTION_CHANGED, NOBODY, Fault
from decaf_model.node.fault import BARE_XID, LADDER, NO_STEP, REBOOT, FaultEntry
from decaf_model.node.node import Node
from decaf_model.spec import enums

BURST_SECONDS = 10  # Lines that are no further apart are of one error.
BURST_LINES = 100
CONSEQUENCE_SECONDS = 60
RELAPSE_SECONDS = 3600  # An Xid after so long a silence is a new fault, though the first may last.
MOST_FAULTS = 300
_ACTIONS = {code: name for name, code in enums.RECOVERY_ACTION.codes.items() if code}


@dataclasses.dataclass
class LoggedFault:
    """One fault of the incident, with its lines. `action` is the last that an Xid 154 asked for."""

    entry: FaultEntry
    events: list[Event]
    action: str | None = None
    action_seconds: float = 0
    end_seconds: float | None = None
    is_ended_by_boot: bool = False

    @property
    def lasts(self) -> bool:
        return self.entry.fault is not BARE_XID and self.entry.cure != NO_STEP

    def silence_before(self, event: Event) -> float:
        return event.seconds - self.events[-1].seconds

    def take(self, event: Event) -> None:
        self.events.append(event)
        event.is_understood = True


class Match(NamedTuple):
    """The record of a fault that a line is most like."""

    likeness: float
    pattern: Pattern


class Recognizer:
    def __init__(self, node: Node, known: Catalogue, warn: Warn) -> None:
        self.episodes: list[LoggedFault] = []
        self._node = node
        self._warn = warn
        self._patterns = {fault: patterns_of(fault) for fault in known.faults()}
        self._matches: dict[tuple[Signature, bool], dict[Fault, Match]] = {}
        self._open: list[LoggedFault] = []

    def read(self, events: Sequence[Event]) -> None:
        for position, event in enumerate(events):
            if position and event.boot != events[position - 1].boot:
                self._reboot(event)
            try:
                self._read_event(event, events[position : position + BURST_LINES])
            except DecafError as error:
                cause = f"line {event.line.number}: {error.cause}"
                raise DecafError(f"{cause}; use a node like the one that logged it") from None
        # The repair is left to the user, unless the log goes on to a further fault.
        last_boot = self.episodes[-1].events[0].boot if self.episodes else 0
        for episode in self.episodes:
            if episode.is_ended_by_boot and episode.events[0].boot == last_boot:
                episode.end_seconds = None

    def _reboot(self, first_event: Event) -> None:
        for episode in list(self._open):
            if episode.entry.is_cured_by(REBOOT):
                self._open.remove(episode)
                episode.end_seconds, episode.is_ended_by_boot = first_event.seconds, True

    def _read_event(self, event: Event, following: Sequence[Event]) -> None:
        matches = self._matches_of(event.signature)
        levels = {match.pattern.level for match in matches.values()}
        event.level = levels.pop() if len(levels) == 1 else None
        text = event.line.text
        is_companion = wording.COMPANION.search(text) or self._is_pcie_detail(event)
        event.is_understood = bool(matches or is_companion)
        if event.signature.xid == ACTION_CHANGED:
            self._read_new_action(event)
        elif text.startswith(wording.ADAPTER) and not any(map(is_users, matches)):
            self._read_adapter_line(event)
        elif not self._is_taken(event):
            faults = self._candidates(event, following)
            if not faults and not event.signature.xid:
                faults = self._shown_by_sign(event)
            if faults or event.signature.xid:
                self._begin(event, faults)

    def _is_pcie_detail(self, event: Event) -> bool:
        """Return whether it is a detail of a PCIe error, whose first lines decide the fault."""
        return not event.signature.key and bool(wording.PCIE_ERROR.search(event.line.text))

    def _matches_of(self, signature: Signature, *, of_peer: bool = False) -> dict[Fault, Match]:
        """Return the faults that have such a line. Of records as like it, one that opens counts."""
        if (signature, of_peer) not in self._matches:
            matches = {}
            for fault, patterns in self._patterns.items():
                alike = []
                for pattern in patterns:
                    likeness = pattern.likeness(signature) if pattern.of_peer == of_peer else 0
                    if likeness:
                        alike.append(Match(likeness, pattern))
                if alike:
                    matches[fault] = max(alike, key=lambda one: (one.pattern.opens, one.likeness))
            self._matches[signature, of_peer] = matches
        return self._matches[signature, of_peer]

    def _told_by(self, event: Event) -> Signature:
        """Return a line's signature or, if it names the Xid that has caused it, that Xid's."""
        earlier = wording.EARLIER_XID.search(event.line.text) if event.signature.xid else None
        if earlier:
            cause = Signature((XID, int(earlier[1])), frozenset())
            if self._matches_of(cause):
                return cause
        return event.signature

    def _is_taken(self, event: Event) -> bool:
        """Give a line to the fault under way that explains it, and return whether there is one."""
        for episode in reversed(self._open):
            if self._explains(episode, event):
                episode.take(event)
                return True
        return False

    def _explains(self, episode: LoggedFault, event: Event) -> bool:
        entry, told = episode.entry, self._told_by(event)
        silence = episode.silence_before(event)
        if entry.gpu != event.gpu and not entry.fault.whole_node:
            is_of_peer = entry.fault in self._matches_of(told, of_peer=True)
            return is_of_peer and silence <= CONSEQUENCE_SECONDS and self._reaches(entry, event)
        if told.xid == wording.CHANNEL_TORN_DOWN and silence <= CONSEQUENCE_SECONDS:
            return True
        if entry.fault is BARE_XID:
            is_the_same = entry.code == told.xid
        else:
            is_the_same = entry.fault in self._matches_of(told)
        if not is_the_same:
            return False
        is_other_link = entry.link is not None and event.link not in (None, entry.link)
        if is_other_link and told.key:
            return False
        if episode.lasts and (not told.xid or silence <= RELAPSE_SECONDS):
            return True
        if silence <= BURST_SECONDS or event.line.is_of_storm:
            return True
        if len(self.episodes) < MOST_FAULTS:
            return False
        self._warn(f"past {MOST_FAULTS} faults, one that comes again only has its lines replayed")
        return True

    def _reaches(self, entry: FaultEntry, event: Event) -> bool:
        spreading = entry._replace(under_load=True)
        if not spreading.spread(self._node.profile):
            return True  # It does in a later stage.
        return event.gpu in peers.reached_by(self._node.profile, spreading)

    def _candidates(self, event: Event, following: Sequence[Event]) -> list[Fault]:
        """Return the faults that may start with a line, from the one that explains most."""
        told = self._told_by(event)
        burst = [later for later in following if later.seconds - event.seconds <= BURST_SECONDS]
        matches = self._matches_of(told)
        faults = []
        for fault, match in matches.items():
            if match.pattern.opens or (told.xid and self._opens_within(fault, burst)):
                faults.append(fault)
        if not faults and told.xid and told.xid != wording.CHANNEL_TORN_DOWN:
            faults = list(matches)  # The paste starts after its first Xid.

        def rank(fault: Fault) -> tuple[object, ...]:
            first_stage = fault.stages[0]
            evidence = self._evidence(fault, burst)
            records = len(first_stage.xids) + len(first_stage.log)
            is_users_in_full = is_users(fault) and sum(evidence) >= 2 * records
            ends_jobs = told is not event.signature and first_stage.kills != NOBODY
            mildness = -LADDER.index(fault.cure), -records
            return round(sum(evidence), 3), is_users_in_full, ends_jobs, mildness

        return sorted(faults, key=rank, reverse=True)

    def _opens_within(self, fault: Fault, burst: Sequence[Event]) -> bool:
        if burst[0].signature.xid == wording.CHANNEL_TORN_DOWN:
            return False
        for event in burst:
            match = self._matches_of(event.signature).get(fault)
            if match and match.pattern.opens and event.gpu == burst[0].gpu:
                return True
        return False

    def _evidence(self, fault: Fault, burst: Sequence[Event]) -> list[float]:
        """Return how closely the burst has each of a fault's records that it has at all."""
        best: dict[object, float] = {}
        for event in burst:
            told, of_peer = self._told_by(event), event.gpu != burst[0].gpu
            match = self._matches_of(told, of_peer=of_peer).get(fault)
            if match and told.xid != wording.CHANNEL_TORN_DOWN:
                signature = match.pattern.signature
                record = signature.key or signature.words, of_peer
                best[record] = max(best.get(record, 0), match.likeness)
        return list(best.values())

    def _shown_by_sign(self, event: Event) -> list[Fault]:
        """Return the built-in faults with the symptom that a line shows, unless one explains it."""
        symptom = next((name for sign, name in wording.SIGNS if sign.search(event.line.text)), None)
        if not symptom:
            return []
        event.is_understood = True
        faults = []
        for fault in self._patterns:
            if not is_users(fault) and getattr(fault.stages[0].symptoms, symptom):
                faults.append(fault)
        for episode in reversed(self._open):
            fault = episode.entry.fault
            is_here = episode.entry.gpu == event.gpu or fault.whole_node
            is_cause = symptom in ("hung", "stall_ms") and episode.lasts and not fault.places
            if is_here and (fault in faults or is_cause):
                episode.take(event)
                return []
        return faults

    def _read_adapter_line(self, event: Event) -> None:
        text = event.line.text
        is_down = bool(wording.LINK_DOWN.search(text))
        of_adapter = []
        for episode in self._open:
            if episode.entry.gpu == event.gpu and "hca" in episode.entry.fault.places:
                of_adapter.append(episode)
        if wording.LINK_UP.search(text):
            for episode in of_adapter:
                episode.take(event)
                episode.end_seconds = event.seconds
                self._open.remove(episode)
            event.is_understood = True
        elif is_down and event.is_at_start:
            event.is_understood = True  # A port starts down, and one with no cable stays so.
            return
        else:
            faults = self._shown_by_sign(event)
            if faults and event.gpu is None:
                raise DecafError("this node has no InfiniBand adapter left for that line")
            if faults:
                of_adapter.append(self._begin(event, faults))
        if of_adapter and wording.OF_ADAPTER_STATE.search(text):
            event.is_by_agent = event.is_understood = True

    def _read_new_action(self, event: Event) -> None:
        """Give Xid 154 to its cause. With none in the log, it is a fault of its own."""
        event.is_understood = True
        new_action = wording.NEW_ACTION.search(event.line.text)
        action = _ACTIONS.get(int(new_action[1], 16)) if new_action else None
        if not action:
            return
        lasting = [episode for episode in reversed(self._open) if episode.lasts]
        cause = None
        for episode in lasting:
            fault = episode.entry.fault
            is_of_the_gpu = not fault.whole_node and "hca" not in fault.places
            is_recent = episode.silence_before(event) <= RELAPSE_SECONDS
            if episode.entry.gpu == event.gpu and is_of_the_gpu and is_recent:
                cause = cause or episode
        if cause:
            cause.take(event)
        else:
            for episode in lasting:
                if self._gives_peers(episode, event, action):
                    episode.take(event)
                    episode.entry = episode.entry._replace(under_load=True)
                    return
            cause = self._begin(event, self._candidates(event, [event]))
        cause.action, cause.action_seconds = action, event.seconds

    def _gives_peers(self, episode: LoggedFault, event: Event, action: str) -> bool:
        spread = episode.entry._replace(under_load=True).spread(self._node.profile)
        if not spread or action not in spread.effects.actions:
            return False
        is_recent = episode.silence_before(event) <= CONSEQUENCE_SECONDS
        return is_recent and self._reaches(episode.entry, event)

    def _begin(self, event: Event, faults: Sequence[Fault]) -> LoggedFault:
        episode = LoggedFault(self._entry_for(event, faults), [])
        episode.take(event)
        self.episodes.append(episode)
        self._open.append(episode)
        return episode

    def _entry_for(self, event: Event, faults: Sequence[Fault]) -> FaultEntry:
        """Return the first of the faults that the line's GPU can have, or else its bare Xid."""
        node, index = self._node, event.gpu or 0
        gpu, told = node.as_set(index), self._told_by(event)
        unlike_the_node = None
        if told.xid and told.xid != ACTION_CHANGED:
            unlike_the_node = codes.why_not(node.profile, gpu, told.xid, drivers.NEWEST)
        refusals = []
        for fault in faults:
            for entry in self._entries_of(fault, event):
                refusal = named.why_not(node, gpu, entry)
                if not refusal:
                    if unlike_the_node:
                        self._warn(f"{unlike_the_node}; it gets {fault.name} and the log's lines")
                    return entry
            refusals.append(str(refusal))
        code = event.signature.xid
        refusal = codes.why_not(node.profile, gpu, code, node.driver_version) if code else None
        if not code or refusal:
            raise DecafError(refusals[0] if refusals else str(refusal))
        if refusals:
            self._warn(f"{refusals[0]}; it only gets Xid {code}")
        return FaultEntry(index, BARE_XID, code=code)

    def _entries_of(self, fault: Fault, event: Event) -> list[FaultEntry]:
        """Return the fault with the options that the line's words give, and then without."""
        index, told = event.gpu or 0, self._told_by(event)
        entry = FaultEntry(index, fault)
        if "link" in fault.places:
            first_link = entry.link_on(self._node.profile, index)
            entry = entry._replace(link=first_link if event.link is None else event.link)
        match = self._matches_of(told).get(fault)
        if not match or not match.pattern.options:
            return [entry]
        if not match.pattern.signature.words <= told.words and match.pattern.signature.xid is None:
            return [entry]
        return [entries.with_checked_options(entry._replace(options=match.pattern.options)), entry]
