"""The commands that say what a GPU is used for: `process` and `mig`."""

from __future__ import annotations

import json
import sys
from typing import Any

import click

from decaf_ctl.change_commands import TARGET_HELP, ChangeCommand
from decaf_ctl.session import Session, changing
from decaf_model import document, files
from decaf_model.changes.batch import Batch
from decaf_model.errors import DecafError
from decaf_model.tree import Tree

gpu_option = click.option("--gpu", metavar="TARGET", required=True, help=TARGET_HELP)


@click.group()
def process() -> None:
    """Put a process on a GPU, or take it off."""


def _change(session: Session, given: dict[str, Any]) -> None:
    words = {key: value.strip() for key, value in given.items() if value is not None}
    session.change(Batch.read(document.wrap([{"command": "process", **words}])))


@process.command(cls=ChangeCommand)
@gpu_option
@click.option("--pid", metavar="PID", required=True, help="It need not be a real process.")
@click.option("--name", metavar="NAME", help="Default: the real process's command.")
@click.option("--memory", "used_memory_mib", metavar="MIB", help="The memory that it holds.")
@click.option("--type", metavar="TYPE", help="C (compute, the default), G (graphics) or C+G.")
@click.option("--sm-util", metavar="PERCENT", help="Its share of the multiprocessors.")
@click.option("--mem-util", metavar="PERCENT", help="Its share of the memory bandwidth.")
@click.option("--enc-util", metavar="PERCENT", help="Its share of the encoder.")
@click.option("--dec-util", metavar="PERCENT", help="Its share of the decoder.")
@click.option("--gpu-instance-id", metavar="ID", help="Under MIG. Default: the first device.")
@click.option("--compute-instance-id", metavar="ID", help="Under MIG.")
@changing
@click.pass_obj
def add(session: Session, /, **given: str | None) -> None:
    """Add a process, or replace the one with its pid. Used and free memory follow."""
    _change(session, given)


@process.command(cls=ChangeCommand)
@gpu_option
@click.option("--pid", metavar="PID", help="Default: every process.")
@changing
@click.pass_obj
def remove(session: Session, /, **given: str | None) -> None:
    """Remove a process."""
    _change(session, {**given, "state": "absent"})


@click.command()
@gpu_option
@click.argument("profiles", metavar="[PROFILE...]", nargs=-1)
@click.option("--disable", is_flag=True, help="Destroy the instances and turn MIG off.")
@click.option("--instances", metavar="FILE|-", help="A list as in a profile's mig.gpu_instances.")
@changing
@click.pass_obj
def mig(
    session: Session, gpu: str, profiles: tuple[str, ...], disable: bool, instances: str | None
) -> None:
    """Turn MIG on, with exactly these GPU instances, such as 3g.40gb 1g.10gb 1g.10gb."""
    from decaf_model.changes import partition

    if disable + bool(profiles) + (instances is not None) > 1:
        raise DecafError("mig: give only one of PROFILE, --instances and --disable")
    if instances is None:
        item = document.wrap([word for text in profiles for word in text.split(",")])
    elif instances == "-":
        item = document.parse(sys.stdin.buffer.read(files.MAX_BYTES + 1), "standard input")
    else:
        item = document.parse(files.read_bytes(instances), instances)
    entries = None if disable else partition.read(item)
    dry_run = bool(session.flags.get("dry_run"))
    result = session.node().partition(gpu.split(","), entries, dry_run=dry_run)
    session.show(result, lambda: _describe(result, dry_run=dry_run))


def _describe(result: Tree, *, dry_run: bool) -> str:
    if not result["changed"]:
        return "no change"
    lines = ["would change:" if dry_run else "changed:"]
    for index, after in result["after"].items():
        if after != (before := result["before"][index]):
            for sign, state in (("-", before), ("+", after)):
                names = json.dumps([device["name"] for device in state["devices"]])
                lines.append(f"{sign} GPU {index}: MIG {state['mode']} {names}")
    return "\n".join(lines)
