# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""The controller's side of decaf.gpu.supply: ask a host what it has, and send what differs."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._host import digest_of
from ..module_utils._supplies import OPTIONS
from ._action import Result
from ._installer import InstallerAction


class Supplier(InstallerAction):
    _supports_async = False
    module = "decaf.gpu.supply"
    installer = "_supplies"

    def run_supply(self, task_vars: Result, **options: object) -> Result:
        """Run module supply on the host."""
        defaults = {name: option.get("default") for name, option in OPTIONS.items()}
        return self.run_installer({**defaults, **options}, task_vars)

    def deliver(
        self,
        task_vars: Result,
        digests_on_host: dict[str, str],
        sources: dict[str, Path],
        **options: object,
    ) -> Result:
        """Send and place those of the files that the host lacks, or has another version of."""
        stale = []
        for name, source in sources.items():
            if digests_on_host.get(name) != digest_of(str(source)):
                stale.append(name)
        if not stale or self._task.check_mode:
            listing = "".join(f"{name}\n" for name in stale)
            return {"changed": bool(stale), "diff": {"before": "", "after": listing}}
        sent = {name: self.attach(sources[name], sources[name].name) for name in stale}
        return self.run_supply(task_vars, sent=sent, **options)
