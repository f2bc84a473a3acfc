# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Send a scheduler's service its unit."""

from __future__ import annotations

from ..module_utils._host import PART_OPTIONS, ROOT_OPTION
from ..plugin_utils._action import Action, Result
from ..plugin_utils._source import ROOT

UNIT = ROOT / "roles/nvml_mock/templates/decaf-scheduler.service"


class ActionModule(Action):
    _supports_async = True
    argument_spec = {**PART_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        given = {"unit": UNIT.read_text("utf-8"), **self._task.args}
        how = {"task_vars": task_vars, "wrap_async": bool(self._task.async_val)}
        return dict(self._execute_module("decaf.gpu.scheduler_part", given, **how))
