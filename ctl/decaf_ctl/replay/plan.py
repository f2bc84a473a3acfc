"""A log's replay on one node: what will happen, as a report, a campaign and a batch."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping

from decaf_ctl.replay import steps, timeline
from decaf_ctl.replay.addresses import AddressMap, plain_text
from decaf_ctl.replay.incident import LoggedFault, Recognizer
from decaf_ctl.replay.patterns import is_users
from decaf_ctl.replay.reader import LogReader
from decaf_ctl.replay.sample import MOST_LINES, shape_of
from decaf_ctl.replay.timeline import Event
from decaf_model.base import document
from decaf_model.base.durations import parse_duration
from decaf_model.base.errors import DecafError, Warn, one_line
from decaf_model.base.tables import table
from decaf_model.base.tree import Tree
from decaf_model.changes.batch import Batch
from decaf_model.faults.catalogue import Catalogue
from decaf_model.faults.rules import step_name
from decaf_model.node.fault import BARE_XID
from decaf_model.node.node import Node

MOST_SHOWN = 20


class Replay:
    """`chosen` has the indexes that the user has given to the log's addresses."""

    def __init__(
        self,
        log: LogReader,
        node: Node,
        known: Catalogue,
        warn: Warn,
        *,
        chosen: Mapping[str, int],
        within: float | None,
    ) -> None:
        sample = timeline.choose(log.parts, warn)
        self._addresses = AddressMap(node.profile, log.bus, chosen, warn)
        self._events = self._addresses.place(timeline.events_of(sample.lines()))
        recognizer = Recognizer(node, known, warn)
        recognizer.read(self._events)
        self._episodes = recognizer.episodes
        self._clock = steps.Clock(self._events, self._first_event(log, warn).seconds, within)
        self._fault_steps = []
        for episode in self._episodes:
            self._fault_steps.append(steps.fault_step(episode, self._clock, node.profile))
        self._log_steps = steps.log_steps(self._events, self._clock)
        self._storms = sample.storms()
        if self._storms:
            left_out = sum(kind.count - len(kind.lines) for kind in self._storms)
            warn(
                f"{left_out:,} lines are left out, as a node holds about {MOST_LINES:,};"
                " each storm keeps its first line, its last, and an even sample between"
            )
        all_steps = [*self._fault_steps, *self._log_steps]
        self.steps = sorted(all_steps, key=lambda step: parse_duration(step["after"]))
        self.digest = hashlib.blake2b(json.dumps(self.steps).encode(), digest_size=4).hexdigest()

    def _first_event(self, log: LogReader, warn: Warn) -> Event:
        """Return the line with which the incident starts."""
        if self._episodes:
            return self._episodes[0].events[0]
        for event in self._events:
            if event.is_trouble:
                warn(
                    "no fault has these lines, so the GPUs stay healthy and the journal gets"
                    " nothing to score; `fault define` can add one that does"
                )
                return event
        if not log.line_count:
            raise DecafError("no incident, as the log is empty")
        raise DecafError(
            f"no incident in its {_counted(log.line_count, 'line')}: no Xid, and no other error"
            " of a GPU, an NVSwitch or an adapter"
        )

    @property
    def times(self) -> list[float]:
        """Return the seconds at which something starts or ends."""
        times = []
        for step in self.steps:
            start = parse_duration(step["after"])
            times += [start, start + parse_duration(step.get("for", "0"))]
        return times

    def _definitions(self) -> list[Tree]:
        faults = dict.fromkeys(episode.entry.fault for episode in self._episodes)
        return [fault.document for fault in faults if fault is not BARE_XID and is_users(fault)]

    def campaign(self, name: str) -> Tree:
        campaign: Tree = {"version": 1, "name": name, "max_hosts": 1}
        if self._definitions():
            campaign["definitions"] = self._definitions()
        return {**campaign, "steps": self.steps}

    def batch(self, name: str) -> Batch:
        """Return the changes, which first remove what is left of an earlier replay of that name."""
        changes = [{"command": "fault", "gpu": "all", "state": "absent", "campaign": name}]
        for number, step in enumerate(self.steps):
            labels = {"id": f"step-{number}.0@{self.digest}", "campaign": name}
            changes.append({**steps.change_of(step), **labels})
        return Batch.read(document.wrap(changes))

    def is_on(self, node: Node, name: str) -> bool:
        """Return whether the node still has faults or lines of this very replay."""
        for entry in node.overrides.faults:
            if entry.campaign == name and str(entry.id).endswith(f"@{self.digest}"):
                return True
        return False

    def to_json(self, name: str) -> Tree:
        storms = []
        for kind in self._storms:
            first = kind.kept[0]
            counts = {"in_the_log": kind.count, "replayed": len(kind.lines)}
            storms.append({**counts, "line": first.number, "text": plain_text(first.text)})
        not_understood = []
        for event in self._events:
            if not event.is_understood:
                line = event.line
                not_understood.append({"line": line.number, "text": plain_text(line.text)})
        return {
            "campaign": name,
            "seconds": self._clock.end,
            "logged_seconds": round(self._clock.span, 3),
            "lines": sum(1 + len(event.line.report) for event in self._events),
            "addresses": [row._asdict() for row in self._addresses.rows],
            "faults": list(map(_fault_row, self._episodes, self._fault_steps)),
            "not_understood": not_understood,
            "storms": storms,
        }


def _fault_row(episode: LoggedFault, step: Tree) -> Tree:
    keys = {key: value for key, value in step.items() if key != "silent"}
    is_bare = episode.entry.fault is BARE_XID
    return {
        "gpu": "all",
        "fault": episode.entry.fault.name,
        **keys,
        "cure": "none" if is_bare else steps.cure_of(episode),
        "line": episode.events[0].line.number,
        "lines": len(episode.events),
    }


def report_lines(replay: Tree) -> list[str]:
    """Return `Replay.to_json` for people."""
    heading = (
        f"{replay['campaign']}: {_counted(len(replay['faults']), 'fault')} and"
        f" {_counted(replay['lines'], 'line')} over {_spelled(replay['seconds'])}"
    )
    if replay["logged_seconds"] > replay["seconds"] + 1:
        heading += f", in place of {_spelled(replay['logged_seconds'])}"
    addresses = []
    for row in replay["addresses"]:
        addresses.append({key: value for key, value in row.items() if key != "gpu"})
    blocks = [[heading], table(addresses), _shortened(table(list(map(_shown, replay["faults"]))))]
    if replay["storms"]:
        blocks.append(["Storms:", *_shortened(table(replay["storms"]))])
    if replay["not_understood"]:
        blocks.append(["Not understood, and replayed as text:", *_listed(replay["not_understood"])])
    lines: list[str] = []
    for block in filter(None, blocks):
        lines += ["", *block]
    return lines[1:]


def _shown(fault: Tree) -> Tree:
    words = [fault["fault"]]
    if "xid" in fault:
        words.append(str(fault["xid"]))
    details = {key: fault.get(key) for key in ("link", "for")}
    for key, value in {**details, **fault.get("options", {})}.items():
        if value is not None:
            words.append(f"{key} {value}")
    return {
        "after": _spelled(parse_duration(fault["after"])),
        "gpu": fault["gpu"],
        "fault": " ".join(words),
        "cure": step_name(fault["cure"]),
        "from_line": fault["line"],
    }


def _listed(lines: list[Tree]) -> list[str]:
    """Return each kind of line once."""
    by_shape: dict[bytes, list[Tree]] = {}
    for line in lines:
        by_shape.setdefault(shape_of(line["text"]), []).append(line)
    listed = []
    for first, *others in by_shape.values():
        more = f" (and {len(others):,} like it)" if others else ""
        listed.append(f"  {first['line']}: {one_line(first['text'])}{more}")
    return _shortened(listed)


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= MOST_SHOWN + 1:
        return lines
    return [*lines[:MOST_SHOWN], f"... and {len(lines) - MOST_SHOWN:,} more, which --json lists"]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _spelled(seconds: float) -> str:
    """Return a duration such as 1.5s or 8d14h18m38s."""
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return re.sub(r"(?<!\d)0[dhms]", "", f"{days}d{hours}h{minutes}m{whole_seconds}s")
