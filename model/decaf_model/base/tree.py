"""Nested dictionaries: merging, and access by dotted path. None marks a removed key."""

from __future__ import annotations

from typing import Any

Tree = dict[str, Any]


def merge(lower: Tree, upper: Tree, *, keep_nulls: bool = False) -> Tree:
    """Lay `upper` over `lower`. Blocks merge by key, other values replace, and None removes."""
    merged = dict(lower)
    for key, value in upper.items():
        if isinstance(value, dict):
            merged[key] = merge(lower.get(key) or {}, value, keep_nulls=keep_nulls)
        elif value is None and not keep_nulls:
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


def clone(tree: Tree) -> Tree:
    """Return a copy whose blocks can be edited. Lists are shared: nothing edits one in place."""
    return merge({}, tree, keep_nulls=True)


def get(tree: Any, path: str, default: Any = None) -> Any:
    for key in path.split("."):
        if not isinstance(tree, dict) or key not in tree:
            return default
        tree = tree[key]
    return tree


def has(tree: Tree, path: str) -> bool:
    """Return whether the path is there, even if its value is None."""
    absent = object()
    return get(tree, path, absent) is not absent


def put(tree: Tree, path: str, value: Any) -> None:
    *blocks, last = path.split(".")
    for key in blocks:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    tree[last] = value


def drop(tree: Tree, path: str) -> None:
    """Delete a key, and the blocks that this leaves empty."""
    key, _, rest = path.partition(".")
    if not rest:
        tree.pop(key, None)
    elif tree.get(key) and isinstance(tree[key], dict):
        drop(tree[key], rest)
        if not tree[key]:
            del tree[key]


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """Return every leaf, by its dotted path."""
    leaves = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            leaves.update(flatten(value, f"{prefix}{key}."))
        else:
            leaves[prefix + key] = value
    return leaves
