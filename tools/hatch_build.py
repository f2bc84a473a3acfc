"""Build the library and nvidia-smi into the wheel."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeBuild(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run(
            ["make", "-C", "native", f"PYTHON={sys.executable}"], cwd=self.root, check=True
        )
        platform = f"linux_{os.uname().machine}"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append("/agent/decaf_model/_native/")
