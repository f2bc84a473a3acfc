# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Judge whether a campaign, or the call to end it, has reached every host."""

from __future__ import annotations

import time

from ..plugin_utils._action import Action, Result, some_of


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "results": {"type": "dict", "required": True},
        "plan": {"type": "dict"},
        "strict": {"type": "bool", "default": True},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        results, plan = args["results"], args["plan"]
        if plan:
            results = {host: results[host] for host in plan["schedules"]}
        away = [host for host, result in results.items() if result.get("unreachable")]
        refused = [host for host, result in results.items() if result.get("failed")]
        undelivered: dict[str, int | None] = dict.fromkeys(away + refused)
        problem = "the campaign was not called off everywhere"
        if plan:
            counts = {host: len(plan["schedules"][host]) for host in undelivered}
            counts.update(plan["undelivered"])
            count = sum(counts.values())
            problem = f"{count:,} planned fault{' was' if count == 1 else 's were'} not delivered"
            undelivered.update(counts)

        causes = []
        if undelivered.keys() - refused:
            causes.append(f"no answer, or no node up, on {some_of(undelivered.keys() - refused)}")
        if refused:
            causes.append(f"failed on {some_of(refused)}: {results[min(refused)].get('msg')}")
        message = f"{problem}: {'; '.join(causes)}" if causes else ""
        is_fatal = bool(undelivered if args["strict"] else refused)
        if message and not is_fatal:
            self._display.warning(message)
        return {
            "changed": False,
            "undelivered": undelivered,
            "msg": message,
            "fatal": is_fatal,
            "end": _end_of(plan, results) if plan else None,
        }


def _end_of(plan: Result, results: Result) -> float:
    """Return a time by which every host is through, however late its clock or its schedule is."""
    ends = [plan["end"]]
    for result in results.values():
        if "starts_in" in result:
            ends.append(time.time() + result["starts_in"] + plan["seconds"])
    return float(max(ends))
