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
PLAIN_CONNECTIONS = ("ansible.plugins.connection.ssh", "ansible.plugins.connection.local")


class ActionModule(Action):
    _supports_async = True
    argument_spec = {**LIST_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        in_background = bool(self._task.async_val)
        # Other connections keep to modules. Mitogen's, for one, has its own way to be quick.
        is_plain = type(self._connection).__module__ in PLAIN_CONNECTIONS
        takes_input = is_plain and self._is_pipelining_enabled("new", in_background)
        if takes_input and (result := self._directly(args)):
            return result
        return dict(self._execute_module(task_vars=task_vars, wrap_async=in_background))

    def _directly(self, args: Result) -> Result | None:
        """None leaves it to the module, which gives the same result."""
        try:
            batch = json.dumps(_ctl.batch_of(listed_changes(args), exclusive=args["exclusive"]))
        except TypeError:  # A date or a vaulted value, which Ansible knows how to send.
            return None
        ctl = ManagedHost(args["root"]).command("nvml-mock-ctl")
        words = [ctl, "--json", "apply-for-module", *["--dry-run"] * bool(self._task.check_mode)]
        # The root alone picks the node, whatever the session's variables say.
        command = f"MOCK_NVML_CONFIG= MOCK_NVML_OVERRIDES= {shlex.join(words)}"
        done = self._low_level_execute_command(command, in_data=batch.encode())
        if done["rc"] == NOT_FOUND:
            return None
        try:
            answer = json.loads(done["stdout_lines"][-1])  # A login script may print first.
        except (IndexError, ValueError):
            cause = "".join(done["stderr_lines"][-1:])
            raise TaskError(f"nvml-mock-ctl ended with {done['rc']}: {cause}") from None
        return _ctl.with_diff(_ctl.checked(answer))
