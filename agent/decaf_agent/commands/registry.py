"""Find the host commands, and say which of them a host is to have."""

from __future__ import annotations

import functools

from decaf_agent import commands
from decaf_agent.commands.base import REGISTERED, Command, Installation
from decaf_agent.commands.daemon_base import DriverDaemon
from decaf_agent.core import discovery

NEEDED_SIMULATORS = frozenset({"driver", "driver-socket"})


@functools.cache
def by_name() -> dict[str, type[Command]]:
    """Return every command, under each of its names."""
    discovery.import_all(commands)
    return dict(sorted(REGISTERED.items()))


@functools.cache
def daemons() -> dict[str, type[DriverDaemon]]:
    """Return the commands that run as units, by their units."""
    by_unit = {}
    for command in by_name().values():
        if issubclass(command, DriverDaemon):
            by_unit[command.unit] = command
    return by_unit


def staged(installation: Installation) -> dict[str, type[Command]]:
    """Return the commands that belong in Decaf's tree, by name."""
    if NEEDED_SIMULATORS.intersection(installation.disabled):
        return {}
    return {
        name: command
        for name, command in by_name().items()
        if command.switch not in installation.disabled and command.is_staged(installation)
    }


def linked(installation: Installation) -> dict[str, type[Command]]:
    """Return the commands that belong on the host's PATH, by their paths there."""
    by_path = {}
    for name, command in staged(installation).items():
        if command.is_linked(installation):
            for folder in command.folders:
                by_path[f"{folder}/{name}"] = command
    return by_path
