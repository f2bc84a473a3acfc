"""The nvml-mock-ctl program: its command group, and how errors end it."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from decaf_ctl.session import COMPLETE, PROGRAM, Group, Session, changing, printing
from decaf_model import __version__
from decaf_model.base.errors import DecafError, describe, misuse

VERSION = f"{PROGRAM}, version {__version__}"
# By module, the attributes that are commands or that make one.
COMMANDS = {
    "change_commands": "fail temp power fan util clocks throttle pstate nvlink_error sram_ecc"
    " fabric_health reset set:set_fields apply",
    "fault_commands": "fault xid gpu_reset",
    "history_command": "history",
    "load_commands": "process mig",
    "status_command": "status",
    "profile_commands": "profile:profile_group exec:execute",
    "help_commands": "doctor completion",
}
_PLACES = {
    word.partition(":")[0].replace("_", "-"): (module, word.rpartition(":")[2])
    for module, words in COMMANDS.items()
    for word in words.split()
}


class Commands(Group):
    """Each is imported and made when it is asked for, as that is most of a run's own time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_PLACES)

    def get_command(self, ctx: click.Context | None, cmd_name: str) -> click.Command | None:
        if cmd_name in _PLACES and cmd_name not in self.commands:
            module, attribute = _PLACES[cmd_name]
            found = getattr(__import__(f"{__package__}.{module}", fromlist=[attribute]), attribute)
            self.add_command(found if isinstance(found, click.Command) else found())
        return self.commands.get(cmd_name)

    def load_all(self) -> None:
        self.commands = {name: x for name in _PLACES if (x := self.get_command(None, name))}


@click.group(
    cls=Commands,
    params=[printing(["--version"], "Show the version and exit.", lambda _: VERSION)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@changing
def ctl() -> None:
    """Change this node's simulated GPUs. Running clients see each change at once."""


def run(args: Sequence[str]) -> int:
    """Exit codes: 0 done, 1 the node or a value is wrong, 2 the command line is."""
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
