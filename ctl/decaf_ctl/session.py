"""What every command shares: the global flags, warnings, and the two forms of output."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from decaf_ctl.node import DEFAULT_FOLDER, NodeFolder
from decaf_model.base.errors import DecafError, one_line
from decaf_model.base.tree import Tree, flatten
from decaf_model.changes.batch import Batch

Function = TypeVar("Function", bound=Callable[..., Any])
PROGRAM = "nvml-mock-ctl"
LIST_METAVARS = ("TARGET", "A,B,C", "SURFACES")
COMPLETE = "_NVML_MOCK_CTL_COMPLETE"


class Session:
    """One run of the ctl."""

    def __init__(self) -> None:
        self.flags: Tree = {}
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        if one_line(message) not in self.warnings:
            self.warnings.append(one_line(message))

    @property
    def lenient(self) -> bool:
        return bool(self.flags.get("ignore_unknown_keys"))

    def node(self) -> NodeFolder:
        config, file = self.flags.get("config"), self.flags.get("file")
        return NodeFolder(config, file, self.warn, lenient=self.lenient)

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


class Option(click.Option):
    """Given more than once, one that takes a list takes them all. Any other has one value."""

    def add_to_parser(self, parser: click.OptionParser, ctx: click.Context) -> None:
        if self.is_flag:
            super().add_to_parser(parser, ctx)
        else:
            parser.add_option(self, self.opts, self.name, action="append")

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> Any:
        if (given := opts.get(name := self.name or "")) and not self.is_flag:
            is_list = self.metavar in LIST_METAVARS
            if not is_list and len(set(given)) > 1:
                raise _given_twice(self, ctx)
            opts = {name: ",".join(given) if is_list else given[-1]}
        return super().consume_value(ctx, opts)


def _given_twice(option: click.Parameter, context: click.Context) -> click.UsageError:
    return click.UsageError(f"{option.opts[0]} is given more than once; keep one.", context)


with_option = functools.partial(click.option, cls=Option)


def printing(names: list[str], text: str, answer: Callable[[click.Context], str]) -> Option:
    """A flag that prints something and ends the run."""

    def show(context: click.Context, _: click.Parameter, is_given: bool) -> None:
        if is_given and not context.resilient_parsing:
            click.echo(answer(context))
            context.exit()

    return Option(names, help=text, is_flag=True, is_eager=True, expose_value=False, callback=show)


HELP = printing(["-h", "--help"], "Show this message and exit.", click.Context.get_help)


class Command(click.Command):
    def get_help_option(self, ctx: click.Context) -> click.Option:
        """click's own looks for a translation on every run."""
        return HELP


class Group(Command, click.Group):
    pass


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
            flags = context.ensure_object(Session).flags
            if flags.setdefault(parameter.name or "", value) != value:
                raise _given_twice(parameter, context)

    return with_option(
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
