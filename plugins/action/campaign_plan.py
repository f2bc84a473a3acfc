# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Read a campaign, and plan it for the hosts of the play."""

from __future__ import annotations

import time

from ..module_utils._host import Failure
from ..plugin_utils._action import Action, Result, some_of
from ..plugin_utils._agent import failing_plainly
from ..plugin_utils._source import ROOT

# isort: split
from decaf_model.base import document
from decaf_model.base.durations import format_instant
from decaf_model.base.kinds import Reader
from decaf_model.campaign import format, planner
from decaf_model.campaign.fleet import Fleet
from decaf_model.spec import fields

SHIPPED = ROOT / "examples/campaigns"


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "campaign": {"type": "raw", "required": True},
        "hosts": {"type": "dict"},
        "seed": {"type": "raw"},
        "lead": {"type": "float", "default": 0},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        with failing_plainly():
            campaign = self._read(args["campaign"], args["seed"])
            planned = {} if args["hosts"] is None else self._plan(campaign, args, task_vars)
        return {"changed": False, "name": campaign["name"], "time": time.time(), **planned}

    def _read(self, given: object, seed: object) -> Result:
        examples = {path.stem: str(path) for path in sorted(SHIPPED.glob("*.yml"))}
        fix = f"give a path on the controller, or one of {', '.join(examples)}"
        if not given:
            raise Failure(f"decaf_campaign is not set; {fix}")
        if isinstance(given, str):
            campaign = format.load(
                examples.get(given) or self.find(given, fix), self._display.warning
            )
        else:
            campaign = format.read(document.wrap(given), "")
        if seed not in (None, ""):
            campaign["seed"] = fields.SEED.read(document.wrap(seed), "seed", Reader())
        return campaign

    def _plan(self, campaign: Result, args: Result, task_vars: Result) -> Result:
        surveys = {host: found.get("survey") for host, found in args["hosts"].items()}
        away = [host for host, survey in surveys.items() if not survey]
        if len(away) == len(surveys):
            cause = next((x["msg"] for x in args["hosts"].values() if x.get("msg")), None)
            raise Failure(f"no host has a node that is up: {cause or 'run decaf.gpu.site first'}")
        plan, name = planner.plan(campaign, Fleet(surveys, task_vars["groups"])), campaign["name"]
        schedules = plan.schedules()
        summary = [
            f"{name}, seed {campaign['seed']}: {len(plan.faults):,} faults on {len(schedules):,}"
            f" of {len(surveys):,} hosts, over {plan.seconds:g} s",
            *(f"Left out: {count:,} that {why}" for why, count in plan.left_out.items() if count),
            *([f"No answer, or no node up: {some_of(away)}"] if away else []),
        ]
        if busy := [host for host, x in surveys.items() if x and name in x["campaigns"]]:
            schedules = {}
            summary.append(
                f"Not started, as it is still under way on {some_of(busy)};"
                " end that run with -e decaf_campaign_state=absent"
            )
        start = time.time() + args["lead"]
        return {
            "schedules": schedules,
            "start": format_instant(start),
            "end": start + plan.seconds if schedules else 0,
            "table": plan.lines() if self._task.check_mode else [],
            "summary": summary,
            "undelivered": {} if busy else dict(plan.undelivered),
        }
