# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Run an installer without AnsibleModule. plugin_utils/_installer.py starts this on a host."""

from __future__ import annotations

import importlib
import json
import sys

from ._host import ManagedHost, Result, TaskError, message_for

REQUEST_FILE = "request.json"


class DirectTask:
    """A task whose arguments the controller has checked."""

    def __init__(self, params: Result, *, check_mode: bool) -> None:
        self.params = params
        self.check_mode = check_mode
        self.warnings: list[str] = []

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)


def main() -> None:
    """Carry out the request in the working folder, and print its result as a module would."""
    with open(REQUEST_FILE, "rb") as file:
        request = json.load(file)
    installer = importlib.import_module(f".{request['installer']}", __package__)
    task = DirectTask(request["params"], check_mode=request["check_mode"])
    try:
        result = installer.run(task, ManagedHost(task.params["root"]))
    except (TaskError, OSError) as error:
        result = {"failed": True, "changed": False, "msg": message_for(error)}
    if task.warnings:
        result["warnings"] = task.warnings
    sys.stdout.write(f"\n{json.dumps(result)}\n")
