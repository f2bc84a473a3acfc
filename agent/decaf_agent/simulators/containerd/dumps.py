"""Ask containerd what its config comes to, with and without Decaf's file."""

from __future__ import annotations

from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.simulators.containerd import config
from decaf_model.base.tree import Tree


def in_effect(commands: HostPrograms, paths: config.Paths) -> Tree:
    """Return the config that containerd would start with now."""
    return _dump(commands, paths, blank=None)


def of_the_site(commands: HostPrograms, paths: config.Paths) -> Tree:
    """Return the config that it would start with if Decaf's file were empty."""
    return _dump(commands, paths, blank=paths.drop_in)


def _dump(commands: HostPrograms, paths: config.Paths, blank: str | None) -> Tree:
    if not commands.has_file(paths.main):
        text = commands.run("containerd", "config", "default")
    else:
        # The daemon of 2.0 migrates a version 2 config, but its `dump` shows the defaults instead.
        verb = "migrate" if commands.release() == (2, 0) else "dump"
        text = commands.run("containerd", "--config", paths.main, "config", verb, blank=blank)
    return config.parse(text, "containerd config dump").unwrap()
