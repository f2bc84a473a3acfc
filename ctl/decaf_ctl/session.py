"""What every command shares: the global flags, warnings, and the two forms of output."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from decaf_ctl.node import DEFAULT_FOLDER, NodeFolder
from decaf_ctl.outcome import Outcome
from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, one_line
from decaf_model.base.tree import Tree
from decaf_model.changes.batch import Batch

Function = TypeVar("Function", bound=Callable[..., Any])
PROGRAM = "nvml-mock-ctl"
LIST_METAVARS = ("TARGET", "A,B,C", "SURFACES")
COMPLETE = "_NVML_MOCK_CTL_COMPLETE"


class Session:
    """One run of the ctl, with the flags that work before the command's name and after it."""

    def __init__(self) -> None:
        self.config: str | None = None
        self.file: str | None = None
        self.json = False
        self.dry_run = False
        self.lenient = False
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        if one_line(message) not in self.warnings:
            self.warnings.append(one_line(message))

    def node(self) -> NodeFolder:
        return NodeFolder(self.config, self.file, self.warn, lenient=self.lenient)

    def read_document(self, source: str) -> tuple[document.Item, str]:
        """Parse a file, or for - standard input. Return it with its name for errors."""
        if source == "-":
            source, data = "standard input", sys.stdin.buffer.read(files.MAX_BYTES + 1)
        else:
            data = files.read_bytes(source)
        return document.parse(data, source, self.warn), source

    def change(self, batch: Batch) -> None:
        self.show_change(self.node().change(batch, dry_run=self.dry_run))

    def show_change(self, outcome: Outcome) -> None:
        self.show(outcome.to_json(), lambda: outcome.to_text(dry_run=self.dry_run))

    def show(self, data: Tree, text: Callable[[], str]) -> None:
        if self.json:
            click.echo(json.dumps({**data, "warnings": self.warnings}))
        else:
            self.flush_warnings()
            click.echo(text().rstrip("\n"))

    def flush_warnings(self) -> None:
        while self.warnings:
            click.echo(f"{PROGRAM}: warning: {self.warnings.pop(0)}", err=True)

    def fail(self, error: DecafError) -> None:
        click.echo(f"{PROGRAM}: {error}", err=True)
        if self.json:
            click.echo(json.dumps({"error": error.cause, "where": error.where}))


class Option(click.Option):
    """Given more than once, one that takes a list takes them all. Any other has one value."""

    def add_to_parser(self, parser: click.OptionParser, ctx: click.Context) -> None:
        if self.is_flag:
            super().add_to_parser(parser, ctx)
        else:
            parser.add_option(self, self.opts, self.name, action="append")

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> Any:
        name = self.name or ""
        values = opts.get(name)
        if values and not self.is_flag:
            is_list = self.metavar in LIST_METAVARS
            if not is_list and len(set(values)) > 1:
                raise _given_twice(self, ctx)
            opts = {name: ",".join(values) if is_list else values[0]}
        return super().consume_value(ctx, opts)


def _given_twice(option: click.Parameter, context: click.Context) -> click.UsageError:
    return click.UsageError(f"{option.opts[0]} is given more than once; keep one.", context)


with_option = functools.partial(click.option, cls=Option)


def printing(names: list[str], text: str, answer: Callable[[click.Context], str]) -> Option:
    """Return a flag that prints something and ends the run."""

    def show(context: click.Context, _: click.Parameter, is_given: bool) -> None:
        if is_given and not context.resilient_parsing:
            click.echo(answer(context))
            context.exit()

    return Option(names, help=text, is_flag=True, is_eager=True, expose_value=False, callback=show)


HELP = printing(["-h", "--help"], "Show this message and exit.", click.Context.get_help)


class Command(click.Command):
    def get_help_option(self, ctx: click.Context) -> click.Option:
        """Return the one help option, as click's own looks for a translation on every run."""
        return HELP


class Group(Command, click.Group):
    pass


def _flag(
    name: str, attribute: str, text: str, metavar: str | None = None
) -> Callable[[Function], Function]:
    """Return a decorator that adds an option whose value goes to this attribute of the Session."""

    def remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if not value:
            return
        session = context.ensure_object(Session)
        earlier = getattr(session, attribute)
        if earlier and earlier != value:
            raise _given_twice(parameter, context)
        setattr(session, attribute, value)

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
    return _flag("--json", "json", "Print the result as JSON.")(function)


def lenient(function: Function) -> Function:
    text = "Warn about a profile's unknown keys, and go on."
    return _flag("--ignore-unknown-keys", "lenient", text)(function)


def on_node(function: Function) -> Function:
    file = "The overrides. Default: $MOCK_NVML_OVERRIDES, else overrides.yaml beside the config."
    config = f"The node's profile. Default: $MOCK_NVML_CONFIG, else {DEFAULT_FOLDER}/config.yaml."
    function = as_json(lenient(function))
    function = _flag("--file", "file", file, "PATH")(function)
    return _flag("--config", "config", config, "PROFILE")(function)


def changing(function: Function) -> Function:
    text = "Say what would change, and change nothing."
    return _flag("--dry-run", "dry_run", text)(on_node(function))
