# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Send a host the payload, unless it has that release already."""

from __future__ import annotations

import tempfile

from ..module_utils._host import PAYLOAD_OPTIONS, ROOT_OPTION, TaskError
from ..plugin_utils._action import Action, Result
from ..plugin_utils._choice import Choice


class ActionModule(Action):
    argument_spec = {**PAYLOAD_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        request = {"root": args["root"], "state": args["state"]}
        if args["state"] == "present":
            if not args["host"]:
                raise TaskError("host is missing; give what decaf.gpu.preflight returns")
            request["wanted"] = self._wanted(args["host"], Choice(self, args, args["host"]))
        return dict(self._execute_module("decaf.gpu.payload", request, task_vars=task_vars))

    def _wanted(self, host: Result, choice: Choice) -> Result:
        wanted: Result = {"release": choice.release, "smi_digest": choice.smi_digest}
        wanted["is_missing"] = choice.release not in host["releases"]
        if self._task.check_mode:
            return wanted
        if wanted["is_missing"]:
            wanted["archive"] = self.send(str(choice.archive()), "payload")
        if choice.smi and choice.smi_digest != host["smi_digest"]:
            with tempfile.NamedTemporaryFile() as file:
                file.write(choice.smi)
                file.flush()
                wanted["smi"] = self.send(file.name, "nvidia-smi")
        return wanted
