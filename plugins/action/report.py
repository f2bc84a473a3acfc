# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Write the report's two files on the controller."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._host import TaskError
from ..plugin_utils._action import Action, Result
from ..plugin_utils._source import make_importable

make_importable()

from decaf_controller.report import fleet_report


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "hosts": {"type": "dict", "required": True},
        "dest": {"type": "path", "required": True},
        "title": {"type": "str", "default": "Decaf report"},
        "campaign": {"type": "str"},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        if not any("faults" in journal for journal in args["hosts"].values()):
            causes = (journal.get("msg") for journal in args["hosts"].values())
            raise TaskError(f"no host gave its journal: {next(causes, 'there are no hosts')}")
        report = fleet_report.gathered(args["hosts"], args["title"])
        if args["campaign"] and not report["faults"]:
            raise TaskError(f"no journal has a fault of the campaign {args['campaign']!r}")
        texts = {
            "report.json": fleet_report.as_json(report),
            "report.html": fleet_report.as_page(report),
        }
        files = fleet_report.write(Path(args["dest"]), texts, dry_run=self._task.check_mode)
        return {"changed": True, "files": files}
