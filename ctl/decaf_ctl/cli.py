"""The nvml-mock-ctl program: its command group, and how errors end it."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence

import click

from decaf_ctl.session import COMPLETE, PROGRAM, Group, Session, changing, printing
from decaf_model import __version__
from decaf_model.base.errors import DecafError, describe, misuse

VERSION = f"{PROGRAM}, version {__version__}"
# For each command, its module and its name there, of the command or of a function that makes it.
COMMANDS = {
    "apply": "change_commands.apply",
    "clocks": "change_commands.clocks",
    "completion": "help_commands.completion",
    "doctor": "help_commands.doctor",
    "exec": "profile_commands.execute",
    "fabric-health": "change_commands.fabric_health",
    "fail": "change_commands.fail",
    "fan": "change_commands.fan",
    "fault": "fault_commands.fault",
    "gpu-reset": "fault_commands.gpu_reset",
    "history": "history_command.history",
    "mig": "load_commands.mig",
    "nvlink-error": "change_commands.nvlink_error",
    "power": "change_commands.power",
    "process": "load_commands.process",
    "profile": "profile_commands.profile_group",
    "pstate": "change_commands.pstate",
    "reset": "change_commands.reset",
    "set": "change_commands.set_fields",
    "sram-ecc": "change_commands.sram_ecc",
    "status": "status_command.status",
    "temp": "change_commands.temp",
    "throttle": "change_commands.throttle",
    "util": "change_commands.util",
    "xid": "fault_commands.xid",
}


class LazyGroup(Group):
    """Imports and makes each command when it is asked for, as that is most of a run's own time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context | None, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            module_name, attribute = COMMANDS[cmd_name].split(".")
            command = getattr(importlib.import_module(f"decaf_ctl.{module_name}"), attribute)
            self.add_command(command if isinstance(command, click.Command) else command())
        return self.commands.get(cmd_name)

    def load_all(self) -> None:
        for name in COMMANDS:
            self.get_command(None, name)


@click.group(
    cls=LazyGroup,
    params=[printing(["--version"], "Show the version and exit.", lambda _: VERSION)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@changing
def ctl() -> None:
    """Change this node's simulated GPUs. Running clients see each change at once."""


def run(args: Sequence[str]) -> int:
    """Run a command. Return 0 if done, 1 if the node or a value is wrong, 2 if the words are."""
    session = Session()
    if COMPLETE in os.environ:
        from decaf_ctl import completion

        ctl.load_all()
        completion.attach(ctl)
    try:
        return int(ctl.main(args, PROGRAM, obj=session, standalone_mode=False) or 0)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else PROGRAM
        session.fail(DecafError(misuse(error.format_message(), command)))
        return 2
    except click.Abort:
        return 130
    except DecafError as error:
        session.fail(error)
    except OSError as error:
        session.fail(DecafError(describe(error)))
    return 1
