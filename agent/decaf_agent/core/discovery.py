"""Import the files of a package, so that each can register what it defines."""

from __future__ import annotations

import importlib
import os
from types import ModuleType


def import_all(package: ModuleType, in_folders: str | None = None) -> None:
    """Import each module of a package, and the module `in_folders` of each of its folders."""
    (folder,) = package.__path__
    for file_name in sorted(os.listdir(folder)):
        name = file_name.removesuffix(".py")
        if name.startswith("_") or not name.isidentifier():
            continue
        if file_name.endswith(".py"):
            importlib.import_module(f"{package.__name__}.{name}")
        elif in_folders and os.path.exists(f"{folder}/{name}/{in_folders}.py"):
            importlib.import_module(f"{package.__name__}.{name}.{in_folders}")
