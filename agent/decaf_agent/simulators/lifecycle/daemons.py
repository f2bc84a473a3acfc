"""nvidia-persistenced and nv-fabricmanager: what starting one does, and what it then holds."""

from __future__ import annotations

import getopt
from typing import NamedTuple

from decaf_agent.core.desk import Call
from decaf_agent.simulators.lifecycle import kmod
from decaf_agent.simulators.lifecycle.units import PROGRAMS, has_fabric_manager
from decaf_model.base.errors import quote
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import FABRIC_MANAGER, PERSISTENCED
from decaf_model.node.node import Node
from decaf_model.store import read_clock

UNIT_OF = {program: unit for unit, program in PROGRAMS.items()}
CONFIGURED = (
    "Successfully configured all the available GPUs and NVSwitches to route NVLink traffic.\n"
)
MANAGER_PORT = 6666
NO_DRIVER = "Failed to query NVIDIA devices. Please ensure that the NVIDIA driver is loaded."


class Syntax(NamedTuple):
    """A daemon's options, as getopt takes them, and its answers to --help and --version."""

    short: str
    long: tuple[str, ...]
    usage: str
    version_label: str


SYNTAX = {
    PERSISTENCED: Syntax(
        short="hvVfu:g:",
        long=(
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
        ),
        usage="""Usage: nvidia-persistenced [options]
Decaf's. It keeps the simulated GPUs in persistence mode while it runs.

  -h, --help               Show this help
  -v, --version            Show the version
  -f, --foreground         Do not fork
  --[no-]persistence-mode  Whether to turn the mode on; the default is to

It also takes -V, -u USER, -g GROUP, --[no-]uvm-persistence-mode and
--nvidia-cfg-path PATH, which have no effect on simulated GPUs.
""",
        version_label="nvidia-persistenced:  version",
    ),
    FABRIC_MANAGER: Syntax(
        short="hvrc:g:d:",
        long=("help", "version", "restart", "config=", "fm-sm-mgmt-port-guid=", "database="),
        usage="""Usage: nv-fabricmanager [options]
Decaf's. It brings the simulated GPUs into the NVLink fabric.

  -h, --help     Show this help
  -v, --version  Show the version

It also takes -c FILE, -r, -g GUID and -d ENGINE, which have no effect on a
simulated fabric.
""",
        version_label="Fabric Manager version is :",
    ),
}
FOREGROUND = {"-f", "--foreground"}


def _parse(unit: str, words: list[str]) -> list[str]:
    """Return the options in their order, without their values."""
    pairs, strays = getopt.gnu_getopt(words, SYNTAX[unit].short, SYNTAX[unit].long)
    if strays:
        raise getopt.GetoptError(f"{quote(strays[0])} is not an option")
    options = [option for option, _ in pairs]
    # The program has had to decide whether to fork, and knows only the two plain spellings.
    if FOREGROUND.intersection(options) and FOREGROUND.isdisjoint(words):
        raise getopt.GetoptError("give -f or --foreground as a word of its own")
    return options


def _wants_persistence(options: list[str]) -> bool:
    """The last of the two options decides."""
    for option in reversed(options):
        if option in ("--persistence-mode", "--no-persistence-mode"):
            return option == "--persistence-mode"
    return True


def start(call: Call, node: Node) -> Node:
    program, *words = call.words
    unit = UNIT_OF[program]
    if call.running and call.running == node.driver_state.services.get(unit):
        return node  # It has outlived an agent.
    try:
        options = _parse(unit, words)
    except getopt.GetoptError as error:
        call.complain(f"{program}: {error}; see `{program} --help`")
        return node
    if "-h" in options or "--help" in options:
        call.say(SYNTAX[unit].usage)
        return node
    if "-v" in options or "--version" in options:
        call.say(f"{SYNTAX[unit].version_label} {node.installed_version}\n")
        return node
    if not call.may_change or not call.running:
        call.complain(f"{program}: it must be started by root")
        return node
    node = kmod.load_on_demand(call, node)
    if reason := _refusal(node, unit):
        call.complain(reason)
        return call.note(node, "service-start", target=unit, refused=reason)
    if unit == FABRIC_MANAGER:
        call.say(CONFIGURED)
    node = call.note(node, "service-start", target=unit)
    return lifecycle.start(
        node, unit, call.running, read_clock(), persistent=_wants_persistence(options)
    )


def _refusal(node: Node, unit: str) -> str | None:
    if running := node.driver_state.services.get(unit):
        return f"{PROGRAMS[unit]} is running already, as pid {running.pid}"
    if not node.modules:
        return NO_DRIVER
    if unit == PERSISTENCED:
        return NO_DRIVER if node.installed_version != node.driver_version else None
    if not has_fabric_manager(node.profile):
        return "request to query NVSwitch device information from NVSwitch driver failed"
    if node.installed_version != node.driver_version:
        return (
            f"fabric manager NVIDIA GPU driver interface version {node.installed_version} don't"
            f" match with driver version {node.driver_version}. Please update with matching NVIDIA"
            " driver package."
        )
    return None


def unit_of(call: Call, node: Node) -> str | None:
    """The one that the caller runs as."""
    return next(
        (x for x, running in node.driver_state.services.items() if running == call.running), None
    )


def stop(call: Call, node: Node) -> Node:
    unit = unit_of(call, node)
    return lifecycle.stop(call.note(node, "service-stop", target=unit), unit) if unit else node


def files_of(node: Node, unit: str) -> list[str]:
    """The fabric manager holds no GPU, so one can be reset while it runs."""
    indexes = node.profile.indexes if unit == PERSISTENCED else ()
    gpus = (node.profile.gpus[n] for n in indexes if lifecycle.is_persistent(node, n))
    return ["/dev/nvidiactl", *(f"/dev/nvidia{gpu.minor_number}" for gpu in gpus)]
