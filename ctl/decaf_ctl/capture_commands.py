"""The commands that work on captures: `profile import` and `profile compare`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

import click

from decaf_ctl.session import Command, Session, as_json, with_option
from decaf_model.base import document, native
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get

if TYPE_CHECKING:
    from decaf_ctl.capture.reader import Element

ENOUGH_PERCENT = 99
SMI_TIMEOUT = 120


@click.command("import")
@click.argument("source", metavar="FILE|-")
@with_option("--keep-identifiers", is_flag=True, help="Keep serials, UUIDs and processes.")
@with_option("--topo", metavar="FILE", help="The node's `nvidia-smi topo -m`.")
@with_option("--nvlink", metavar="FILE", help="The node's `nvidia-smi nvlink -s`.")
@as_json
@click.pass_obj
def import_capture(
    session: Session, source: str, keep_identifiers: bool, topo: str | None, nvlink: str | None
) -> None:
    """Print a profile made from the output of `nvidia-smi -q`, with or without -x.

    - reads standard input.
    """
    from decaf_ctl.capture import importer, reader

    def text_of(path: str | None) -> importer.Text | None:
        if path is None:
            return None
        with open(path, "rb") as file:
            return importer.Text(reader.text_of(file.read(reader.MAX_BYTES + 1), path), path)

    if source == "-":
        source = "standard input"
        capture = reader.parse(sys.stdin.buffer.read(reader.MAX_BYTES + 1), source)
    else:
        capture = reader.load(source)
    made = importer.to_profile(
        capture,
        source,
        session.warn,
        identifiers=keep_identifiers,
        topo=text_of(topo),
        nvlink=text_of(nvlink),
    )
    session.show({"profile": made}, lambda: document.dump(made))


@click.command(cls=Command)
@click.argument("folder")
@with_option("--nvidia-smi", "smi", metavar="PATH", help="NVIDIA's program, in place of Decaf's.")
@click.option(
    "--imported", is_flag=True, help="Import each capture, in place of a built-in profile."
)
@as_json
@click.pass_context
def compare(context: click.Context, folder: str, smi: str | None, imported: bool) -> None:
    """Compare simulated nodes with the *.xml captures in FOLDER.

    It fails unless 99% of the fields are answered and every static fact is equal.
    """
    session: Session = context.obj
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".xml"))
    if not names:
        raise DecafError("no *.xml here; save `nvidia-smi -q -x` output in it", folder)
    smi = smi or native.path(native.SMI)
    rows = [_compare(session, os.path.join(folder, name), smi, imported) for name in names]
    total = {key: sum(row[key] for row in rows) for key in ("fields", "answered", "facts", "equal")}
    passed = total["equal"] == total["facts"] and not any(row["wrong"] for row in rows)
    passed &= 100 * total["answered"] >= ENOUGH_PERCENT * total["fields"] > 0
    summary = (
        "{capture}: {answered} of {fields} fields answered, {equal} of {facts} static facts equal"
    )
    lines = []
    for row in rows:
        lines.append(summary.format_map(row))
        lines += [f"  {kind}: {text}" for kind in ("unanswered", "wrong") for text in row[kind]]
        lines += [f"  equal, but this nvidia-smi cannot print it: {x}" for x in row["unprintable"]]
    lines.append(summary.format(capture="total", **total))
    session.show({"captures": rows, **total, "passed": passed}, lambda: "\n".join(lines))
    context.exit(not passed)


def _compare(session: Session, path: str, smi: str, imported: bool) -> Tree:
    from decaf_ctl.capture import compare, importer, reader
    from decaf_model.node.profile import Profile
    from decaf_model.spec import profile
    from decaf_model.spec.host import HostFacts
    from decaf_model.spec.resolve import resolve

    capture = reader.load(path)
    chosen = importer.to_profile(capture, path, lambda _: None)
    if not imported:
        key = "device_defaults.pci.device_id"
        builtins = map(profile.load, profile.builtin_names())
        twin = next((each for each in builtins if get(each, key) == get(chosen, key)), None)
        if not twin:
            raise DecafError("no built-in profile is of this card; add --imported", path)
        chosen = twin
    host = HostFacts("capture", os.cpu_count() or 1, len(capture.all("gpu")))
    resolved = resolve(chosen, host, path)
    devices = [gpu.fields for gpu in Profile(resolved).gpus]
    found = compare.score(capture, _printed(session, resolved, smi), devices)
    return {
        "capture": os.path.basename(path),
        **found._asdict(),
        "answered": found.fields - len(found.unanswered),
        "equal": found.facts - len(found.wrong),
    }


def _printed(session: Session, resolved: Tree, smi: str) -> Element:
    import subprocess

    from decaf_ctl import throwaway
    from decaf_ctl.capture import reader

    with throwaway.throwaway_node("capture", resolved, session.warn) as (_, environment):
        try:
            done = subprocess.run(
                [os.path.abspath(smi), "-q", "-x"],
                env=environment,
                capture_output=True,
                timeout=SMI_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise DecafError(f"`-q -x` did not end in {SMI_TIMEOUT} s", smi) from None
    if done.returncode:
        raise DecafError(f"`-q -x` ended with {done.returncode}; give NVIDIA's own program", smi)
    return reader.parse(done.stdout, f"the output of {smi}")
