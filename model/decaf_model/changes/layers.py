"""Rearrange the override layers, so that a change for one GPU can undo one for all, and back."""

from __future__ import annotations

from typing import Any

from decaf_model.base import tree
from decaf_model.base.tree import Tree


def combined(in_profile: Any, shared: Any, gpu_value: Any) -> Any:
    """Return one override that gives a GPU what `shared` and then `gpu_value` give it.

    Each argument is what its layer has under one key. None removes, as in any override.
    """
    if not isinstance(gpu_value, dict):
        return gpu_value
    inherited = in_profile if isinstance(in_profile, dict) else {}
    # A null in the shared layer has cut the GPU off from every key of the profile's block.
    block = dict.fromkeys(inherited) if shared is None else tree.clone(shared)
    for key, value in gpu_value.items():
        block[key] = combined(inherited.get(key), block[key], value) if key in block else value
    return block


def removed_block(layer: Tree, path: str) -> str | None:
    """Return the path of the block around `path` that this layer has set to null, if any."""
    block = path.rpartition(".")[0]
    while block and tree.get(layer, block, {}) is not None:
        block = block.rpartition(".")[0]
    return block or None


def overlap(first: str, second: str) -> bool:
    """Return whether two paths are the same, or one lies within the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")
