# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Warn of what a campaign could not deliver."""

from __future__ import annotations

from ..plugin_utils._action import Action, Result, some_of


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "results": {"type": "dict", "required": True},
        "plan": {"type": "dict"},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        away = [host for host, result in args["results"].items() if result.get("unreachable")]
        if plan := args["plan"]:
            lost = {**plan["undelivered"], **{host: len(plan["schedules"][host]) for host in away}}
            count = sum(lost.values())
            problem = f"{count:,} planned fault{' was' if count == 1 else 's were'} not delivered"
        else:
            lost, problem = dict.fromkeys(away), "the campaign was not called off everywhere"
        message = f"{problem}: no answer, or no node up, on {some_of(lost)}" if lost else ""
        if message:
            self._display.warning(message)
        return {"changed": False, "undelivered": lost, "msg": message}
