# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Reach Decaf's own Python packages, which the collection carries beside its plugins."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGE_FOLDERS = {
    "decaf_model": "model",
    "decaf_processes": "processes",
    "decaf_controller": "controller",
}


def make_importable() -> None:
    """Load the collection's packages. Hosts get that copy, so it beats any that pip installed."""
    for name, folder in PACKAGE_FOLDERS.items():
        spec = importlib.util.spec_from_file_location(name, ROOT / folder / name / "__init__.py")
        if name not in sys.modules and spec and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
