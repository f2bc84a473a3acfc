"""The command `status`."""

from __future__ import annotations

import click

from decaf_ctl import summary
from decaf_ctl.change_commands import TARGET_HELP
from decaf_ctl.session import Command, Session, on_node, with_option
from decaf_model.base import document, emitter
from decaf_model.base.tree import Tree


@click.command(cls=Command)
@with_option("--gpu", metavar="TARGET", default="all", help=TARGET_HELP)
@on_node
@click.pass_obj
def status(session: Session, gpu: str) -> None:
    """Show the overrides, settings, MIG devices, timers and cures. With --json, the GPUs too."""
    found = summary.status(session.node().current(), gpu.split(","))
    session.show(found, lambda: _describe(found))


def _describe(found: Tree) -> str:
    active, driver = found["overrides"], {}
    for gpu in found["gpus"]:
        parts = [f"{x['name']} {x['uuid']}" for x in gpu["mig_devices"]]
        if own := {**gpu["settings"], **({"mig_devices": parts} if parts else {})}:
            driver[gpu["index"]] = own
    text = emitter.emit(active) if active.keys() - {"version"} else "no active overrides\n"
    cures = {gpu["index"]: gpu["cure"] for gpu in found["gpus"] if gpu["cure"]}
    timers = [_timer(timer) for timer in found["timers"]]
    # Scripts grep these by the line, so lists are blocks and times have no quotes.
    text += document.dump({"settings": driver}) if driver else ""
    text += emitter.emit({"cured_by": cures}) if cures else ""
    return text + (document.dump({"timers": timers}) if timers else "")


def _timer(timer: Tree) -> Tree:
    times = {key: f"{timer[key]:.1f}s" for key in ("starts_in", "ends_in") if timer[key]}
    return {"gpu": timer["gpu"], "name": timer["name"], **times}
