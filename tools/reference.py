"""Write the pages, schemas and descriptors that follow from the code. `make docs` runs this."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2, json_format

import changelog
import source_docs
import tables
from decaf_controller.campaign.format import CAMPAIGN
from decaf_controller.score.scorecard import SCORECARD
from decaf_model.base import native
from decaf_model.base.kinds import Float, Int
from decaf_model.base.schema import Block, Field, List, Map
from decaf_model.faults import entries, needs, templates
from decaf_model.faults import format as fault_format
from decaf_model.spec import agent_settings, fields, formats
from decaf_model.spec.infiniband.fabric import FABRIC
from tables import GENERATED

DOCS = Path(__file__).resolve().parents[1] / "docs"
NATIVE = DOCS.parent / "native/nvml/api"
FIELDS_PAGE = f"""\
# Field reference

{GENERATED}

A default holds when the field is absent but its top-level block is there. With no default, an
absent field, like `"N/A"`, reads as `NOT_SUPPORTED`. An *identity* field cannot be overridden.
"""


def _rows(table: Iterable[Field], prefix: str = "") -> Iterator[str]:
    for field in table:
        kind, notes = field.kind, [field.doc]
        inner = kind.entry if isinstance(kind, List) else kind
        expects = f"{kind.low} to {kind.high}" if isinstance(kind, (Int, Float)) else kind.expects
        if isinstance(kind, List) and isinstance(inner, Block):
            expects = f"a list of up to {kind.limit}"
        notes += ["Required"] * field.required + ["*Identity*"] * field.identity
        notes += ["NVML can set it"] * bool(field.settable)
        notes += ["Accepted, but nothing reports it"] * (not field.reported)
        default = "" if field.default is None else f"`{json.dumps(field.default)}`"
        expects = expects.replace(str(2**63 - 1), "2^63-1").replace(str(2**32 - 1), "2^32-1")
        note = ". ".join(filter(None, notes))
        yield f"| `{prefix}{field.path}` | {expects} | {default} | {note} |"
        is_device = inner in (fields.DEVICE, fields.DEVICE_ENTRY)
        if isinstance(inner, Block) and not is_device and not isinstance(kind, Map):
            yield from _rows(inner.fields, f"{prefix}{field.path}{'[]' * (inner is not kind)}.")


def _fields_page() -> str:
    lines = [FIELDS_PAGE]
    for title, table in {
        "Profile": formats.PROFILE.fields,
        "One entry of `devices`": fields.ENTRY_FIELDS,
        "Device keys": fields.DEVICE_FIELDS,
        "One entry of an override's `faults`": entries.ENTRY.fields,
        "Campaign": CAMPAIGN.fields,
        "Scorecard": SCORECARD.fields,
        "InfiniBand fabric": FABRIC.fields,
    }.items():
        lines += [f"## {title}\n", "| Key | Value | Default | Notes |\n|---|---|---|---|"]
        lines += [*_rows(table), ""]
    return "\n".join([*lines, *_fault_sections()])


def _fault_sections() -> list[str]:
    """Return the keys of a fault's definition, with each block that recurs in it given once."""
    recurring = {field.path for field in (*fault_format.EFFECTS, *fault_format.OWN_EFFECTS)}

    def own_rows(block: Block) -> list[str]:
        rows = []
        for field in block.fields:
            if field.path in ("stages", "variants"):
                rows.append(next(_rows([field])))
            elif field.path not in recurring:
                rows += _rows([field])
        return rows

    peers_row = next(_rows([fault_format.DEFINITION.keys["peers"]]))
    own_effects = [field for field in fault_format.OWN_EFFECTS if field.path != "peers"]
    sections = {
        "## Fault definition": own_rows(fault_format.DEFINITION),
        "### Effects, in a definition, a stage, a variant and `peers`": _rows(fault_format.EFFECTS),
        "### Further effects, in all but `peers`": [*_rows(own_effects), peers_row],
        "### A scaled or optional reading": _rows(fault_format.READING_KEYS),
        "### One entry of `stages`": own_rows(fault_format.STAGE),
        "### One entry of `variants`": own_rows(fault_format.VARIANT),
        "### `peers`": own_rows(fault_format.PEERS),
    }
    lines = []
    for title, rows in sections.items():
        lines += [f"{title}\n", "| Key | Value | Default | Notes |\n|---|---|---|---|", *rows, ""]
    lines += ["### Needs\n", "| Need | The GPU must have |\n|---|---|"]
    lines += [f"| `{name}` | {need.meaning} |" for name, need in needs.NEEDS.items()]
    lines += ["", "### Placeholders\n", "| Placeholder | Stands for |\n|---|---|"]
    lines += [f"| `{{{name}}}` | {meaning} |" for name, meaning in templates.PLACEHOLDERS.items()]
    return [*lines, ""]


def _flags_page() -> str:
    lines = [f"# Flags of `node-agent start`\n\n{GENERATED}\n"]
    lines += [
        "A flag beats its variable. Empty text means the default, unless it says otherwise.\n"
    ]
    lines += ["| Flag | Variable | Default | Meaning |\n|---|---|---|---|"]
    for name, flag in agent_settings.FLAGS.items():
        option = f"`{agent_settings.option_name(name)}`" * flag.has_option
        default, meaning = flag.default and f"`{flag.default}`", flag.help.replace("|", "\\|")
        lines.append(f"| {option} | `{flag.variable}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


def unanswered() -> dict[str, tuple[str, str]]:
    """For each function that the model does not answer, its result and the reason."""
    text = (NATIVE / "unanswered.def").read_text()
    reasons = {name: rest for name, *rest in re.findall(r'REASON\((\w+), (\w+), "(.*)"\)', text)}
    calls = re.findall(r'CALL\((\w+), ".*", (\w+)\)', text)
    return {name: (reasons[key][0].removeprefix("ERROR_"), reasons[key][1]) for name, key in calls}


def _functions_page() -> str:
    command = ["nm", "-D", "--defined-only", "-j", native.path(native.LIBRARY)]
    names, fixed = sorted(subprocess.check_output(command, text=True).split()), unanswered()
    names.remove("nvmlInternalGetExportTable")
    lines = [
        f"# NVML functions\n\n{GENERATED}\n",
        f"The library exports {len(names)} functions, and {len(names) - len(fixed)} answer from the"
        " model.\nEach of the others checks its arguments and then gives one result.\n",
        "| Function | Answer | Reason |\n|---|---|---|",
    ]
    for name in names:
        answer = "`{}` | {}".format(*fixed[name]) if name in fixed else "The model |"
        lines.append(f"| `{name}` | {answer} |")
    return "\n".join(lines) + "\n"


def _descriptor(proto: Path) -> str:
    with tempfile.NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--descriptor_set_out={out.name}"]
        subprocess.run([*protoc, f"--proto_path={proto.parent}", proto.name], check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return json.dumps(json_format.MessageToDict(file), separators=(",", ":")) + "\n"


def pages() -> dict[Path, str]:
    found = {DOCS / "fields.md": _fields_page(), DOCS / "agent-flags.md": _flags_page()}
    found[DOCS / "functions.md"] = _functions_page()
    found.update(tables.pages())
    found[DOCS.parent / "plugins/doc_fragments/sources.py"] = source_docs.fragment()
    changes = (DOCS.parent / "CHANGELOG.md").read_text()
    found[DOCS.parent / "changelogs/changelog.yaml"] = changelog.for_ansible(changes)
    for proto in (DOCS.parent / "schedulers").rglob("*.proto"):
        found[proto.with_suffix(".json")] = _descriptor(proto)
    blocks = {
        "profile": formats.PROFILE,
        "fault": fault_format.DEFINITION,
        "overrides": entries.OVERRIDES,
        "topology": formats.TOPOLOGY,
        "campaign": CAMPAIGN,
        "scorecard": SCORECARD,
    }
    for name, block in blocks.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **block.schema()}
        found[DOCS / f"schemas/{name}.json"] = json.dumps(schema, separators=(",", ":")) + "\n"
    return found


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
