# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""A host knows if it is converged on its own release. The controller knows if that is the one."""

from __future__ import annotations

from ..module_utils._host import PREFLIGHT_OPTIONS, ROOT_OPTION
from ..plugin_utils._action import Action, Result
from ..plugin_utils._choice import Choice


class ActionModule(Action):
    _supports_async = True
    argument_spec = {**PREFLIGHT_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        in_background = bool(self._task.async_val)
        result = dict(self._execute_module(task_vars=task_vars, wrap_async=in_background))
        if result.get("converged"):
            choice = Choice(self, args, host := result["host"])
            has = host["release"], host["smi_digest"]
            result["converged"] = has == (choice.release, choice.smi_digest)
        return result
