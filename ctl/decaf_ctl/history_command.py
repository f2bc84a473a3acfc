"""The `history` command."""

from __future__ import annotations

import time

import click

from decaf_ctl import summary
from decaf_ctl.session import Command, Session, on_node, with_option
from decaf_model.base import durations
from decaf_model.base.document import Item
from decaf_model.base.kinds import Reader
from decaf_model.base.tables import table
from decaf_model.base.tree import Tree
from decaf_model.node.fault import INSTANCE_KEYS


@click.command(cls=Command)
@with_option("--since", metavar="DURATION", help="Leave out faults that ended longer ago.")
@with_option("--campaign", metavar="NAME", help="Only the faults of this campaign.")
@on_node
@click.pass_obj
def history(session: Session, since: str | None, campaign: str | None) -> None:
    """Show what was injected and cleared on this node, and what was done to its driver."""
    cutoff = ""
    if since is not None:
        since = durations.DURATION.read(Item(since), "--since", Reader())
        cutoff = durations.format_instant(max(0, time.time() - durations.parse_duration(since)))
    node, episodes, is_complete = (folder := session.node()).history()
    taken = folder.store.journal.steps(node.ledger if node else None)
    steps = [{"time": x.time, **x.step.document()} for x in taken if x.step and x.time >= cutoff]
    faults = [
        episode.document()
        for episode in episodes
        if (episode.end or "~") >= cutoff and campaign in (None, episode.what.campaign)
    ]
    if not is_complete:
        session.warn(
            "the journal lacks some records, as it or the disk was full, or it was damaged"
        )
    found = {
        "node": node.name if node else None,
        "gpus": [*map(summary.identity, node.profile.gpus)] if node else [],
        "complete": is_complete,
        "faults": faults,
        "steps": steps,
    }

    def as_text() -> str:
        keys = ("time", "step", "gpu", "target", "command", "pid", "uid", "refused")
        taken = table([{key: step.get(key) for key in keys} for step in steps])
        return "\n".join(
            [*(table([*map(_row, faults)]) or ["no faults"]), *[""] * bool(taken), *taken]
        )

    session.show(found, as_text)


def _row(episode: Tree) -> Tree:
    extras = ("link", "hca", *INSTANCE_KEYS, "count", "id", "episode")
    details = (f"{key} {episode[key]}" for key in extras if key in episode)
    keys = ("start", "end", "gpu", "fault", "xid", "ended_by")
    return {**{key: episode.get(key) for key in keys}, "details": ", ".join(details)}
