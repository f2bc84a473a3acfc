# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Install or remove a scheduler's part, with the unit for its service."""

from __future__ import annotations

from ..module_utils._host import PART_OPTIONS, ROOT_OPTION
from ..plugin_utils._action import Result
from ..plugin_utils._installer import InstallerAction
from ..plugin_utils._source import ROOT

UNIT = ROOT / "roles/nvml_mock/templates/decaf-scheduler.service"


class ActionModule(InstallerAction):
    module = "decaf.gpu.scheduler_part"
    installer = "_parts"
    argument_spec = {**PART_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        unit = args["unit"] or UNIT.read_text("utf-8")
        return self.run_installer({**args, "unit": unit}, task_vars)
