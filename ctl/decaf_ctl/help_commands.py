"""The commands that help with the others: `doctor` and `completion`."""

from __future__ import annotations

import json

import click

from decaf_ctl.options import CtlCommand, on_node
from decaf_ctl.session import COMPLETE, PROGRAM, Session
from decaf_model.base import programs
from decaf_model.base.errors import DecafError, one_line


@click.command(cls=CtlCommand)
@on_node
@click.pass_context
def doctor(context: click.Context) -> None:
    """Check the node, and say how to fix each finding. It exits with 1 if one fails."""
    import subprocess

    session: Session = context.obj
    store = session.node().store
    checks = [*programs.python("decaf_agent.service.diagnosis"), store.config, store.overrides_path]
    done = subprocess.run(checks, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise DecafError(f"the checks ended with {done.returncode}; install Decaf again")
    findings = json.loads(done.stdout)
    lines = []
    for finding in findings:
        lines.append(f"{finding['level']:8} {finding['check']:8} {one_line(finding['text'])}")
        if finding["mend"]:
            lines.append(f"{'':17} -> {one_line(finding['mend'])}")
    is_well = all(finding["level"] != "fail" for finding in findings)
    result = {"ok": is_well, "findings": findings}
    session.show(result, lambda: "\n".join(lines))
    context.exit(0 if is_well else 1)


@click.command(cls=CtlCommand)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete this program's commands and values."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, PROGRAM, COMPLETE, f"{shell}_source")
