"""The commands that work on captures: `profile import` and `profile compare`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

import click

from decaf_ctl.options import CtlCommand, as_json, with_option
from decaf_ctl.session import Session
from decaf_model.base import document, native
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get

if TYPE_CHECKING:
    from decaf_ctl.capture.compare import Comparison
    from decaf_ctl.capture.element import Element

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

    def read_output(path: str | None) -> importer.SavedOutput | None:
        if path is None:
            return None
        with open(path, "rb") as file:
            data = file.read(reader.MAX_BYTES + 1)
        return importer.SavedOutput(reader.text_of(data, path), path)

    if source == "-":
        source = "standard input"
        capture = reader.parse(sys.stdin.buffer.read(reader.MAX_BYTES + 1), source)
    else:
        capture = reader.load(source)
    imported = importer.to_profile(
        capture,
        source,
        session.warn,
        identifiers=keep_identifiers,
        topo=read_output(topo),
        nvlink=read_output(nvlink),
    )
    session.show({"profile": imported}, lambda: document.dump(imported))


@click.command(cls=CtlCommand)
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
    from decaf_ctl.capture.compare import Comparison

    session: Session = context.obj
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".xml"))
    if not names:
        raise DecafError("no *.xml here; save `nvidia-smi -q -x` output in it", folder)
    smi = smi or native.path(native.SMI)
    total = Comparison()
    captures = []
    lines = []
    for name in names:
        comparison = _compare(session, os.path.join(folder, name), smi, imported)
        total.add(comparison)
        captures.append({"capture": name, **vars(comparison), **_counts(comparison)})
        lines.append(_summary(name, comparison))
        lines += _findings(comparison)
    lines.append(_summary("total", total))
    enough_answered = total.fields > 0 and 100 * total.answered >= ENOUGH_PERCENT * total.fields
    passed = enough_answered and not total.wrong
    result = {"captures": captures, **_counts(total), "passed": passed}
    session.show(result, lambda: "\n".join(lines))
    context.exit(0 if passed else 1)


def _counts(comparison: Comparison) -> dict[str, int]:
    return {
        "fields": comparison.fields,
        "answered": comparison.answered,
        "facts": comparison.facts,
        "equal": comparison.equal,
    }


def _summary(name: str, comparison: Comparison) -> str:
    return (
        f"{name}: {comparison.answered} of {comparison.fields} fields answered,"
        f" {comparison.equal} of {comparison.facts} static facts equal"
    )


def _findings(comparison: Comparison) -> list[str]:
    lines = [f"  unanswered: {field}" for field in comparison.unanswered]
    lines += [f"  wrong: {fact}" for fact in comparison.wrong]
    for fact in comparison.unprintable:
        lines.append(f"  equal, but this nvidia-smi cannot print it: {fact}")
    return lines


def _compare(session: Session, path: str, smi: str, imported: bool) -> Comparison:
    """Simulate the node of one capture, and compare what nvidia-smi prints there with it."""
    from decaf_ctl.capture import compare, importer, reader
    from decaf_model.node.profile import Profile
    from decaf_model.spec.host import HostFacts
    from decaf_model.spec.resolve import resolve

    capture = reader.load(path)
    profile = importer.to_profile(capture, path, lambda _: None)
    if not imported:
        builtins = importer.builtins_by_device_id()
        device_id = get(profile, "device_defaults.pci.device_id")
        if device_id not in builtins:
            raise DecafError("no built-in profile is of this card; add --imported", path)
        profile = builtins[device_id]
    host = HostFacts("capture", os.cpu_count() or 1, len(capture.all("gpu")))
    resolved = resolve(profile, host, path)
    devices = [gpu.fields for gpu in Profile(resolved).gpus]
    return compare.compare(capture, _simulated_capture(session, resolved, smi), devices)


def _simulated_capture(session: Session, resolved: Tree, smi: str) -> Element:
    """Run `nvidia-smi -q -x` on a temporary node with that profile, and parse its output."""
    import subprocess

    from decaf_ctl import throwaway
    from decaf_ctl.capture import reader

    with throwaway.throwaway_node("capture", resolved, session.warn) as (_, environment):
        try:
            result = subprocess.run(
                [os.path.abspath(smi), "-q", "-x"],
                env=environment,
                capture_output=True,
                timeout=SMI_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise DecafError(f"`-q -x` did not end in {SMI_TIMEOUT} s", smi) from None
    if result.returncode:
        raise DecafError(f"`-q -x` ended with {result.returncode}; give NVIDIA's own program", smi)
    return reader.parse(result.stdout, f"the output of {smi}")
