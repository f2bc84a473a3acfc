"""Append each task's result to the file $DECAF_RESULTS, as a line of JSON."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "results"
    CALLBACK_NEEDS_ENABLED = True

    def record(self, result, failed):
        about = {
            "task": result._task.name,
            "action": result._task.action,
            "host": result._host.name,
        }
        with open(os.environ["DECAF_RESULTS"], "a") as file:
            print(json.dumps({**result._result, **about, "failed": failed}, default=str), file=file)

    def v2_runner_on_ok(self, result):
        self.record(result, False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.record(result, True)
