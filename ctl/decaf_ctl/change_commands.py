"""The commands that change a node. They pass text on: the model alone judges values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from decaf_ctl.session import Command, Option, Session, changing, with_option
from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError, quote
from decaf_model.changes.batch import Batch

TARGET_HELP = "An index, all, a UUID or a PCI address. Separate several with commas."
gpu_option = with_option("--gpu", metavar="TARGET", required=True, help=TARGET_HELP)


class ChangeCommand(Command):
    """Takes -5 for a value, so that the error gives the range, not "no such option"."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = [f" {word}" if _is_negative_number(word) else word for word in args]
        return super().parse_args(ctx, words)


def _is_negative_number(word: str) -> bool:
    return word.startswith("-") and word[1:2].isdigit()


def command(
    name: str, text: str, *params: click.Parameter, fixed: dict[str, str] | None = None
) -> click.Command:
    """Return a command that passes its flags and arguments on as a change, with `fixed` keys."""
    keys = {"command": name, **(fixed or {})}

    @click.pass_obj
    def callback(session: Session, /, **values: Any) -> None:
        words = {key: _trim(value) for key, value in values.items() if value is not None}
        session.change(Batch.read(document.wrap([{**keys, **words}])))

    required = keys["command"] not in ("reset", "fault")
    target = option("--gpu", "TARGET", TARGET_HELP, required=required)
    return changing(ChangeCommand(name, help=text, params=[target, *params], callback=callback))


def _trim(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def option(names: str, metavar: str, text: str, *, required: bool = False) -> click.Option:
    """Return an option. `names` is its flag, and then its key in the change if that differs."""
    return Option(names.split(), metavar=metavar, help=text, required=required)


@click.command("set", cls=Command)
@gpu_option
@click.argument("pairs", metavar="KEY.PATH=VALUE...", nargs=-1, required=True)
@changing
@click.pass_obj
def set_fields(session: Session, gpu: str, pairs: tuple[str, ...]) -> None:
    """Set any device fields. Each value is YAML, and null removes a block.

    It refuses an identity field, and a value that the GPU cannot show.
    """
    values = {}
    for pair in pairs:
        path, equals, text = pair.partition("=")
        if not equals or not path:
            raise DecafError(f"set: expected key.path=value, got {quote(pair)}")
        if not text.strip():
            raise DecafError(f"{path}: no value after the =; give one, or null to remove it")
        if path in values:
            raise DecafError(f"{path}: given twice; keep one")
        values[path] = document.parse(
            text.encode(errors="surrogateescape"), f"the value of {path}", session.warn
        )
    change = {"command": Item("set"), "gpu": Item(gpu), "values": Item(values)}
    session.change(Batch.read(Item([Item(change)])))


@click.command(cls=Command)
@click.argument("source", metavar="FILE|-")
@changing
@click.pass_obj
def apply(session: Session, source: str) -> None:
    """Apply a batch of changes, whole or not at all. - reads standard input."""
    item, name = session.read_document(source)
    session.change(Batch.read(item, name))


def fail() -> click.Command:
    return command(
        "fail",
        "Inject a failure: lost, fallen_off_bus or ecc_uncorrectable. Mode healthy recovers.",
        option(
            "--mode", "MODE", "healthy, lost, fallen_off_bus or ecc_uncorrectable.", required=True
        ),
        option("--after-calls", "N", "Trip in each process at its Nth guarded call, not at once."),
        option("--xid", "CODE", "Send this Xid to event sets when the GPU fails."),
    )


def _pin(name: str, text: str, argument: str) -> Callable[[], click.Command]:
    return lambda: command(name, text, click.Argument([argument]))


temp = _pin("temp", "Pin the GPU temperature, 0 to 200.", "celsius")
power = _pin("power", "Pin the power draw.", "watts")
fan = _pin("fan", "Pin the fan speed, adding a fan if need be.", "percent")
util = _pin("util", "Pin GPU and memory utilization.", "percent")
clocks = _pin("clocks", "Pin the SM and graphics clocks, 0 to 100000.", "mhz")
pstate = _pin("pstate", "Pin the performance state, 0 to 15.", "pstate")


def throttle() -> click.Command:
    from decaf_model.changes.pins import REASON

    return command(
        "throttle",
        f"Set the active throttle reasons; none clears them.\n\nA reason is {REASON.expects}.",
        click.Argument(["reasons"], nargs=-1, required=True),
    )


def nvlink_error() -> click.Command:
    return command(
        "nvlink-error",
        "Make NVLink errors climb by RATE a second. 0 puts back the profile's counts.",
        click.Argument(["rate"]),
        option("--links", "A,B,C", "Only these links. Default: every active link."),
    )


def sram_ecc() -> click.Command:
    return command(
        "sram-ecc",
        "Report COUNT SRAM ECC errors, volatile and aggregate; 0 heals.",
        click.Argument(["count"]),
        option("--type", "TYPE", "correctable, parity or secded (the default)."),
        option("--source", "UNIT", "l2, sm, microcontroller, pcie or other (the default)."),
        Option(["--threshold-exceeded"], is_flag=True, help="Say that the GPU needs service."),
    )


def fabric_health() -> click.Command:
    from decaf_model.changes.failures import CONDITION

    return command(
        "fabric-health",
        "Degrade NVLink fabric health; healthy clears it. A GPU with no fabric gets one.\n\n"
        f"A condition is {CONDITION.expects}.",
        click.Argument(["conditions"], nargs=-1, required=True),
    )


def reset() -> click.Command:
    return command(
        "reset",
        "Remove one GPU's overrides, faults and damage, or the whole node's.",
        Option(
            ["--settings"], is_flag=True, help="Also undo NVML settings, such as a power limit."
        ),
    )
