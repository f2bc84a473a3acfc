# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Send a host the payload, unless it has that release already."""

from __future__ import annotations

import tempfile
from pathlib import Path

from ..module_utils._host import PAYLOAD_OPTIONS, ROOT_OPTION, Failure, digest_of
from ..plugin_utils import _payload, _smi_package
from ..plugin_utils._action import Action, Result


class ActionModule(Action):
    argument_spec = {**PAYLOAD_OPTIONS, **ROOT_OPTION}

    def act(self, args: Result, task_vars: Result) -> Result:
        request = {"root": args["root"], "state": args["state"]}
        if args["state"] == "present":
            if not args["host"]:
                raise Failure("host is missing; give what decaf.gpu.preflight returns")
            with tempfile.NamedTemporaryFile() as smi:
                if named := args["nvidia_smi"]:
                    smi.write(_smi_package.program_in(self.find(named), args["host"]["machine"]))
                    smi.flush()
                request["wanted"] = self._wanted(args["host"], args["src"], named and smi.name)
        return dict(self._execute_module("decaf.gpu.payload", request, task_vars=task_vars))

    def _wanted(self, host: Result, source: str | None, smi: str | None) -> Result:
        machine, glibc = host["machine"], host["glibc"]
        if source:
            archive, release = _payload.prebuilt(Path(self.find(source)), machine, glibc)
        else:
            archive, release = None, _payload.release_name(machine)
        wanted: Result = {"release": release, "smi_digest": digest_of(smi) if smi else None}
        wanted["is_missing"] = release not in host["releases"]
        if self._task.check_mode:
            return wanted
        if wanted["is_missing"]:
            wanted["archive"] = self.send(
                str(archive or _payload.cached(machine, glibc)), "payload"
            )
        if smi and wanted["smi_digest"] != host["smi_digest"]:
            wanted["smi"] = self.send(smi, "nvidia-smi")
        return wanted
