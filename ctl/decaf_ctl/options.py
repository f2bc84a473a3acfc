"""click's parts that every command shares: its kind of option, and the global flags."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from decaf_ctl.node import DEFAULT_FOLDER
from decaf_ctl.session import Session

Function = TypeVar("Function", bound=Callable[..., Any])
LIST_METAVARS = ("TARGET", "A,B,C", "SURFACES")


class CtlOption(click.Option):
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


with_option = functools.partial(click.option, cls=CtlOption)


def printing(names: list[str], text: str, answer: Callable[[click.Context], str]) -> CtlOption:
    """Return a flag that prints something and ends the run."""

    def show(context: click.Context, _: click.Parameter, is_given: bool) -> None:
        if is_given and not context.resilient_parsing:
            click.echo(answer(context))
            context.exit()

    return CtlOption(
        names, help=text, is_flag=True, is_eager=True, expose_value=False, callback=show
    )


HELP = printing(["-h", "--help"], "Show this message and exit.", click.Context.get_help)


class CtlCommand(click.Command):
    def get_help_option(self, ctx: click.Context) -> click.Option:
        """Return the one help option, as click's own looks for a translation on every run."""
        return HELP


class CtlGroup(CtlCommand, click.Group):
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
