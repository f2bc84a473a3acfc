"""The decaf-scheduler program. Each command imports only its own part."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from decaf_model import __version__
from decaf_model.base import logs
from decaf_model.base.errors import DecafError, explain, misuse

PROGRAM = "decaf-scheduler"


def _node_name() -> str:
    return os.environ.get("NODE_NAME") or os.uname().nodename.lower()


def _short_host_name() -> str:
    return os.uname().nodename.partition(".")[0]


def _go_flag(
    name: str, default: Any, text: str, limits: tuple[int, int] | None = None
) -> Callable[..., Any]:
    """Declare an option that takes one dash or two, as NodeD's flags do."""
    parameter = re.sub("([A-Z])", r"_\1", name).lower()
    kind = click.IntRange(*limits) if limits else click.STRING
    return click.option(
        f"-{name}", f"--{name}", parameter, default=default, type=kind, help=text, show_default=True
    )


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name=PROGRAM)
def scheduler() -> None:
    """Let schedulers use this node's GPUs. The roles set these up."""


@scheduler.command()
def nomad() -> None:
    """Be Nomad's device plugin."""
    from decaf_schedulers.nomad import plugin

    logs.configure("info", "plain")
    asyncio.run(plugin.serve())


@scheduler.command()
@click.option("--node-name", default=_node_name, help="Default: $NODE_NAME, else the host's name.")
@click.option(
    "--kubeconfig", envvar="KUBECONFIG", required=True, help="It must let it patch its Node."
)
@click.option("--kubelet-dir", default="/var/lib/kubelet/device-plugins", show_default=True)
@click.option("--device-config-file", help="HAMi's device config, in place of its ConfigMap.")
@click.option("--cards-file", help="Cards to declare, by vendor.")
@click.option(
    "--gpus/--no-gpus", default=True, help="Whether the NVIDIA cards are the node's GPUs."
)
def hami(**options: Any) -> None:
    """Register HAMi's resources with kubelet, and annotate the node."""
    from decaf_schedulers.hami import plugin

    async def run() -> None:
        await plugin.HamiPlugin(plugin.HamiOptions(**options)).run()

    logs.configure("info", "plain")
    asyncio.run(run())


@scheduler.command()
@_go_flag("reportInterval", 5, "The least seconds between two reports.", (1, 300))
@_go_flag("monitorPeriod", 60, "Seconds for which an Xid counts, and between rewrites.", (60, 600))
@_go_flag("logLevel", 0, "-1 debug, 0 info, 1 warning, 2 error, 3 critical.", (-1, 3))
@_go_flag("logFile", "/var/log/mindx-dl/noded/noded.log", "It rotates at 20 MB.")
@_go_flag("maxAge", 7, "Days for which old logs are kept.", (7, 700))
@_go_flag("maxBackups", 30, "How many old logs are kept.", (1, 30))
@_go_flag("configFile", None, "The table of fault levels, in place of the built-in one.")
@_go_flag("reportFile", "/run/decaf-node-health/report.json", "The local report.")
@_go_flag("kubeconfig", None, "With it, the ConfigMap is written too.")
@_go_flag("nodeName", _node_name, "Default: $NODE_NAME, else the host's name.")
def noded(
    log_level: int,
    log_file: str,
    max_age: int,
    max_backups: int,
    config_file: str | None,
    **flags: Any,
) -> None:
    """Report the node's health, as NodeD does."""
    from decaf_schedulers.health import grading, logfile, reporter

    options = reporter.ReporterOptions(config_file=config_file or grading.DEFAULT_TABLE, **flags)
    logs.configure("info", "plain")
    logs.log.setLevel(logfile.LEVELS[log_level])
    handler = logfile.LogFile(log_file, max_age, max_backups)
    logs.log.addHandler(handler)

    async def run() -> None:
        await reporter.Reporter(options, handler).run()

    asyncio.run(run())


@scheduler.command("slurm-check")
@click.option("--node-name", envvar="SLURMD_NODENAME", default=_short_host_name)
@click.option("--gpus", type=click.IntRange(1), help="How many there should be.")
@click.option("--table", help="The table of fault levels, in place of the built-in one.")
def slurm_check(node_name: str, gpus: int | None, table: str | None) -> None:
    """Drain this node if it is not healthy, and resume it once it is."""
    from decaf_schedulers import slurm
    from decaf_schedulers.health import grading

    search_path = os.environ.get("PATH") or os.defpath  # Slurm sets none.
    os.environ["PATH"] = f"{search_path}:/usr/local/bin"
    problem = slurm.find_problem(grading.load_table(table or grading.DEFAULT_TABLE), gpus)
    click.echo(problem or "healthy")
    slurm.drain_or_resume(node_name, problem)


def main() -> None:
    try:
        sys.exit(scheduler.main(prog_name=PROGRAM, standalone_mode=False))
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else PROGRAM
        sys.exit(f"{PROGRAM}: {misuse(error.format_message(), command)}")
    except click.Abort:
        sys.exit(130)
    except (DecafError, OSError) as error:
        sys.exit(f"{PROGRAM}: {explain(error)}")
