"""nvidia-persistenced and nv-fabricmanager: what starting one does, and what it then holds."""

from __future__ import annotations

from decaf_agent.core.desk import Call
from decaf_agent.simulators.lifecycle import kmod
from decaf_agent.simulators.lifecycle.units import PROGRAMS, has_fabric_manager
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import FABRIC_MANAGER, PERSISTENCED
from decaf_model.node.node import Node

UNIT_OF = {program: unit for unit, program in PROGRAMS.items()}
CONFIGURED = (
    "Successfully configured all the available GPUs and NVSwitches to route NVLink traffic.\n"
)
MANAGER_PORT = 6666
NO_DRIVER = "Failed to query NVIDIA devices. Please ensure that the NVIDIA driver is loaded."


def start(call: Call, node: Node) -> Node:
    program, *options = call.words
    unit = UNIT_OF[program]
    if call.running == node.life.services.get(unit):
        return node  # It has outlived an agent.
    if {"-v", "--version"} & set(options):
        name = "Fabric Manager version is :" if unit == FABRIC_MANAGER else f"{program}:  version"
        call.say(f"{name} {node.installed_version}\n")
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
    persistent = "--no-persistence-mode" not in options
    return lifecycle.start(node, unit, call.running, persistent=persistent)


def _refusal(node: Node, unit: str) -> str | None:
    if running := node.life.services.get(unit):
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
    return next((x for x, running in node.life.services.items() if running == call.running), None)


def stop(call: Call, node: Node) -> Node:
    unit = unit_of(call, node)
    return lifecycle.stop(call.note(node, "service-stop", target=unit), unit) if unit else node


def files_of(node: Node, unit: str) -> list[str]:
    """The fabric manager holds no GPU, so one can be reset while it runs."""
    indexes = node.profile.indexes if unit == PERSISTENCED else ()
    gpus = (node.profile.gpus[n] for n in indexes if lifecycle.is_persistent(node, n))
    return ["/dev/nvidiactl", *(f"/dev/nvidia{gpu.minor_number}" for gpu in gpus)]
