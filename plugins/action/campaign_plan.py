# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Read a campaign, and plan it for the hosts of the play."""

from __future__ import annotations

import time
from collections.abc import Mapping

from ..module_utils._host import TaskError
from ..plugin_utils._action import Action, Result, some_of
from ..plugin_utils._agent import failing_plainly
from ..plugin_utils._source import ROOT

# isort: split
from decaf_controller.campaign import format, planner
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
        with failing_plainly():
            on_hosts = None
            if args["hosts"] is not None:
                on_hosts = Fleet(_surveys_in(args["hosts"]), {}).definitions()
            campaign = self._read(args["campaign"], args["seed"], on_hosts)
            planned = {} if args["hosts"] is None else self._plan(campaign, args, task_vars)
        planned["definitions"] = [fault.document for fault in campaign.get("definitions", ())]
        return {"changed": False, "name": campaign["name"], "time": time.time(), **planned}

    def _read(self, given: object, seed: object, on_hosts: Mapping[str, Fault] | None) -> Result:
        examples = {path.stem: str(path) for path in sorted(SHIPPED.glob("*.yml"))}
        fix = f"give a path on the controller, or one of {', '.join(examples)}"
        if not given:
            raise TaskError(f"decaf_campaign is not set; {fix}")
        if isinstance(given, str):
            campaign = format.load(
                examples.get(given) or self.find(given, fix), self._display.warning, on_hosts
            )
        else:
            _refuse_missing_values(given, "decaf_campaign")
            campaign = format.read(document.wrap(given), "", on_hosts)
        if seed not in (None, ""):
            campaign["seed"] = fields.SEED.read(document.wrap(seed), "seed", Reader())
        return campaign

    def _plan(self, campaign: Result, args: Result, task_vars: Result) -> Result:
        answers, name = args["hosts"], campaign["name"]
        surveys = _surveys_in(answers)
        away = [host for host, survey in surveys.items() if not survey]
        if len(away) == len(surveys):
            cause = next((x["msg"] for x in answers.values() if x.get("msg")), None)
            raise TaskError(f"no host has a node that is up: {cause or 'run decaf.gpu.site first'}")
        plan = planner.plan(campaign, Fleet(surveys, task_vars["groups"]))
        if args["strict"]:
            _refuse_partial(plan, answers)
        schedules = plan.schedules()
        summary = [
            f"{name}, seed {campaign['seed']}: {len(plan.faults):,} faults on {len(schedules):,}"
            f" of {len(surveys):,} hosts, over {plan.seconds:g} s",
            *(f"Left out: {count:,} that {why}" for why, count in plan.left_out.items() if count),
            *([f"No answer, or no node up: {some_of(away)}"] if away else []),
        ]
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
        busy = _seconds_left(plan, name, answers)
        if busy:
            summary.append(f"Not started, as it is still under way on {some_of(busy)}; {CALL_OFF}")
            result.update(schedules={}, undelivered={}, end=time.time() + max(busy.values()))
        return result


def _surveys_in(answers: Result) -> Result:
    return {host: answer.get("survey") for host, answer in answers.items()}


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
    seconds, with_other_plan = {}, []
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
