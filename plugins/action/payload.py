# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Send a host the payload, unless it has that release already."""

from __future__ import annotations

import tempfile
from pathlib import Path

from ..module_utils._host import PAYLOAD_OPTIONS, ROOT_OPTION, TaskError
from ..module_utils._preflight import HostSurvey
from ..module_utils._programs import DesiredRelease
from ..plugin_utils._action import Result
from ..plugin_utils._installer import InstallerAction
from ..plugin_utils._release_choice import ReleaseChoice


class ActionModule(InstallerAction):
    _supports_async = False
    module = "decaf.gpu.payload"
    installer = "_programs"
    argument_spec = {**PAYLOAD_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        params = {"root": args["root"], "state": args["state"]}
        if args["state"] == "absent":
            return self.run_installer(params, task_vars)
        if not args["host"]:
            raise TaskError("host is missing; give what decaf.gpu.preflight returns")
        with tempfile.TemporaryDirectory() as scratch:
            desired = self._send_what_is_missing(args, HostSurvey(**args["host"]), Path(scratch))
            return self.run_installer({**params, "wanted": desired._asdict()}, task_vars)

    def _send_what_is_missing(
        self, args: Result, host: HostSurvey, scratch: Path
    ) -> DesiredRelease:
        choice = ReleaseChoice(self, args, host)
        is_missing = choice.release not in host.releases
        archive = smi = ""
        if not self._task.check_mode:
            if is_missing:
                archive = self.attach(choice.archive(), "payload")
            if choice.smi and choice.smi_digest != host.smi_digest:
                (scratch / "nvidia-smi").write_bytes(choice.smi)
                smi = self.attach(scratch / "nvidia-smi", "nvidia-smi")
        return DesiredRelease(choice.release, choice.smi_digest, is_missing, archive, smi)
