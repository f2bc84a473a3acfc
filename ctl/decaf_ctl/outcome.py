"""What a command has changed, or with --dry-run would change."""

from __future__ import annotations

import json

from decaf_model.base.tree import Tree, flatten


class ChangeOutcome:
    """`before` and `after` are the documents that are shown as its difference."""

    def __init__(self, before: Tree, after: Tree, *, changed: bool) -> None:
        self.before = before
        self.after = after
        self.changed = changed

    def to_json(self) -> Tree:
        return {"changed": self.changed, "before": self.before, "after": self.after}

    def to_text(self, *, dry_run: bool) -> str:
        if not self.changed:
            return "no change"
        return "\n".join(["would change:" if dry_run else "changed:", *self.difference()])

    def difference(self) -> list[str]:
        before, after = dict.fromkeys(_lines(self.before)), dict.fromkeys(_lines(self.after))
        removed = [f"- {line}" for line in before if line not in after]
        added = [f"+ {line}" for line in after if line not in before]
        return removed + added


class MigOutcome(ChangeOutcome):
    """Its documents have each GPU's MIG mode, instances and devices, by the GPU's index."""

    def difference(self) -> list[str]:
        lines = []
        for index, after in self.after.items():
            before = self.before[index]
            if after != before:
                lines.append(f"- GPU {index}: {_mig_text(before)}")
                lines.append(f"+ GPU {index}: {_mig_text(after)}")
        return lines


def _lines(document: Tree) -> list[str]:
    leaves = flatten(document)
    faults = leaves.pop("faults", ())
    lines = [f"{path}: {json.dumps(value)}" for path, value in leaves.items()]
    return lines + [f"faults: {json.dumps(entry)}" for entry in faults]


def _mig_text(state: Tree) -> str:
    names = [device["name"] for device in state["devices"]]
    return f"MIG {state['mode']} {json.dumps(names)}"
