"""nvidia-persistenced: keep the GPUs in persistence mode."""

from __future__ import annotations

from decaf_agent.commands.daemon_base import NO_DRIVER, DriverDaemon
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import PERSISTENCED
from decaf_model.node.node import Node
from decaf_model.node.profile import Profile

USAGE = """Usage: nvidia-persistenced [options]
Decaf's. It keeps the simulated GPUs in persistence mode while it runs.

  -h, --help               Show this help
  -v, --version            Show the version
  -f, --foreground         Do not fork
  --[no-]persistence-mode  Whether to turn the mode on; the default is to

It also takes -V, -u USER, -g GROUP, --[no-]uvm-persistence-mode and
--nvidia-cfg-path PATH, which have no effect on simulated GPUs.
"""


class Persistenced(DriverDaemon):
    names = ("nvidia-persistenced",)
    unit = PERSISTENCED
    description = "NVIDIA Persistence Daemon"
    sockets = ("socket",)
    short_options = "hvVfu:g:"
    long_options = (
        "help",
        "version",
        "verbose",
        "foreground",
        "user=",
        "group=",
        "nvidia-cfg-path=",
        "persistence-mode",
        "no-persistence-mode",
        "uvm-persistence-mode",
        "no-uvm-persistence-mode",
    )
    usage = USAGE
    version_label = "nvidia-persistenced:  version"

    @classmethod
    def unit_arguments(cls, profile: Profile) -> list[str]:
        is_persistent = profile.gpus[0].is_enabled(lifecycle.PERSISTENCE)
        return [] if is_persistent else ["--no-persistence-mode"]

    def held_files(self, node: Node) -> list[str]:
        paths = super().held_files(node)
        for gpu in node.profile.gpus:
            if lifecycle.is_persistent(node, gpu.index):
                paths.append(f"/dev/nvidia{gpu.minor_number}")
        return paths

    def refusal(self, node: Node) -> str | None:
        return NO_DRIVER if node.installed_version != node.driver_version else None

    def wants_persistence(self) -> bool:
        """Return what the last of the two options says."""
        for flag in reversed(self.flags):
            if flag in ("--persistence-mode", "--no-persistence-mode"):
                return flag == "--persistence-mode"
        return True
