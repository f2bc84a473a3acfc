# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Give a host NVIDIA's container toolkit: its own, one from a folder, or one built here."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._host import ROOT_OPTION, STATE_OPTION, ManagedHost
from ..plugin_utils._action import Result
from ..plugin_utils._agent_flags import environment_of
from ..plugin_utils._supply import Supplier

# isort: split
from decaf_controller.payload import toolkit
from decaf_controller.payload.platforms import Platform
from decaf_model.spec.toolkit_paths import FOLDERS, HOME, LAUNCHER, PROGRAMS, RUNTIME

RUNNING_TASKS = "/run/containerd/io.containerd.runtime.v2.task/*/*/options.json"


class ActionModule(Supplier):
    argument_spec = {
        "src": {"type": "str"},
        "build": {"type": "bool", "default": True},
        "flags": {"type": "dict", "default": {}},
        **ROOT_OPTION,
        **STATE_OPTION,
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        place = {"root": args["root"], "folder": HOME}
        if args["state"] == "absent":
            names = [f"bin/{name}" for name in PROGRAMS]
            names += [LAUNCHER.removeprefix(f"{HOME}/"), f"{RUNTIME}/config.toml"]
            return self.run_supply(task_vars, remove=names, needed_by=RUNNING_TASKS, **place)

        role_flags = {"container-runtime": "containerd", "host-fs": ManagedHost(args["root"]).root}
        settings = environment_of({**role_flags, **args["flags"]})
        paths = []
        for folder in FOLDERS:
            paths += [f"{folder}/{name}" for name in PROGRAMS]
        survey = self.run_supply(task_vars, look_for=paths, **place)
        if survey.get("failed"):
            return survey
        sources = self._missing_programs(args, survey)
        result = self.deliver(task_vars, survey["has"], sources, executable=True, **place)
        return {**result, "settings": settings}

    def _missing_programs(self, args: Result, survey: Result) -> dict[str, Path]:
        """Return the controller's copy of each program that the host lacks, by its name there."""
        paths_on_host = survey["found"]
        if args["src"]:  # It replaces what an earlier run placed.
            paths_on_host = [path for path in paths_on_host if not path.startswith(HOME)]
        present = {Path(path).name for path in paths_on_host}
        missing = [name for name in PROGRAMS if name not in present]
        if not missing:
            return {}
        if args["src"]:
            folder = Path(self.find(args["src"]))
        else:
            platform = Platform(survey["machine"], survey["glibc"])
            folder = toolkit.built_for(platform, may_build=args["build"])
        for name in missing:
            toolkit.validate_program(folder / name, survey["machine"])
        return {f"bin/{name}": folder / name for name in missing}
