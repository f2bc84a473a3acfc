"""The nvml-mock-ctl program: its command group, `status`, and how errors end it."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from decaf_ctl import (
    capture_commands,
    change_commands,
    fault_commands,
    help_commands,
    load_commands,
    profile_commands,
)
from decaf_ctl.session import PROGRAM, Session, changing, on_node
from decaf_model import __version__
from decaf_model.base import document
from decaf_model.base.errors import DecafError, describe
from decaf_model.base.tree import Tree
from decaf_model.spec import overrides


@click.command()
@click.option("--gpu", metavar="TARGET", default="all", help=change_commands.TARGET_HELP)
@on_node
@click.pass_obj
def status(session: Session, gpu: str) -> None:
    """Show the overrides, settings, MIG devices, timers and cures. With --json, the GPUs too."""
    found = session.node().status(gpu.split(","))
    session.show(found, lambda: _describe(found))


def _describe(found: Tree) -> str:
    active, driver = found["overrides"], {}
    for gpu in found["gpus"]:
        parts = [f"{x['name']} {x['uuid']}" for x in gpu["mig_devices"]]
        if own := {**gpu["settings"], **({"mig_devices": parts} if parts else {})}:
            driver[gpu["index"]] = own
    text = (
        "no active overrides\n" if overrides.is_empty(active) else overrides.dump(active).decode()
    )
    cures = {gpu["index"]: gpu["cure"] for gpu in found["gpus"] if gpu["cure"]}
    timers = [_timer(timer) for timer in found["timers"]]
    more = {"settings": driver, "cured_by": cures, "timers": timers}
    return text + "".join(document.dump({key: part}) for key, part in more.items() if part)


def _timer(timer: Tree) -> Tree:
    times = {key: f"{timer[key]:.1f}s" for key in ("starts_in", "ends_in") if timer[key]}
    return {"gpu": timer["gpu"], "name": timer["name"], **times}


profile_commands.profile_group.add_command(capture_commands.import_capture)
profile_commands.profile_group.add_command(capture_commands.compare)


@click.group(
    commands=[
        *change_commands.COMMANDS,
        *fault_commands.COMMANDS,
        load_commands.process,
        load_commands.mig,
        status,
        profile_commands.profile_group,
        profile_commands.execute,
        help_commands.doctor,
        help_commands.completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name=PROGRAM)
@changing
def ctl() -> None:
    """Change this node's simulated GPUs. Running clients see each change at once."""


def run(args: Sequence[str]) -> int:
    """Exit codes: 0 done, 1 the node or a value is wrong, 2 the command line is."""
    session = Session()
    if help_commands.COMPLETE in os.environ:
        from decaf_ctl import completion

        completion.attach(ctl)
    try:
        return int(ctl.main(args, PROGRAM, obj=session, standalone_mode=False) or 0)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else PROGRAM
        session.fail(DecafError(f"{error.format_message()} See `{command} --help`."))
        return 2
    except click.Abort:
        return 130
    except DecafError as error:
        session.fail(error)
    except OSError as error:
        session.fail(DecafError(describe(error)))
    return 1
