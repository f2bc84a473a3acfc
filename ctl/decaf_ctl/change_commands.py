"""The commands that change a node. They pass text on: the model alone judges values."""

from __future__ import annotations

import sys
from typing import Any

import click

from decaf_ctl.session import Session, changing
from decaf_model import document, files
from decaf_model.changes import faults, pins
from decaf_model.changes.batch import Batch
from decaf_model.document import Item
from decaf_model.errors import DecafError, quote

TARGET_HELP = "An index, all or a UUID. Separate several with commas."


class ChangeCommand(click.Command):
    """Takes -5 for a value, so that the error gives the range, not "no such option"."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(
            ctx, [f" {a}" if a[:1] == "-" and a[1:2].isdigit() else a for a in args]
        )


def _run(session: Session, name: str, items: dict[str, Item]) -> None:
    session.change(Batch.read(Item([Item({"command": Item(name), **items})])))


def _command(name: str, text: str, *params: click.Parameter) -> click.Command:
    @click.pass_obj
    def callback(session: Session, /, **given: Any) -> None:
        words = {key: _trim(value) for key, value in given.items() if value is not None}
        _run(session, name, {key: document.wrap(value) for key, value in words.items()})

    target = click.Option(["--gpu"], metavar="TARGET", required=name != "reset", help=TARGET_HELP)
    return changing(ChangeCommand(name, help=text, params=[target, *params], callback=callback))


def _trim(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _option(name: str, metavar: str, text: str, *, required: bool = False) -> click.Option:
    return click.Option([name], metavar=metavar, help=text, required=required)


@click.command("set")
@click.option("--gpu", metavar="TARGET", required=True, help=TARGET_HELP)
@click.argument("pairs", metavar="KEY.PATH=VALUE...", nargs=-1, required=True)
@changing
@click.pass_obj
def set_fields(session: Session, gpu: str, pairs: tuple[str, ...]) -> None:
    """Set any device fields. Each value is YAML, and null removes a block."""
    values = {}
    for pair in pairs:
        path, equals, text = pair.partition("=")
        if not equals or not path:
            raise DecafError(f"set: expected key.path=value, got {quote(pair)}")
        if not text.strip():
            raise DecafError(f"{path}: no value after the =; give one, or null to remove it")
        if path in values:
            raise DecafError(f"{path}: given twice; keep one")
        values[path] = document.parse(text.encode(errors="surrogateescape"), f"the value of {path}")
    _run(session, "set", {"gpu": Item(gpu), "values": Item(values)})


@click.command()
@click.argument("source", metavar="FILE|-")
@changing
@click.pass_obj
def apply(session: Session, source: str) -> None:
    """Apply a batch of changes, whole or not at all. - reads standard input."""
    if source == "-":
        source, data = "standard input", sys.stdin.buffer.read(files.MAX_BYTES + 1)
    else:
        data = files.read_bytes(source)
    session.change(Batch.read(document.parse(data, source), source))


COMMANDS = (
    _command(
        "fail",
        "Inject a failure, or clear it with mode healthy.",
        _option(
            "--mode", "MODE", "healthy, lost, fallen_off_bus or ecc_uncorrectable.", required=True
        ),
        _option("--after-calls", "N", "Trip in each process at its Nth guarded call, not at once."),
        _option("--xid", "CODE", "Send this Xid to event sets when the GPU fails."),
    ),
    _command("temp", "Pin the GPU temperature, 0 to 200.", click.Argument(["celsius"])),
    _command("power", "Pin the power draw, within the limits.", click.Argument(["watts"])),
    _command("fan", "Pin the fan speed, adding a fan if need be.", click.Argument(["percent"])),
    _command("util", "Pin GPU and memory utilization.", click.Argument(["percent"])),
    _command("clocks", "Pin the SM and graphics clocks.", click.Argument(["mhz"])),
    _command(
        "throttle",
        f"Set the active throttle reasons; none clears them.\n\nA reason is {pins.REASON.expects}.",
        click.Argument(["reasons"], nargs=-1, required=True),
    ),
    _command("pstate", "Pin the performance state, 0 to 15.", click.Argument(["pstate"])),
    _command(
        "nvlink-error",
        "Make NVLink errors climb by RATE a second; 0 heals.",
        click.Argument(["rate"]),
        _option("--links", "A,B,C", "Only these links. Default: every active link."),
    ),
    _command(
        "sram-ecc",
        "Report COUNT SRAM ECC errors; 0 heals.",
        click.Argument(["count"]),
        _option("--type", "TYPE", "correctable, parity or secded (the default)."),
        _option("--source", "UNIT", "l2, sm, microcontroller, pcie or other (the default)."),
        click.Option(
            ["--threshold-exceeded"], is_flag=True, help="Say that the GPU needs service."
        ),
    ),
    _command(
        "fabric-health",
        "Degrade NVLink fabric health; healthy clears it.\n\n"
        f"A condition is {faults.CONDITION.expects}.",
        click.Argument(["conditions"], nargs=-1, required=True),
    ),
    _command("reset", "Remove one GPU's overrides, or all of them."),
    set_fields,
    apply,
)
