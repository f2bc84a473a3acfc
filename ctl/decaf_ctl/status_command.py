"""The command `status`."""

from __future__ import annotations

import click

from decaf_ctl.change_syntax import TARGET_HELP
from decaf_ctl.options import CtlCommand, on_node, with_option
from decaf_ctl.session import Session
from decaf_ctl.status import show


@click.command(cls=CtlCommand)
@with_option("--gpu", metavar="TARGET", default="all", help=TARGET_HELP)
@on_node
@click.pass_obj
def status(session: Session, gpu: str) -> None:
    """Show the overrides, settings, MIG devices, timers and cures. With --json, the GPUs too."""
    show(session, gpu.split(","))
