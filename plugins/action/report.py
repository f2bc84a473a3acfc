# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Write the report's two files on the controller."""

from __future__ import annotations

import os
from pathlib import Path

from ..module_utils._host import Failure
from ..plugin_utils import _report
from ..plugin_utils._action import Action, Result


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "hosts": {"type": "dict", "required": True},
        "dest": {"type": "path", "required": True},
        "title": {"type": "str", "default": "Decaf report"},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        folder = Path(args["dest"]).absolute()
        if not any("faults" in found for found in args["hosts"].values()):
            causes = (found.get("msg") for found in args["hosts"].values())
            raise Failure(f"no host gave its journal: {next(causes, 'there are no hosts')}")
        report = _report.gathered(args["hosts"], args["title"])
        texts = {"report.json": _report.as_json(report), "report.html": _report.as_page(report)}
        if not self._task.check_mode:
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in texts.items():
                (folder / f".{name}.partial").write_text(text, encoding="utf-8")
            for name in texts:
                os.replace(folder / f".{name}.partial", folder / name)
        return {"changed": True, "files": [str(folder / name) for name in texts]}
