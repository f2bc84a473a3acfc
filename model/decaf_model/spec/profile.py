"""Load a profile by built-in name or by path, and follow `extends`."""

from __future__ import annotations

import functools
import os

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, Warn, ignore
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import Tree, clone, merge
from decaf_model.spec.formats import PROFILE

FOLDER = os.path.join(os.path.dirname(__file__), "profiles")
MAX_CHAIN = 16


def builtin_names() -> list[str]:
    """Return the built-in profiles' names. Files that start with _ are parts that they share."""
    file_names = [name for name in os.listdir(FOLDER) if not name.startswith("_")]
    return sorted(name.removesuffix(".yaml") for name in file_names)


def is_builtin(name: str) -> bool:
    return name.lower() in builtin_names()


def locate(name: str, folder: str = "") -> str:
    """Return a profile's file. A built-in name wins, so a file called h100 is ./h100."""
    if is_builtin(name):
        return os.path.join(FOLDER, f"{name.lower()}.yaml")
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        names = ", ".join(builtin_names())
        raise DecafError(f"no profile {path!r}; give a file's path or one of {names}")
    return path


def load(
    name: str, warn: Warn = ignore, *, lenient: bool = False, seen: list[str] | None = None
) -> Tree:
    """Return the profile, merged over all that it extends.

    With `lenient`, an unknown key is only a warning. `seen` collects the files that were read.
    """
    seen = [] if seen is None else seen
    layers = []
    path = locate(name)
    while True:
        seen_files = [os.path.realpath(seen_path) for seen_path in seen]
        if os.path.realpath(path) in seen_files or len(seen) == MAX_CHAIN:
            raise DecafError(f"extends: goes in a circle or past {MAX_CHAIN} files", seen[-1])
        seen.append(path)
        if os.path.dirname(path) == FOLDER:
            layer = clone(_read_builtin(path))
        else:
            layer = _read(path, warn, lenient=lenient)
        parent = layer.pop("extends", None)
        layers.append(layer)
        if not parent:
            break
        try:
            path = locate(parent, os.path.dirname(path))
        except DecafError as error:
            raise DecafError(f"extends: {error}", path) from None
    profile: Tree = {}
    for layer in reversed(layers):
        profile = overlay(profile, layer)
    return profile


def _read(path: str, warn: Warn, *, lenient: bool) -> Tree:
    root = document.parse(files.read_bytes(path), path, warn)
    if root.value is None:
        raise DecafError("the profile is empty; the shortest one is `extends: h100`", path)
    reader = Reader(path, warn if lenient else None, skips_empty_headings=True)
    return PROFILE.read(root, "", reader)


@functools.cache
def _read_builtin(path: str) -> Tree:
    return _read(path, ignore, lenient=False)


def overlay(lower: Tree, upper: Tree) -> Tree:
    """Merge one profile over another. `devices` merge by index, and other lists replace."""
    merged = merge(lower, upper)
    if upper.get("devices"):
        devices = {device["index"]: device for device in lower.get("devices", [])}
        for device in upper["devices"]:
            inherited = devices.get(device["index"], {})
            devices[device["index"]] = merge(inherited, device, keep_nulls=True)
        merged["devices"] = [devices[index] for index in sorted(devices)]
    return merged
