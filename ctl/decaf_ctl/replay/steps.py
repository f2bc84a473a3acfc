"""Write an incident as a campaign's steps, and those as the changes that a node takes."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from decaf_ctl.replay.addresses import escaped, plain_text
from decaf_ctl.replay.incident import LoggedFault
from decaf_ctl.replay.timeline import Event
from decaf_model.base.durations import MAX_SECONDS, format_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.faults import entries, templates
from decaf_model.node.fault import BARE_XID, REBOOT, LogLine, greatest
from decaf_model.node.profile import Profile

FINEST_SECONDS = 0.05  # Lines that are closer are logged together.
MOST_LOG_STEPS = 300
SHORTEST_FAULT_SECONDS = 0.1


class Clock:
    """Turns a log's times into the replay's, which start at its first fault."""

    def __init__(self, events: Sequence[Event], origin: float, within: float | None) -> None:
        self._origin = origin
        self.span = events[-1].seconds - origin
        self._scale = within / self.span if within is not None and within < self.span else 1
        if self.span * self._scale > MAX_SECONDS:
            raise DecafError("the log's times span more than ten years; give --within")
        times = [self._scaled(event.seconds) for event in events]
        grain = FINEST_SECONDS
        self._ticks = _ticks(times, grain)
        while len(self._ticks) > MOST_LOG_STEPS:
            grain *= 2
            self._ticks = _ticks(times, grain)

    def _scaled(self, seconds: float) -> float:
        return round(max(0, seconds - self._origin) * self._scale, 3)

    def at(self, seconds: float) -> float:
        """Return when a line of this time is logged."""
        return self._ticks[bisect.bisect_right(self._ticks, self._scaled(seconds)) - 1]

    @property
    def end(self) -> float:
        return self._ticks[-1]


def _ticks(times: Sequence[float], grain: float) -> list[float]:
    ticks = [0.0]
    for seconds in times:
        if seconds - ticks[-1] >= grain:
            ticks.append(seconds)
    return ticks


def fault_step(episode: LoggedFault, clock: Clock, profile: Profile) -> Tree:
    entry = episode.entry
    start = clock.at(episode.events[0].seconds)
    step: Tree = {"after": format_duration(start)}
    step.update({"xid": entry.code} if entry.fault is BARE_XID else {"fault": entry.fault.name})
    if not entry.fault.whole_node:
        step["gpu"] = entry.gpu
    if entry.link is not None:
        step["link"] = entry.link
    if entry.options:
        step["options"] = dict(entry.options)
    if episode.action and episode.action != _action_by_itself(episode, clock, profile):
        step["recovery_action"] = episode.action
    if cure_of(episode) != entry.cure:
        step["cure"] = cure_of(episode)
    if entry.under_load:
        step["under_load"] = True
    if episode.end_seconds is not None and entry.fault is not BARE_XID:
        lasts = clock.at(episode.end_seconds) - start
        step["for"] = format_duration(max(SHORTEST_FAULT_SECONDS, lasts))
    return {**step, "silent": True}


def cure_of(episode: LoggedFault) -> str:
    """Return the fault's own cure, or a reboot if that is more and the driver has asked for it."""
    cure = episode.entry.cure
    return greatest([cure, REBOOT]) if episode.action == "node_reboot" else cure


def _action_by_itself(episode: LoggedFault, clock: Clock, profile: Profile) -> str | None:
    """Return the action that the definition asks for by the time of the log's Xid 154."""
    age = clock.at(episode.action_seconds) - clock.at(episode.events[0].seconds)
    begun = [stage for stage in episode.entry.stages(profile) if stage.seconds <= age]
    return begun[-1].actions[-1] if begun[-1].actions else None


def log_steps(events: Sequence[Event], clock: Clock) -> list[Tree]:
    by_time: dict[float, list[Tree]] = {}
    for event in events:
        if not event.is_by_agent:
            by_time.setdefault(clock.at(event.seconds), []).extend(_lines_of(event))
    steps = []
    for seconds, lines in by_time.items():
        for number, first in enumerate(range(0, len(lines), entries.MAX_LINES)):
            after = format_duration(seconds + number / 1000)
            steps.append({"after": after, "log": lines[first : first + entries.MAX_LINES]})
    return steps


def _lines_of(event: Event) -> list[Tree]:
    uses_link = "{switch" in event.text
    link = event.link if uses_link else None
    lines = [LogLine(_without_priority(event.text), event.gpu or 0, link, event.level)]
    for text in event.line.report:
        lines.append(LogLine(_without_priority(escaped(plain_text(text))), event.gpu or 0))
    return [line.document() for line in lines]


def _without_priority(template: str) -> str:
    return template.replace("<", "\\x3c", 1) if templates.has_priority(template) else template


def change_of(step: Tree) -> Tree:
    """Return a step as a change of a batch."""
    change = dict(step)
    if "log" in change:
        change.update(command="log", lines=change.pop("log"))
    elif "xid" in change:
        change.update(command="xid", code=change.pop("xid"))
    else:
        change.update(command="fault", name=change.pop("fault"))
    return change
