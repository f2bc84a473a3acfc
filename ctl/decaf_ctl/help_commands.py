"""The commands that help with the others: `doctor` and `completion`."""

from __future__ import annotations

import click

from decaf_ctl.session import PROGRAM, Session, on_node
from decaf_model.errors import one_line

COMPLETE = "_NVML_MOCK_CTL_COMPLETE"


@click.command()
@on_node
@click.pass_context
def doctor(context: click.Context) -> None:
    """Check the node, and say how to mend each finding. It exits with 1 if one fails."""
    from decaf_agent import diagnosis

    session: Session = context.obj
    findings, lines = diagnosis.examine(session.node().store), []
    for check, level, text, mend in findings:
        lines.append(f"{level:8} {check:8} {one_line(text)}")
        lines += [f"{'':17} -> {one_line(mend)}"] if mend else []
    is_well = all(finding.level != "fail" for finding in findings)
    result = {"ok": is_well, "findings": [finding._asdict() for finding in findings]}
    session.show(result, lambda: "\n".join(lines))
    context.exit(0 if is_well else 1)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete this program's commands and values."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, PROGRAM, COMPLETE, f"{shell}_source")
