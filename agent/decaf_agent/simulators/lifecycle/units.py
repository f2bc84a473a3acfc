"""The units nvidia-persistenced and nvidia-fabricmanager.

Their files outlast the agent, as a package's would, so that the next boot can order others after
them. They go when this is switched off, and with `node-agent teardown`.
"""

from __future__ import annotations

import functools
import glob
import os
import threading

from decaf_agent.core.simulator import Context, Pass
from decaf_agent.core.staging import Entries, Entry, File, Socket
from decaf_agent.simulators.containerd.commands import Commands as Host
from decaf_agent.simulators.lifecycle.commands import FOLDER, Commands
from decaf_agent.simulators.render import render
from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import FABRIC_MANAGER, PERSISTENCED
from decaf_model.node.node import DriverSetup, Node
from decaf_model.node.profile import Profile

PROGRAMS = {PERSISTENCED: "nvidia-persistenced", FABRIC_MANAGER: "nv-fabricmanager"}
_ABOUT = {
    PERSISTENCED: "NVIDIA Persistence Daemon",
    FABRIC_MANAGER: "NVIDIA fabric manager service",
}
LOOK_SECONDS = 0.1
UNITS = "/usr/local/lib/systemd/system"
SITE_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
HEADING = b"# Written by Decaf's node-agent."


def has_fabric_manager(profile: Profile) -> bool:
    """In a rack of Grace systems it runs in the switch trays."""
    return bool(profile.switches) and not profile.number("nvlink.c2c_enabled")


def units_of(profile: Profile) -> list[str]:
    """Return the units that a node of this kind has."""
    return [PERSISTENCED, FABRIC_MANAGER] if has_fabric_manager(profile) else [PERSISTENCED]


def can_start(node: Node, unit: str) -> bool:
    """Return whether no fault, and no upgrade that is half done, keeps the unit from running."""
    is_upgrading = node.installed_version != node.driver_version
    return not is_upgrading and not lifecycle.is_ended_by_a_fault(node, unit)


def _pid_file(unit: str) -> str:
    return f"/run/{unit}/{PROGRAMS[unit]}.pid"


def _is_the_site_s(unit: str) -> bool:
    """A unit that is masked is a link to /dev/null, which is empty."""
    texts = (files.read_optional(f"{x}/systemd/system/{unit}.service") for x in SITE_FOLDERS)
    return any(text and not text.startswith(HEADING) for text in texts)


class Services(Commands):
    name = "services"
    names = tuple(PROGRAMS.values())

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        is_a_host = not self.root.folder and os.path.isdir("/run/systemd/system")
        self._has_units = is_a_host and self.is_on and bool(self.settings.expose)
        self._systemctl = functools.partial(Host("/").run, "systemctl")
        self._units: list[str] = []
        self._written_units: dict[str, File] | None = None
        self._awaited: set[str] = set()  # Started, but not yet heard from.
        self._left_off: set[str] = set()
        self._held_back: set[str] = set()  # Not started, as that would cure a fault.
        self._failed: set[str] = set()  # Started by the agent, in vain.

    def facts(self, driver: DriverSetup, profile: Profile) -> DriverSetup:
        units = units_of(profile)
        self._units = [unit for unit in units if self._has_units and not _is_the_site_s(unit)]
        return driver._replace(has_manager_unit=FABRIC_MANAGER in self._units)

    def settled(self, node: Node) -> Node:
        while self._left_off:
            node = lifecycle.stop(node, self._left_off.pop())
        while self._held_back:
            unit = self._held_back.pop()
            if unit not in node.driver_state.crashed:
                node = lifecycle.crash(node, unit)
        if self._has_units and FABRIC_MANAGER not in self._units:
            node = node._replace(driver_state=node.driver_state._replace(registered=None))
        return node

    def apply(self, now: Pass) -> None:
        self._own(now.node)
        super().apply(now)
        wanted = {unit: self._unit_file(now, unit) for unit in self._units}
        if wanted != self._written_units or now.thorough:
            is_boot = self._written_units is None and not self.context.crashed
            new = self._install(wanted)
            self._written_units = wanted
            self._start(now.node, self._units if is_boot else new)
        self._follow(now.node)
        self._report_failures(now.node)

    def applied(self, now: Pass) -> Entries:
        entries: dict[str, Entry] = self.links() if self._has_units else {}
        for unit, running in now.node.driver_state.services.items():
            entries[_pid_file(unit)] = File(b"%d\n" % running.pid)
            if unit == PERSISTENCED:
                entries[f"/run/{unit}/socket"] = Socket()
        return entries

    def revoke(self) -> None:
        self._own(None)
        super().revoke()
        if not self._has_units and not self.root.folder:
            self._install({})

    def _own(self, node: Node | None) -> None:
        units = (x for x in PROGRAMS if self.root.folder or not _is_the_site_s(x))
        running = {*units, *(node.driver_state.services if node else ())}
        self.owns_outside = (*self.links(), *(f"/run/{unit}/*" for unit in sorted(running)))

    def _unit_file(self, now: Pass, unit: str) -> File:
        is_off = unit == PERSISTENCED and not now.profile.gpus[0].is_enabled(lifecycle.PERSISTENCE)
        command = f"{FOLDER}/{PROGRAMS[unit]}{' --no-persistence-mode' * is_off}"
        return render("service", description=_ABOUT[unit], command=command)

    def _install(self, wanted: dict[str, File]) -> list[str]:
        """Returns the units that are new. Only those are enabled: the rest is the operator's."""
        new, has_changed = [], False
        for unit in PROGRAMS if not self.root.folder else ():
            text = files.read_optional(path := f"{UNITS}/{unit}.service")
            if unit in wanted and text != wanted[unit].data:
                files.make_folder(UNITS)
                files.write(path, wanted[unit].data)
                new += [unit] * (text is None)
                has_changed = True
            elif unit not in wanted and text and text.startswith(HEADING):
                self._remove(unit, path)
                has_changed = True
        for unit in new:
            if not os.path.lexists(f"/etc/systemd/system/{unit}.service"):  # Else it is masked.
                self._systemctl("enable", "--no-reload", f"{unit}.service")
        if has_changed:
            self._systemctl("daemon-reload", seconds=60)
        return new

    def _remove(self, unit: str, path: str) -> None:
        if not _is_the_site_s(unit):
            self._systemctl("--no-block", "stop", f"{unit}.service")
            self._systemctl("reset-failed", f"{unit}.servic[e]")  # A pattern may match nothing.
        for link in glob.glob(f"/etc/systemd/system/*.wants/{unit}.service"):
            if os.path.realpath(link) == path:
                os.unlink(link)
        os.unlink(path)
        for folder in (UNITS, os.path.dirname(UNITS)):
            if not os.listdir(folder):
                os.rmdir(folder)

    def _state(self, unit: str) -> dict[str, str]:
        shown = self._systemctl("show", "-p", "UnitFileState,ActiveState,Job", f"{unit}.service")
        return dict(line.partition("=")[::2] for line in shown.splitlines())

    def _start(self, node: Node, units: list[str]) -> None:
        """They wait for this agent to be up, so it cannot wait for them here."""
        for unit in units:
            if not self._state(unit)["UnitFileState"].startswith("enabled"):
                self._left_off.add(unit)
            elif lifecycle.is_ended_by_a_fault(node, unit):
                self._held_back.add(unit)
            else:
                self._systemctl("--no-block", "start", f"{unit}.service")
                self._awaited.add(unit)

    def _report_failures(self, node: Node) -> None:
        """Raise for as long as a unit that the agent has started stays failed for no fault."""
        for unit in sorted(self._failed):
            if can_start(node, unit) and self._state(unit)["ActiveState"] == "failed":
                raise DecafError(
                    f"{unit} did not start; `journalctl -u {unit}` says why, and"
                    f" `systemctl restart {unit}` tries again"
                )
            self._failed.remove(unit)

    def _follow(self, node: Node) -> None:
        """One that a fault has ended starts again when the fault is taken away."""
        may_run = {unit for unit in self._units if not lifecycle.is_ended_by_a_fault(node, unit)}
        for unit in may_run.intersection(node.driver_state.crashed) - self._awaited:
            self._systemctl("--no-block", "restart", f"{unit}.service")
            self._awaited.add(unit)
        for unit in sorted(self._awaited):
            if (state := self._state(unit))["ActiveState"] != "activating" and not state["Job"]:
                self._awaited.remove(unit)
                if state["ActiveState"] == "failed":
                    self._failed.add(unit)
                self._left_off |= {unit} & may_run.difference(node.driver_state.services)
        waiting = ", ".join(sorted(self._awaited | self._left_off | self._held_back))
        self.pending = f"starting {waiting}" if waiting else None
        if waiting:
            timer = threading.Timer(LOOK_SECONDS, self.context.wake)
            timer.daemon = True
            timer.start()
