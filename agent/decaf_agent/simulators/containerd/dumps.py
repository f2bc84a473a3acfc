"""Ask containerd what its config comes to, with and without Decaf's file."""

from __future__ import annotations

import functools
import os
import re

from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.simulators.containerd import config
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree


def version(programs: HostPrograms) -> tuple[int, int] | None:
    """Return containerd's major and minor version, or None if the host has none."""
    path = programs.find("containerd")
    if not path:
        return None
    return _version(programs, os.stat(programs.root.path(path)).st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _version(programs: HostPrograms, modified: int) -> tuple[int, int]:
    """Ask containerd, once for each time at which its file was modified."""
    output = programs.run("containerd", "--version")
    match = re.search(r" v?(\d+)\.(\d+)\.", output)
    if not match:
        raise DecafError(f"cannot tell containerd's version from {output.strip()!r}")
    return int(match[1]), int(match[2])


def config_of_unit(programs: HostPrograms, unit: str) -> str | None:
    """Return the config file that the unit names on containerd's command line."""
    shown = programs.run("systemctl", "show", "--property=ExecStart", "--", unit)
    flag = re.search(r"argv\[\]=\S*containerd (?:[^;]* )?--?c(?:onfig)?[ =](/\S+)", shown)
    return flag[1] if flag else None


def in_effect(programs: HostPrograms, paths: config.Paths) -> Tree:
    """Return the config that containerd would start with now."""
    return _dump(programs, paths, blank=None)


def of_the_site(programs: HostPrograms, paths: config.Paths) -> Tree:
    """Return the config that it would start with if Decaf's file were empty."""
    return _dump(programs, paths, blank=paths.drop_in)


def _dump(programs: HostPrograms, paths: config.Paths, blank: str | None) -> Tree:
    if not programs.has_file(paths.main):
        text = programs.run("containerd", "config", "default")
    else:
        # The daemon of 2.0 migrates a version 2 config, but its `dump` shows the defaults instead.
        verb = "migrate" if version(programs) == (2, 0) else "dump"
        text = programs.run("containerd", "--config", paths.main, "config", verb, blank=blank)
    return config.parse(text, "containerd config dump").unwrap()
