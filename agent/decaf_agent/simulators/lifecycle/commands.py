"""The commands that stand for kmod's and the driver's, and the rules that lead modprobe to them."""

from __future__ import annotations

import os

from decaf_agent.core.hostroot import MOCK_ROOT
from decaf_agent.core.simulator import Context, Pass, Simulator
from decaf_agent.core.staging import COMMANDS_FOLDER, Copy, Entries, Entry, File, Link
from decaf_model.base import native
from decaf_model.node.lifecycle import NEEDS

FOLDER = f"{MOCK_ROOT}/bin"
RULES = "/run/modprobe.d/decaf.conf"


class Commands(Simulator):
    """Each is a name of one program. A file of the site's own in its place is left alone."""

    names: tuple[str, ...] = ()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.owns = tuple(f"{FOLDER}/{name}" for name in self.names)

    @property
    def is_on(self) -> bool:
        return super().is_on and not self.settings.disable & {"driver", "driver-socket"}

    def staged(self, now: Pass) -> Entries:
        return dict.fromkeys(self.owns, Copy.of(native.path(native.DRIVER_COMMAND)))

    def links(self) -> dict[str, Entry]:
        """Those whose places are free or Decaf's."""
        links = {f"{COMMANDS_FOLDER}/{name}": Link(f"{FOLDER}/{name}") for name in self.names}
        places = {path: self.root.entry(path) for path in links}
        return {
            path: links[path]
            for path, place in places.items()
            if not os.path.lexists(place) or links[path].is_at(place, os.lstat(place))
        }


class KmodCommands(Commands):
    name = "kmod"
    names = ("lsmod", "modinfo", "modprobe", "rmmod")

    def apply(self, now: Pass) -> None:
        self.owns_outside = (RULES, *self.links())
        super().apply(now)

    def applied(self, now: Pass) -> Entries:
        if "modules" not in self.settings.expose or "modules" in self.settings.disable:
            return {}
        taken = [x for x in self.names if f"{COMMANDS_FOLDER}/{x}" not in self.owns_outside]
        self.warnings.report(
            self.name, f"{COMMANDS_FOLDER} has the site's own {', '.join(taken)}" if taken else None
        )
        rules = "".join(
            f"install {x} {FOLDER}/modprobe {x}\nremove {x} {FOLDER}/modprobe -r {x}\n"
            for x in NEEDS
        )
        return {RULES: File(rules.encode()), **self.links()}

    def revoke(self) -> None:
        self.owns_outside = (RULES, *self.links())
        super().revoke()
