# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Which release and which nvidia-smi a host is to have."""

from __future__ import annotations

import hashlib
from pathlib import Path

from . import _payload, _smi_package
from ._action import Action, Result


class Choice:
    """`host` is what preflight found, and `args` has the options `src` and `nvidia_smi`."""

    def __init__(self, action: Action, args: Result, host: Result) -> None:
        self._kind = host["machine"], host["glibc"]
        self._prebuilt: Path | None = None
        self.smi = self.smi_digest = None
        if named := args["nvidia_smi"]:
            self.smi = _smi_package.program_in(action.find(named), host["machine"])
            self.smi_digest = hashlib.sha256(self.smi).hexdigest()
        if source := args["src"]:
            self._prebuilt, self.release = _payload.prebuilt(Path(action.find(source)), *self._kind)
        else:
            self.release = _payload.release_name(host["machine"])

    def archive(self) -> Path:
        return self._prebuilt or _payload.cached(*self._kind)
