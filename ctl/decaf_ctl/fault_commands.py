"""The commands for named faults: `fault`, `xid`, `gpu-reset` and `history`."""

from __future__ import annotations

import time

import click

from decaf_ctl import summary
from decaf_ctl.change_commands import command, gpu_option, option
from decaf_ctl.session import Command, Group, Session, as_json, changing, on_node, with_option
from decaf_model.base import durations
from decaf_model.base.document import Item
from decaf_model.base.kinds import Reader
from decaf_model.base.tables import table
from decaf_model.base.tree import Tree
from decaf_model.faults.catalogue import FAULTS
from decaf_model.node.fault import INSTANCE_KEYS

_INSTANCE = (
    option("--gpu-instance-id", "ID", "For an Xid in one MIG instance. Default: its process's."),
    option("--compute-instance-id", "ID", "Within that GPU instance."),
)
_PLACES = (
    option("--link", "N", "For a fault of one NVLink. Default: the first active one."),
    option("--hca", "N", "For a fault of mlx5_N. Default: the first adapter beside the GPU."),
    *_INSTANCE,
)
_COUNT = option("--count", "N", "How often the Xid is sent. Default: once.")
_START = (
    option("--after", "DURATION", "Start this much later, such as 10s."),
    option("--at", "TIME", "Start then, such as 2027-01-31T09:30:00Z."),
)

fault = Group("fault", help="List, add and remove named faults.")
fault.add_command(
    command(
        "add",
        "Add a fault from `fault list`. Those of the whole node need no --gpu.",
        click.Argument(["name"]),
        *_START,
        option("--for", "DURATION", "End after this long, such as 2m."),
        option("--every", "DURATION", "Start again this often, for as long as --for says."),
        option("--returns-after", "DURATION", "Come back this long after each step that cures it."),
        *_PLACES,
        _COUNT,
        option("--id", "TEXT", "With another id, a fault in force can be added again."),
        fixed={"command": "fault"},
    )
)
fault.add_command(
    command(
        "remove",
        "Remove a fault, started or not, leaving no damage. With no NAME, every one and `fail`.",
        click.Argument(["name"], required=False),
        *_PLACES,
        option("--id", "TEXT", "Only the entry with this id."),
        option("--campaign", "NAME", "Only those of this campaign."),
        fixed={"command": "fault", "state": "absent"},
    )
)
xid = command(
    "xid",
    "Send an Xid to event sets and to the kernel log, and leave the GPU as it is.",
    click.Argument(["code"]),
    *_INSTANCE,
    _COUNT,
    *_START,
    option("--id", "TEXT", "Send nothing if the journal has this id for the GPU."),
)


@fault.command("list")
@as_json
@click.pass_obj
def list_faults(session: Session) -> None:
    """Describe the named faults."""
    rows = [
        {"name": x.name, "xid": x.xid or None, "cure": x.cure, "about": x.about}
        for x in FAULTS.values()
    ]
    session.show({"faults": rows}, lambda: "\n".join(table(rows)))


@fault.command()
@on_node
@click.pass_obj
def survey(session: Session) -> None:
    """Say which faults this node cannot have, and why."""
    found = summary.survey(session.node().current())
    session.show(found, lambda: "\n".join(found["unfit"].values()) or "it can have every fault")


@click.command("gpu-reset", cls=Command)
@gpu_option
@changing
@click.pass_obj
def gpu_reset(session: Session, gpu: str) -> None:
    """Reset GPUs, as `nvidia-smi -r` does. It cures only what a real reset cures."""
    session.show_change(session.node().gpu_reset(gpu.split(","), dry_run=session.dry_run))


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
