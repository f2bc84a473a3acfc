# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Read a campaign, and plan it for the hosts of the play."""

from __future__ import annotations

import time
from collections.abc import Mapping

from ..module_utils._host import TaskError
from ..plugin_utils._action import Action, Result, some_of
from ..plugin_utils._source import ROOT

# isort: split
from decaf_controller.campaign import format, planner
from decaf_controller.campaign.campaign import Campaign
from decaf_controller.campaign.fleet import Fleet
from decaf_controller.campaign.plan import Plan, digest_in
from decaf_model.base import document
from decaf_model.base.durations import MAX_SECONDS, format_instant
from decaf_model.base.kinds import Reader
from decaf_model.node.definition import Fault
from decaf_model.spec import fields

SHIPPED = ROOT / "examples/campaigns"
CALL_OFF = "end that run with -e decaf_campaign_state=absent"


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "campaign": {"type": "raw", "required": True},
        "hosts": {"type": "dict"},
        "seed": {"type": "raw"},
        "lead": {"type": "float", "default": 0},
        "strict": {"type": "bool", "default": True},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        if not 0 <= args["lead"] <= MAX_SECONDS:
            raise TaskError(
                f"decaf_lead: expected seconds from 0 to ten years, got {args['lead']:g}"
            )
        fleet = None
        if args["hosts"] is not None:
            surveys = {host: answer.get("survey") for host, answer in args["hosts"].items()}
            fleet = Fleet.read(surveys, task_vars["groups"])
        campaign = self._read(args["campaign"], fleet.definitions() if fleet else None)
        if args["seed"] not in (None, ""):
            seed = fields.SEED.read(document.wrap(args["seed"]), "seed", Reader())
            campaign = campaign._replace(seed=seed)
        planned = self._plan(campaign, fleet, args) if fleet else {}
        return {
            "changed": False,
            "name": campaign.name,
            "time": time.time(),
            "definitions": [fault.document for fault in campaign.definitions],
            **planned,
        }

    def _read(self, value: object, on_hosts: Mapping[str, Fault] | None) -> Campaign:
        examples = {path.stem: str(path) for path in sorted(SHIPPED.glob("*.yml"))}
        fix = f"give a path on the controller, or one of {', '.join(examples)}"
        if not value:
            raise TaskError(f"decaf_campaign is not set; {fix}")
        if isinstance(value, str):
            path = examples.get(value) or self.find(value, fix)
            return format.load(path, self._display.warning, on_hosts)
        _refuse_missing_values(value, "decaf_campaign")
        return format.read(document.wrap(value), "", on_hosts)

    def _plan(self, campaign: Campaign, fleet: Fleet, args: Result) -> Result:
        answers = args["hosts"]
        away = fleet.silent_in()
        if len(away) == len(answers):
            causes = (answer["msg"] for answer in answers.values() if answer.get("msg"))
            cause = next(causes, "run decaf.gpu.site first")
            raise TaskError(f"no host has a node that is up: {cause}")
        plan = planner.plan(campaign, fleet)
        if args["strict"]:
            _refuse_partial(plan, answers)
        schedules = plan.schedules()
        summary = [
            f"{campaign.name}, seed {campaign.seed}: {len(plan.faults):,} faults on"
            f" {len(schedules):,} of {len(answers):,} hosts, over {plan.seconds:g} s"
        ]
        for why, count in plan.left_out.items():
            if count:
                summary.append(f"Left out: {count:,} that {why}")
        if away:
            summary.append(f"No answer, or no node up: {some_of(away)}")
        if not plan.faults:
            raise TaskError(f"the plan has no fault to inject: {'. '.join(summary)}")
        start = time.time() + args["lead"]
        result = {
            "schedules": schedules,
            "start": format_instant(start),
            "end": start + plan.seconds,
            "seconds": plan.seconds,
            "table": plan.lines() if self._task.check_mode else [],
            "summary": summary,
            "undelivered": dict(plan.undelivered),
        }
        busy = _seconds_left(plan, campaign.name, answers)
        if busy:
            summary.append(f"Not started, as it is still under way on {some_of(busy)}; {CALL_OFF}")
            result.update(schedules={}, undelivered={}, end=time.time() + max(busy.values()))
        return result


def _refuse_missing_values(value: object, path: str) -> None:
    """Ansible gives None for a key whose lines are commented out, which would lift its limit."""
    if value is None:
        raise TaskError(f"{path} has no value; give it one, or delete the line")
    if isinstance(value, dict):
        for key, inner in value.items():
            if key != "readings":  # There, null takes a reading away.
                _refuse_missing_values(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            _refuse_missing_values(inner, f"{path}[{number}]")


def _refuse_partial(plan: Plan, answers: Result) -> None:
    """Fail if a host that did not answer has a part in the plan, or might have had one."""
    # A host that answered that it has no node is in no clique, and supports no fault.
    silent = {host for host in plan.passed_over if "survey" not in answers[host]}
    missing = silent | plan.undelivered.keys()
    if missing:
        raise TaskError(
            f"the campaign was not started: no answer, or no node up, on {some_of(missing)};"
            " leave such hosts out, or go on without them with -e decaf_campaign_strict=false"
        )


def _seconds_left(plan: Plan, name: str, answers: Result) -> dict[str, float]:
    """Return how long this plan still runs on each host that has it. Fail if one has another."""
    digest = plan.digest()
    seconds = {}
    with_other_plan = []
    for host, answer in answers.items():
        remains = answer.get("under_way", {}).get(name)
        if not remains:
            continue
        seconds[host] = remains["seconds"]
        if set(map(digest_in, remains["ids"])) != {digest}:
            with_other_plan.append(host)
    if with_other_plan:
        raise TaskError(
            f"the campaign was not started: {some_of(with_other_plan)} still has faults of {name}"
            f" from another version of it, another seed or other hosts; {CALL_OFF}"
        )
    return seconds
