# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Check a host's profile and agent settings on the controller, and render its files."""

from __future__ import annotations

from ..module_utils._host import CONFIG_FOLDER, ROOT_OPTION, ManagedHost, TaskError
from ..plugin_utils._action import Action, Result
from ..plugin_utils._agent import environment_of, failing_plainly, topology_in
from ..plugin_utils._definitions import checked_definitions

# isort: split
from decaf_model.base import document
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree, put
from decaf_model.spec import formats, profile
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve

NUMBERED = ("serial", "serial_number", "part_number")


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "profile": {"type": "str", "required": True},
        "gpu_count": {"type": "raw"},
        "driver_version": {"type": "raw"},
        "staged_driver_version": {"type": "raw"},
        "overlay": {"type": "dict", "default": {}},
        "ignore_unknown_keys": {"type": "bool", "default": False},
        "node_name": {"type": "str", "required": True},
        "flags": {"type": "dict", "default": {}},
        "topology": {"type": "str"},
        "fault_definitions": {"type": "list", "elements": "raw", "default": []},
        "unit": {"type": "str"},
        **ROOT_OPTION,
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        host = ManagedHost(args["root"])
        usual = {"imex-provided-dir": host.path("/opt/mokka/imex"), "host-fs": host.root}
        own = {
            "host-root": host.root,
            "config": host.path(f"{CONFIG_FOLDER}/config.yaml"),
            "topology": host.path(f"{CONFIG_FOLDER}/topology.yaml"),
            "staged-driver": host.path(f"{CONFIG_FOLDER}/staged-driver"),
            "faults": host.path(f"{CONFIG_FOLDER}/faults.yaml"),
        }
        if str(args["flags"].get("ib-mode", "off")).lower() != "off":
            own["ib-peers"] = host.path(f"{CONFIG_FOLDER}/ib-fabric.yaml")
            own["ib-secret-file"] = host.path(f"{CONFIG_FOLDER}/ib-secret")
        for flag in args["flags"]:
            if flag.lstrip("-").replace("_", "-") in own:
                raise TaskError(f"node_agent_flags: the role sets {flag} itself; leave it out")
        settings = {
            "NODE_NAME": args["node_name"],
            **environment_of({**usual, **args["flags"], **own}),
        }
        with failing_plainly():
            merged = self._merged(args)
            resolve(merged, HostFacts.from_environment(settings, 1), args["profile"])
            staged = self._staged(args["staged_driver_version"])
        rendered = {"profile": document.dump(merged), "staged_driver": staged, "unit": args["unit"]}
        faults = checked_definitions(
            self, args["fault_definitions"], "node_agent_fault_definitions"
        )
        rendered["faults"] = document.dump(faults) if faults else None
        if args["topology"]:
            rendered["topology"] = topology_in(self.find(args["topology"]), self._display.warning)
        return {"changed": False, **rendered, "settings": settings}

    def _staged(self, given: object) -> str | None:
        if given in (None, ""):
            return None
        name = "staged_driver_version"
        return f"{formats.DRIVER_VERSION.read(document.wrap(given), name, Reader())}\n"

    def _merged(self, args: Result) -> Tree:
        warn, lenient = self._display.warning, args["ignore_unknown_keys"]
        name = args["profile"]
        if not profile.is_builtin(name):
            names = ", ".join(profile.builtin_names())
            name = self.find(name, f"give a profile's path on the controller, or one of {names}")
        _refuse_short_numbers(args["overlay"], "node_agent_profile_overlay")
        overlay = formats.PROFILE.read(
            document.wrap(args["overlay"]), "", Reader("the overlay", warn if lenient else None)
        )
        if "extends" in overlay:
            raise TaskError("the overlay: extends belongs in a profile; name that as the profile")
        for key, path, kind in (
            ("gpu_count", "system.num_devices", formats.GPU_COUNT),
            ("driver_version", "system.driver_version", formats.DRIVER_VERSION),
        ):
            if args[key] not in (None, ""):
                put(overlay, path, kind.read(document.wrap(args[key]), key, Reader()))
        return profile.overlay(profile.load(name, warn, lenient=lenient), overlay)


def _refuse_short_numbers(value: object, path: str) -> None:
    """Ansible has read 0123 as the octal 83 by now. A serial of 13 digits cannot have been one."""
    if isinstance(value, dict):
        for key, inner in value.items():
            _refuse_short_numbers(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            _refuse_short_numbers(inner, f"{path}[{number}]")
    elif isinstance(value, int) and value < 10**12 and path.endswith(NUMBERED):
        raise TaskError(
            f"{path}: YAML read this as the number {value}, without any leading zero; quote it"
        )
