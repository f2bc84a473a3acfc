# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Run the agent's installer on a host."""

from __future__ import annotations

from ..module_utils._host import ROOT_OPTION, SERVICE_OPTIONS, STATE_OPTION
from ..plugin_utils._action import Result
from ..plugin_utils._installer import InstallerAction


class ActionModule(InstallerAction):
    module = "decaf.gpu.agent_service"
    installer = "_service"
    argument_spec = {**SERVICE_OPTIONS, **STATE_OPTION, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        return self.run_installer(args, task_vars)
