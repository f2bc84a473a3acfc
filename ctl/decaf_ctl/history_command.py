"""The `history` command."""

from __future__ import annotations

import time

import click

from decaf_ctl import summary
from decaf_ctl.options import CtlCommand, on_node, with_option
from decaf_ctl.session import Session
from decaf_model.base import durations
from decaf_model.base.document import Item
from decaf_model.base.kinds import Reader
from decaf_model.base.tables import table
from decaf_model.base.tree import Tree
from decaf_model.faults.rules import step_name
from decaf_model.journal import JournalEpisode
from decaf_model.journal.work import WorkLog
from decaf_model.node.definition import INSTANCE_KEYS, Fault
from decaf_model.node.profile import Profile
from decaf_model.store import read_clock

STEP_COLUMNS = ("time", "step", "gpu", "target", "command", "pid", "uid", "refused")


@click.command(cls=CtlCommand)
@with_option(
    "--since",
    metavar="WHEN",
    help="Leave out faults that ended longer ago than a duration, or before an instant.",
)
@with_option("--campaign", metavar="NAME", help="Only the faults of this campaign.")
@on_node
@click.pass_obj
def history(session: Session, since: str | None, campaign: str | None) -> None:
    """Show what was injected and cleared on this node, and what was done to its driver."""
    cutoff = "" if since is None else _cutoff(since)
    folder = session.node()
    node, recorded = folder.history(cutoff)
    episodes = [item for item in recorded.episodes if campaign in (None, item.what.campaign)]
    definitions = {**(node.overrides.definitions if node else {}), **recorded.definitions}
    episodes = [_with_digest(episode, definitions) for episode in episodes]
    used = {episode.digest for episode in episodes}
    faults = [episode.document() for episode in episodes]
    steps = [{"time": item.time, **item.step.document()} for item in recorded.steps if item.step]

    is_complete = recorded.missing_until is None
    if recorded.missing_until and campaign and episodes:
        is_complete = all((item.start or "") > recorded.missing_until for item in episodes)
    if not is_complete:
        session.warn(
            f"the journal lacks some records up to {recorded.missing_until},"
            " as it or the disk was full, or it was damaged"
        )
    work = WorkLog(folder.store.work_folder).history(read_clock(), session.warn, cutoff)
    answer = {
        "node": node.name if node else None,
        "gpus": [summary.identity(gpu) for gpu in node.profile.gpus] if node else [],
        "devices": _devices(node.profile) if node else [],
        "complete": is_complete,
        "missing_until": recorded.missing_until,
        "faults": faults,
        "steps": steps,
        "work": work.entries,
        "work_missing_until": work.missing_until,
        "definitions": {key: fault.document for key, fault in definitions.items() if key in used},
        "defined": sorted(set[str]().union(*folder.store.own_faults())),
    }
    session.show(answer, lambda: _as_text(faults, steps))


def _with_digest(episode: JournalEpisode, definitions: dict[str, Fault]) -> JournalEpisode:
    """Give an episode whose first record was lost the last known definition of its name."""
    if episode.start or episode.digest:
        return episode
    for digest, fault in reversed(definitions.items()):
        if fault.name == episode.what.fault:
            return episode._replace(digest=digest)
    return episode


def _cutoff(since: str) -> str:
    if ":" in since:
        return str(durations.INSTANT.read(Item(since), "--since", Reader()))
    seconds = durations.parse_duration(durations.DURATION.read(Item(since), "--since", Reader()))
    return durations.format_instant(max(0, time.time() - seconds))


def _devices(profile: Profile) -> list[Tree]:
    """Return, for each GPU, the numbers of its device file and of the adapter beside it.

    One that was replaced has the UUIDs of the boards before it too.
    """
    devices: list[Tree] = [
        {
            "index": gpu.index,
            "minor_number": gpu.minor_number,
            "hca": profile.adapters_beside(gpu.index).start if profile.adapter_count else None,
        }
        for gpu in profile.gpus
    ]
    for index, board in profile.boards.items():
        devices[index]["former_uuids"] = list(board.former_uuids)
    return devices


def _as_text(faults: list[Tree], steps: list[Tree]) -> str:
    lines = table([_row(_with_step_names(fault)) for fault in faults]) or ["no faults"]
    if steps:
        lines += ["", *table([_step_row(_with_step_names(step)) for step in steps])]
    return "\n".join(lines)


def _with_step_names(record: Tree) -> Tree:
    named = dict(record)
    for key in ("step", "cure", "ended_by"):
        if record.get(key):
            named[key] = step_name(record[key])
    return named


def _step_row(step: Tree) -> Tree:
    row = {key: step.get(key) for key in STEP_COLUMNS}
    return {**row, "target": step.get("target") or step.get("part")}


def _row(episode: Tree) -> Tree:
    extras = ("link", "hca", *INSTANCE_KEYS, "count", "cure", "id", "episode", "spread")
    details = [f"{key} {episode[key]}" for key in extras if key in episode]
    details += [f"{name} {value}" for name, value in episode.get("options", {}).items()]
    keys = ("start", "end", "gpu", "fault", "xid", "ended_by")
    return {**{key: episode.get(key) for key in keys}, "details": ", ".join(details)}
