# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Read a node's journal, and measure its clock against the controller's."""

from __future__ import annotations

import time

from ..plugin_utils._action import Action, Result
from ..plugin_utils._source import make_importable

make_importable()

from decaf_model.score.truth import clock_offset


class ActionModule(Action):
    argument_spec = {"root": {"type": "path", "default": "/"}}

    def act(self, args: Result, task_vars: Result) -> Result:
        asked = time.time()
        found: Result = self._execute_module("decaf.gpu.history_info", args, task_vars=task_vars)
        if "time" not in found:
            return found
        answered = time.time()
        offset = clock_offset(found.pop("time"), asked, answered)
        return {**found, "clock_offset": offset, "read_at": answered}
