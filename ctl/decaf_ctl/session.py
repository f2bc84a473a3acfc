"""What every command shares: the global flags, warnings, and the two forms of output."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from decaf_ctl.node import DEFAULT_FOLDER, Node
from decaf_model.base.errors import DecafError, Warn, one_line
from decaf_model.base.tree import Tree, flatten
from decaf_model.changes.batch import Batch

Function = TypeVar("Function", bound=Callable[..., Any])
PROGRAM = "nvml-mock-ctl"


class Session:
    """One run of the ctl."""

    def __init__(self) -> None:
        self.flags: Tree = {}
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        if one_line(message) not in self.warnings:
            self.warnings.append(one_line(message))

    @property
    def on_unknown(self) -> Warn | None:
        return self.warn if self.flags.get("ignore_unknown_keys") else None

    def node(self) -> Node:
        return Node(self.flags.get("config"), self.flags.get("file"), self.warn, self.on_unknown)

    @property
    def dry_run(self) -> bool:
        return bool(self.flags.get("dry_run"))

    def change(self, batch: Batch) -> None:
        self.show_change(self.node().change(batch, dry_run=self.dry_run))

    def show_change(self, result: Tree) -> None:
        self.show(result, lambda: _describe(result, dry_run=self.dry_run))

    def show(self, data: Tree, text: Callable[[], str]) -> None:
        if self.flags.get("json"):
            click.echo(json.dumps({**data, "warnings": self.warnings}))
        else:
            self.flush_warnings()
            click.echo(text().rstrip("\n"))

    def flush_warnings(self) -> None:
        while self.warnings:
            click.echo(f"{PROGRAM}: warning: {self.warnings.pop(0)}", err=True)

    def fail(self, error: DecafError) -> None:
        click.echo(f"{PROGRAM}: {error}", err=True)
        if self.flags.get("json"):
            click.echo(json.dumps({"error": error.cause, "where": error.where}))


def _lines(document: Tree) -> list[str]:
    leaves = flatten(document)
    faults = [f"faults: {json.dumps(entry)}" for entry in leaves.pop("faults", ())]
    return [*(f"{path}: {json.dumps(value)}" for path, value in leaves.items()), *faults]


def _describe(result: Tree, *, dry_run: bool) -> str:
    if not result["changed"]:
        return "no change"
    before, after = (dict.fromkeys(_lines(result[side])) for side in ("before", "after"))
    lines = ["would change:" if dry_run else "changed:"]
    for sign, own, other in (("-", before, after), ("+", after, before)):
        lines += [f"{sign} {line}" for line in own if line not in other]
    return "\n".join(lines)


def _flag(name: str, text: str, metavar: str | None = None) -> Callable[[Function], Function]:
    """A flag that works before the command's name and after it."""

    def remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if value:
            context.ensure_object(Session).flags[parameter.name or ""] = value

    return click.option(
        name,
        help=text,
        metavar=metavar,
        is_flag=metavar is None,
        is_eager=True,
        expose_value=False,
        callback=remember,
    )


def as_json(function: Function) -> Function:
    return _flag("--json", "Print the result as JSON.")(function)


def lenient(function: Function) -> Function:
    return _flag("--ignore-unknown-keys", "Warn about a profile's unknown keys, and go on.")(
        function
    )


def on_node(function: Function) -> Function:
    file = "The overrides. Default: $MOCK_NVML_OVERRIDES, else overrides.yaml beside the config."
    config = f"The node's profile. Default: $MOCK_NVML_CONFIG, else {DEFAULT_FOLDER}/config.yaml."
    function = as_json(lenient(function))
    return _flag("--config", config, "PROFILE")(_flag("--file", file, "PATH")(function))


def changing(function: Function) -> Function:
    return _flag("--dry-run", "Say what would change, and change nothing.")(on_node(function))
