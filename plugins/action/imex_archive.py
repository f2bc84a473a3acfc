# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Fetch and verify the IMEX archive once on the controller, and place it on a host."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._host import (
    MACHINES,
    ROOT_OPTION,
    STATE_OPTION,
    ManagedHost,
    TaskError,
    digest_of,
)
from ..plugin_utils._action import Result
from ..plugin_utils._agent_flags import environment_of
from ..plugin_utils._supply import Supplier

# isort: split
from decaf_controller.payload import cache
from decaf_model.spec.imex import archive
from decaf_model.spec.imex.pins import Pin, pin_for
from decaf_processes.imex_download import download


class ActionModule(Supplier):
    argument_spec = {
        "src": {"type": "str"},
        "url": {"type": "str", "default": ""},
        "sha256": {"type": "str", "default": ""},
        "dest": {"type": "str", "default": "/opt/mokka/imex"},
        "timeout": {"type": "int", "default": 60},
        **ROOT_OPTION,
        **STATE_OPTION,
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        if not args["dest"].startswith("/"):
            raise TaskError(f"dest: expected an absolute path, got {args['dest']!r}")
        place = {"root": args["root"], "folder": args["dest"]}
        names = [pin_for(machine).name for machine in MACHINES]
        if args["state"] == "absent":
            return self.run_supply(task_vars, remove=names, **place)

        folder = ManagedHost(args["root"]).path(args["dest"])
        settings = environment_of(
            {"imex-provided-dir": folder, "imex-url": args["url"], "imex-sha256": args["sha256"]}
        )
        paths = [f"{args['dest']}/{name}" for name in names]
        survey = self.run_supply(task_vars, look_for=paths, **place)
        if survey.get("failed"):
            return survey
        pin = pin_for(survey["machine"], args["url"], args["sha256"])
        sources = {}
        if survey["has"].get(pin.name) != pin.sha256:
            sources[pin.name] = self._verified_archive(pin, args)
        result = self.deliver(task_vars, survey["has"], sources, **place)
        return {**result, "settings": settings}

    def _verified_archive(self, pin: Pin, args: Result) -> Path:
        """Return the user's copy of the archive, or else the cache's, which may be downloaded."""
        if args["src"]:
            path = Path(self.find(args["src"]))
            if path.is_dir():
                path = path / pin.name
            archive.read_file(str(path), pin.sha256)
            return path
        with cache.locked_folder("imex") as folder:
            path = folder / pin.sha256
            if digest_of(str(path)) != pin.sha256:
                download(pin, str(path), args["timeout"])
        return path
