# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Check a host's profile and agent settings on the controller, and render its files."""

from __future__ import annotations

from ..module_utils._host import CONFIG_FOLDER, ROOT_OPTION, Failure, Host
from ..plugin_utils._action import Action, Result
from ..plugin_utils._source import make_importable

make_importable()

from decaf_agent import settings
from decaf_model import document, formats, profile
from decaf_model.errors import DecafError, Warn, explain
from decaf_model.host import Host as Machine
from decaf_model.kinds import Reader
from decaf_model.resolve import resolve
from decaf_model.tree import Tree, put


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "profile": {"type": "str", "required": True},
        "gpu_count": {"type": "raw"},
        "driver_version": {"type": "raw"},
        "overlay": {"type": "dict", "default": {}},
        "ignore_unknown_keys": {"type": "bool", "default": False},
        "node_name": {"type": "str", "required": True},
        "flags": {"type": "dict", "default": {}},
        **ROOT_OPTION,
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        on_unknown = self._display.warning if args["ignore_unknown_keys"] else None
        try:
            environment = _environment(args)
            merged = self._merged(args, on_unknown)
            resolve(merged, Machine.from_environment(environment, 1), args["profile"])
        except (DecafError, OSError) as error:
            raise Failure(explain(error)) from None
        files = {"config.yaml": document.dump(merged)}
        return {"changed": False, "files": files, "environment": environment}

    def _merged(self, args: Result, on_unknown: Warn | None) -> Tree:
        name = args["profile"]
        if not profile.is_builtin(name):
            names = ", ".join(profile.builtin_names())
            name = self.find(name, f"give a profile's path on the controller, or one of {names}")
        overlay = formats.PROFILE.read(
            document.wrap(args["overlay"]), "", Reader("the overlay", on_unknown)
        )
        if "extends" in overlay:
            raise Failure("the overlay: extends belongs in a profile; name that as the profile")
        for key, path, kind in (
            ("gpu_count", "system.num_devices", formats.GPU_COUNT),
            ("driver_version", "system.driver_version", formats.DRIVER_VERSION),
        ):
            if args[key] not in (None, ""):
                put(overlay, path, kind.read(document.wrap(args[key]), key, Reader()))
        return profile.overlay(profile.load(name, on_unknown), overlay)


def _environment(args: Result) -> dict[str, str]:
    """Flags become the agent's variables, which need no quoting for a command line."""
    host = Host(args["root"])
    own = {"host_root": host.root, "config": host.path(f"{CONFIG_FOLDER}/config.yaml")}
    environment = {"NODE_NAME": args["node_name"]}
    for key, value in {**args["flags"], **own}.items():
        name = key.lstrip("-").replace("-", "_")
        if name not in settings.FLAGS:
            raise Failure(f"node-agent has no flag {key!r}; see `node-agent start --help`")
        if not (text := _spell(value)).isprintable():
            raise Failure(f"{settings.option_name(name)}: expected one line of text, got {text!r}")
        environment[settings.FLAGS[name].variable] = text
    given = {name: environment.get(flag.variable) for name, flag in settings.FLAGS.items()}
    settings.read(given, {})
    return environment


def _spell(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={_spell(entry)}" for name, entry in value.items())
    if isinstance(value, list):
        return ",".join(map(_spell, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else f"{value}"
