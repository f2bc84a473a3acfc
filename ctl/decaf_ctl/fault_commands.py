"""The commands for named faults: `fault`, `xid` and `gpu-reset`."""

from __future__ import annotations

import click

from decaf_ctl import summary
from decaf_ctl.change_commands import command, gpu_option, option
from decaf_ctl.session import Command, Group, Session, as_json, changing, on_node
from decaf_model.base.tables import table
from decaf_model.faults.catalogue import FAULTS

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
