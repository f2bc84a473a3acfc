# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Score a drill on the controller, and write its files there."""

from __future__ import annotations

import time
from pathlib import Path

from ..module_utils._host import Failure
from ..plugin_utils import _score
from ..plugin_utils._action import Action, Result
from ..plugin_utils._agent import failing_plainly
from ..plugin_utils._source import ROOT

# isort: split
from decaf_controller.report import fleet_report
from decaf_controller.score import alert_file, baseline, scorecard, scoring, text, truth
from decaf_controller.score.prometheus import Prometheus
from decaf_controller.score.prometheus_api import Api, Login
from decaf_model.base import document
from decaf_model.base.durations import LENGTH, parse_duration
from decaf_model.base.kinds import Reader

SHIPPED = ROOT / "examples/monitoring"
TEXTS = ("prometheus", "username", "tenant", "ca_file", "alerts", "baseline", "campaign", "since")


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "hosts": {"type": "dict", "required": True},
        "dest": {"type": "path", "required": True},
        "title": {"type": "str", "default": "Decaf drill"},
        "scorecard": {"type": "raw"},
        "step": {"type": "str", "default": "1s"},
        "token": {"type": "str", "no_log": True},
        "password": {"type": "str", "no_log": True},
        **{key: {"type": "str"} for key in TEXTS},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        if bool(args["prometheus"]) == bool(args["alerts"]):
            raise Failure("give one source of alerts: decaf_prometheus, or decaf_alerts for a file")
        for key in ("scorecard", "baseline"):  # Taken as absent, these would let any drill pass.
            if key in self._task.args and not args[key]:
                raise Failure(f"decaf_{key} is empty; give a {key}, or leave the variable out")
        hosts = args["hosts"]
        now = max((x["read_at"] for x in hosts.values() if "read_at" in x), default=time.time())
        with failing_plainly():
            card = self._scorecard(args["scorecard"])
            earlier = baseline.load(self.find(args["baseline"])) if args["baseline"] else None
            since = _score.parse_since(args["since"], now) if args["since"] else None
            drill = truth.gather(hosts, card, now, campaign=args["campaign"] or None, since=since)
            if args["alerts"]:
                path = self.find(args["alerts"])
                source, alerts = Path(path).name, alert_file.load(path, card.timezone)
            else:
                api = self._api(args)
                server = Prometheus(api, _step(args["step"]), card.max_gap)
                reading = server.read(drill.start, drill.end)
                source, alerts, drill = api.url, reading.alerts, drill.until(reading.until)
            names = _names(hosts, task_vars)
            score = scoring.score(drill, alerts, card, names=names, earlier=earlier)
        score = {"version": score["version"], "title": args["title"], "source": source, **score}
        texts = _score.texts(hosts, score)
        files = fleet_report.write(Path(args["dest"]), texts, dry_run=self._task.check_mode)
        return {
            "changed": True,
            "files": files,
            "table": text.lines(score),
            "verdict": text.verdict(score),
            **{key: score[key] for key in ("passed", "totals")},
        }

    def _scorecard(self, given: object) -> scorecard.Scorecard:
        if given is None:
            return scorecard.Scorecard({})
        if not isinstance(given, str):
            return scorecard.read(document.wrap(given))
        shipped = {x.parent.name: str(x) for x in sorted(SHIPPED.glob("*/scorecard.yml"))}
        fix = f"give a path on the controller, or one of {', '.join(shipped)}"
        return scorecard.load(shipped.get(given) or self.find(given, fix), self._display.warning)

    def _api(self, args: Result) -> Api:
        login = Login._make(args[key] or "" for key in Login._fields)
        ca_file = self.find(args["ca_file"]) if args["ca_file"] else None
        return Api(args["prometheus"], login, ca_file)


def _step(text: str) -> float:
    seconds = round(parse_duration(LENGTH.read(document.wrap(text), "step", Reader())), 3)
    if not seconds:
        raise Failure("step: give 1ms or more")
    return seconds


def _names(hosts: Result, task_vars: Result) -> dict[str, list[str]]:
    """For each host of the inventory, what else its alerts may call it."""
    names = {}
    for host in task_vars["groups"]["all"]:
        own = task_vars["hostvars"][host].get("ansible_host"), hosts.get(host, {}).get("node")
        names[str(host)] = [str(name) for name in own if name]
    return names
