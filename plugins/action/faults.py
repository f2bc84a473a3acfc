# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Hand the list straight to the host's ctl, as unpacking a module costs more than the change."""

from __future__ import annotations

import json
import shlex

from ..module_utils import _ctl
from ..module_utils._changes import LIST_OPTIONS, listed_changes
from ..module_utils._host import ROOT_OPTION, ManagedHost, TaskError
from ..plugin_utils._action import Action, Result

NOT_FOUND = 127


class ActionModule(Action):
    _supports_async = True
    argument_spec = {**LIST_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        if self.connection_takes_input():
            result = self._run_ctl(args)
            if result:
                return result
        in_background = bool(self._task.async_val)
        return dict(self._execute_module(task_vars=task_vars, wrap_async=in_background))

    def _run_ctl(self, args: Result) -> Result | None:
        """Return the ctl's result, or None to leave it to the module, which gives the same."""
        try:
            batch = json.dumps(_ctl.batch_of(listed_changes(args), exclusive=args["exclusive"]))
        except TypeError:  # A date or a vaulted value, which Ansible knows how to send.
            return None
        ctl = ManagedHost(args["root"]).command("nvml-mock-ctl")
        words = [ctl, "--json", "apply-for-module"]
        if self._task.check_mode:
            words.append("--dry-run")
        # The root alone picks the node, whatever the session's variables say.
        command = f"MOCK_NVML_CONFIG= MOCK_NVML_OVERRIDES= {shlex.join(words)}"
        output = self._low_level_execute_command(command, in_data=batch.encode())
        if output["rc"] == NOT_FOUND:
            return None
        try:
            answer = json.loads(output["stdout_lines"][-1])  # A login script may print first.
        except (IndexError, ValueError):
            cause = "".join(output["stderr_lines"][-1:])
            raise TaskError(f"nvml-mock-ctl ended with {output['rc']}: {cause}") from None
        _ctl.raise_for_error(answer)
        return _ctl.with_diff(answer)
