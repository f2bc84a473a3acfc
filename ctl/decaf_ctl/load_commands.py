"""The commands that say what a GPU is used for: `process` and `mig`."""

from __future__ import annotations

import click

from decaf_ctl.change_commands import command, gpu_option, option
from decaf_ctl.change_syntax import LOAD, OptionSyntax
from decaf_ctl.options import CtlCommand, CtlGroup, changing, on_node, with_option
from decaf_ctl.session import Session
from decaf_model.base import document
from decaf_model.base.errors import DecafError

_NAME = OptionSyntax("--name", "NAME", "Default: the command's first word.")

process = CtlGroup("process", help="Put a process on a GPU, take it off, or run a real one.")
process.add_command(command("process add"))
process.add_command(command("process remove"))


@process.command(
    "run",
    cls=CtlCommand,
    params=[option(flag) for flag in (_NAME, *LOAD)],
    context_settings={"allow_interspersed_args": False},
)
@gpu_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@on_node
@click.pass_obj
def run_process(session: Session, /, gpu: str, words: tuple[str, ...], **load: str | None) -> None:
    """Run a command as a process on GPUs, until it ends or a fault kills it."""
    from decaf_ctl import running

    options = {key: value for key, value in load.items() if value is not None}
    running.run(session.node(), gpu, options, words)


@click.command(cls=CtlCommand)
@gpu_option
@click.argument("profiles", metavar="[PROFILE...]", nargs=-1)
@with_option("--disable", is_flag=True, help="Destroy the instances and turn MIG off.")
@with_option("--instances", metavar="FILE|-", help="A list as in a profile's mig.gpu_instances.")
@changing
@click.pass_obj
def mig(
    session: Session, gpu: str, profiles: tuple[str, ...], disable: bool, instances: str | None
) -> None:
    """Turn MIG on, with exactly these GPU instances, such as 3g.40gb 1g.10gb 1g.10gb."""
    from decaf_model.changes import partition

    if [disable, bool(profiles), instances is not None].count(True) > 1:
        raise DecafError("mig: give only one of PROFILE, --instances and --disable")
    if instances is None:
        item = document.wrap(",".join(profiles).split(",") if profiles else [])
    else:
        item, _ = session.read_document(instances)
    entries = None if disable else partition.read(item)
    session.show_change(session.node().partition(gpu.split(","), entries, dry_run=session.dry_run))
