"""Offer a shell the values that the model would take. Only a shell that asks loads this."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from functools import partial

import click
from click.shell_completion import CompletionItem

from decaf_ctl.session import Session
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Enum, Kind
from decaf_model.base.schema import List
from decaf_model.changes.batch import COMMANDS, command_of
from decaf_model.faults.catalogue import Catalogue
from decaf_model.spec import overrides, profile

OF_PATHS = ("PATH", "FILE|-", "FOLDER")


def attach(command: click.Command, path: tuple[str, ...] = ()) -> None:
    for parameter in command.params:
        if not isinstance(parameter.type, click.Choice):
            vars(parameter)["shell_complete"] = partial(_complete, path, parameter)
    for name, inner in getattr(command, "commands", {}).items():
        attach(inner, (*path, name))


def _complete(
    path: tuple[str, ...], parameter: click.Parameter, context: click.Context, typed: str
) -> list[CompletionItem]:
    shape = parameter.make_metavar()
    is_profile = shape.startswith("PROFILE")
    words = profile.builtin_names() if is_profile else _words(path, parameter.name, context, typed)
    items = [CompletionItem(word) for word in words if word.startswith(typed)]
    if not items and (is_profile or shape in OF_PATHS):
        return [CompletionItem(typed, type="file")]
    return items


def _words(
    path: tuple[str, ...], name: str | None, context: click.Context, typed: str
) -> Iterable[str]:
    if name == "gpu":
        return _targets(context.ensure_object(Session), typed)
    if path[:1] == ("fault",) and name in ("name", "names"):
        return _fault_names(context.ensure_object(Session), is_own=name == "names")
    if name == "pairs":
        return [f"{field.path}=" for field in overrides.LAYER.fields]
    fields = command_of(path[0]).params if path and path[0] in COMMANDS else ()
    for field in fields:
        if field.path == name:
            return _choices(field.kind)
    return ()


def _targets(session: Session, typed: str) -> list[str]:
    with contextlib.suppress(DecafError, OSError):
        gpus = session.node().current().profile.gpus
        return ["all", *(gpu.uuid if typed.startswith("G") else str(gpu.index) for gpu in gpus)]
    return ["all"]


def _fault_names(session: Session, *, is_own: bool) -> list[str]:
    with contextlib.suppress(DecafError, OSError):
        of_the_agent, defined = session.node().store.own_faults()
        return list(defined) if is_own else Catalogue(of_the_agent, defined).names()
    return []


def _choices(kind: Kind) -> Iterable[str]:
    if isinstance(kind, List):
        return _choices(kind.entry)
    return kind.codes if isinstance(kind, Enum) else ()
