# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""A host knows if it is converged on its own release. The controller knows if that is the one."""

from __future__ import annotations

from ..module_utils._host import PREFLIGHT_OPTIONS, ROOT_OPTION
from ..module_utils._preflight import HostSurvey
from ..plugin_utils._action import Result
from ..plugin_utils._installer import InstallerAction
from ..plugin_utils._release_choice import ReleaseChoice


class ActionModule(InstallerAction):
    module = "decaf.gpu.preflight"
    installer = "_preflight"
    argument_spec = {**PREFLIGHT_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        result = self.run_installer(args, task_vars)
        if result.get("converged"):
            host = HostSurvey(**result["host"])
            choice = ReleaseChoice(self, args, host)
            if host.release != choice.release or host.smi_digest != choice.smi_digest:
                result["converged"] = False
        return result
