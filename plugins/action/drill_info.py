# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Read a node's journal, and measure its clock against the controller's."""

from __future__ import annotations

import time

from ..plugin_utils._action import Action, Result

# isort: split
from decaf_controller.score.ground_truth import clock_offset, parse_since
from decaf_model.base.durations import MAX_SECONDS

LEAD_SECONDS = 3600  # Faults that ended before the drill can explain its first alerts.


class ActionModule(Action):
    argument_spec = {"root": {"type": "path", "default": "/"}, "since": {"type": "str"}}

    def act(self, args: Result, task_vars: Result) -> Result:
        asked = time.time()
        options = {"root": args["root"]}
        window = {}
        if args["since"]:
            seconds = asked - parse_since(args["since"], asked)
            seconds = max(0, seconds) + LEAD_SECONDS
            if seconds < MAX_SECONDS:
                options["since"] = f"{seconds:.0f}s"  # A duration holds on any clock.
                window["read_since"] = asked - seconds
        history: Result = self._execute_module(
            "decaf.gpu.history_info", options, task_vars=task_vars
        )
        if "time" not in history:
            return history
        answered = time.time()
        offset = clock_offset(history.pop("time"), asked, answered)
        return {**history, **window, "clock_offset": offset, "read_at": answered}
