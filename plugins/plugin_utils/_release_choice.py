# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Choose the release and the nvidia-smi that a host is to have."""

from __future__ import annotations

import hashlib
from pathlib import Path

from ..module_utils._preflight import HostSurvey
from ._action import Action, Result

# isort: split
from decaf_controller.payload import build, manifest, smi_package, sources
from decaf_controller.payload.platforms import Platform

# Ansible imports this before it forks, so the sources are hashed once and not for each host.
sources.digest()


class ReleaseChoice:
    """`args` has the options `src` and `nvidia_smi`."""

    def __init__(self, action: Action, args: Result, host: HostSurvey) -> None:
        self._platform = Platform(host.machine, host.glibc)
        self._prebuilt: Path | None = None
        self.smi: bytes | None = None
        self.smi_digest: str | None = None
        if args["nvidia_smi"]:
            self.smi = smi_package.program_in(action.find(args["nvidia_smi"]), host.machine)
            self.smi_digest = hashlib.sha256(self.smi).hexdigest()
        if args["src"]:
            place = Path(action.find(args["src"]))
            self._prebuilt, description = manifest.find_prebuilt(place, self._platform)
            self.release = description.release
        else:
            self.release = sources.release_name(host.machine)

    def archive(self) -> Path:
        """Return the payload, building it if need be."""
        return self._prebuilt or build.archive_for(self._platform)
