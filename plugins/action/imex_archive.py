# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Fetch and verify the IMEX archive once on the controller, and place it on a host."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._host import MACHINES, ROOT_OPTION, STATE_OPTION, Failure, Host, digest_of
from ..plugin_utils import _controller
from ..plugin_utils._action import Result
from ..plugin_utils._agent import environment_of, failing_plainly
from ..plugin_utils._supply import Supplier

# isort: split
from decaf_agent.simulators.imex import archive
from decaf_agent.simulators.imex.download import download
from decaf_agent.simulators.imex.pins import Pin, pin_for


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
            raise Failure(f"dest: expected an absolute path, got {args['dest']!r}")
        place = {"root": args["root"], "folder": args["dest"]}
        names = [pin_for(machine).name for machine in MACHINES]
        if args["state"] == "absent":
            return self.ask(task_vars, remove=names, **place)
        folder = Host(args["root"]).path(args["dest"])
        settings = environment_of(
            {"imex-provided-dir": folder, "imex-url": args["url"], "imex-sha256": args["sha256"]}
        )
        host = self.ask(task_vars, look_for=[f"{args['dest']}/{name}" for name in names], **place)
        if host.get("failed"):
            return host
        with failing_plainly():
            pin = pin_for(host["machine"], args["url"], args["sha256"])
            sources = (
                {}
                if host["has"].get(pin.name) == pin.sha256
                else {pin.name: self._verified(pin, args)}
            )
        return {**self.deliver(task_vars, host["has"], sources, **place), "settings": settings}

    def _verified(self, pin: Pin, args: Result) -> Path:
        if args["src"]:
            path = Path(self.find(args["src"]))
            path = path / pin.name if path.is_dir() else path
            archive.read_file(str(path), pin.sha256)
            return path
        with _controller.cache("imex") as cache:
            if digest_of(str(cache / pin.sha256)) != pin.sha256:
                download(pin, str(cache / pin.sha256), args["timeout"])
        return cache / pin.sha256
