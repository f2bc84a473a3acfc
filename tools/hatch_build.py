"""Build the library and nvidia-smi into the wheel, and add the collection to it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COLLECTION_PARTS = (
    *("meta", "playbooks", "plugins", "roles", "examples"),
    *("agent", "ctl", "schedulers", "native"),
)
NOT_IN_COLLECTION = {"__pycache__", "_native", "collections", "tests"}


class NativeBuild(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        subprocess.run(
            ["make", "-C", "native", f"PYTHON={sys.executable}"], cwd=self.root, check=True
        )
        platform = f"linux_{os.uname().machine}"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append("/agent/decaf_model/_native/")
        if version != "editable":
            build_data["force_include"].update(collection(Path(self.root)))


def collection(root: Path) -> dict[str, str]:
    """Ansible looks for collections on Python's path. This one builds payloads from its sources."""
    found = {}
    for part in COLLECTION_PARTS:
        for folder, inner, names in os.walk(root / part):
            inner[:] = set(inner) - NOT_IN_COLLECTION
            found.update({f"{folder}/{x}": Path(folder, x).relative_to(root) for x in names})
    found.update({str(root / name): Path(name) for name in ("galaxy.yml", "LICENSE")})
    return {source: f"ansible_collections/decaf/gpu/{path}" for source, path in found.items()}
