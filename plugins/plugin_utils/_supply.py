# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""The controller's side of decaf.gpu.supply: ask a host what it has, and send what differs."""

from __future__ import annotations

from pathlib import Path

from ..module_utils._host import digest_of
from ._action import Action, Result


class Supplier(Action):
    def ask(self, task_vars: Result, **request: object) -> Result:
        return dict(self._execute_module("decaf.gpu.supply", request, task_vars=task_vars))

    def deliver(
        self, task_vars: Result, has: Result, sources: dict[str, Path], **request: object
    ) -> Result:
        stale = {name: x for name, x in sources.items() if has.get(name) != digest_of(str(x))}
        if not stale or self._task.check_mode:
            return {
                "changed": bool(stale),
                "diff": {"before": "", "after": "".join(f"{x}\n" for x in stale)},
            }
        sent = {name: self.send(str(source), source.name) for name, source in stale.items()}
        return self.ask(task_vars, sent=sent, **request)
