"""Write the pages, schemas and descriptors that follow from the code. `make docs` runs this."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, json_format

import changelog
import source_docs
import tables
from decaf_controller.campaign.format import CAMPAIGN
from decaf_controller.score.scorecard import SCORECARD
from decaf_model.base import native
from decaf_model.base.kinds import Float, Int, Kind
from decaf_model.base.schema import Block, Field, List
from decaf_model.faults import definition_keys, entries, needs, option_format, templates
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
FIELDS_HEADER = "| Key | Value | Default | Notes |\n|---|---|---|---|"


def _expects(kind: Kind) -> str:
    """Return a field's cell under Value."""
    if isinstance(kind, List) and isinstance(kind.entry, Block):
        return f"a list of up to {kind.limit}"
    text = f"{kind.low} to {kind.high}" if isinstance(kind, (Int, Float)) else kind.expects
    return text.replace(str(2**63 - 1), "2^63-1").replace(str(2**32 - 1), "2^32-1")


def _notes(field: Field) -> str:
    notes = [field.doc] if field.doc else []
    if field.required:
        notes.append("Required")
    if field.identity:
        notes.append("*Identity*")
    if field.settable:
        notes.append("NVML can set it")
    if not field.reported:
        notes.append("Accepted, but nothing reports it")
    return ". ".join(notes)


def _rows(table: Iterable[Field], prefix: str = "") -> Iterator[str]:
    """Yield a row for each field, and then those of its keys, unless it is a whole device."""
    for field in table:
        path = prefix + field.path
        default = "" if field.default is None else f"`{json.dumps(field.default)}`"
        yield f"| `{path}` | {_expects(field.kind)} | {default} | {_notes(field)} |"
        kind = field.kind
        if isinstance(kind, List):
            kind = kind.entry
            path += "[]"
        if isinstance(kind, Block) and kind not in (fields.DEVICE, fields.DEVICE_ENTRY):
            yield from _rows(kind.fields, f"{path}.")


def _fields_page() -> str:
    sections = {
        "Profile": formats.PROFILE.fields,
        "One entry of `devices`": fields.ENTRY_FIELDS,
        "Device keys": fields.DEVICE_FIELDS,
        "One entry of an override's `faults`": entries.ENTRY.fields,
        "Campaign": CAMPAIGN.fields,
        "Scorecard": SCORECARD.fields,
        "InfiniBand fabric": FABRIC.fields,
    }
    lines = [FIELDS_PAGE]
    for title, table in sections.items():
        lines += [f"## {title}\n", FIELDS_HEADER, *_rows(table), ""]
    lines += _fault_sections()
    return "\n".join(lines)


def _fault_sections() -> list[str]:
    """Return the keys of a fault's definition, with each block that recurs in it given once."""
    recurring = {field.path for field in (*definition_keys.EFFECTS, *definition_keys.OWN_EFFECTS)}

    def own_rows(block: Block) -> list[str]:
        rows = []
        for field in block.fields:
            if field.path in ("options", "stages", "variants"):
                rows.append(next(_rows([field])))
            elif field.path not in recurring:
                rows += _rows([field])
        return rows

    peers_row = next(_rows([definition_keys.DEFINITION.keys["peers"]]))
    own_effects = [field for field in definition_keys.OWN_EFFECTS if field.path != "peers"]
    sections = {
        "## Fault definition": own_rows(definition_keys.DEFINITION),
        "### Effects, in a definition, a stage, a variant and `peers`": _rows(
            definition_keys.EFFECTS
        ),
        "### Further effects, in all but `peers`": [*_rows(own_effects), peers_row],
        "### A scaled or optional reading": _rows(definition_keys.READING_KEYS),
        "### One entry of `options`": _rows(option_format.OPTION.fields),
        "### One entry of `stages`": own_rows(definition_keys.STAGE),
        "### One entry of `variants`": own_rows(definition_keys.VARIANT),
        "### `peers`": own_rows(definition_keys.PEERS),
    }
    lines = []
    for title, rows in sections.items():
        lines += [f"{title}\n", FIELDS_HEADER, *rows, ""]
    lines += ["### Needs\n", "| Need | The GPU must have |\n|---|---|"]
    lines += [f"| `{name}` | {need.meaning} |" for name, need in needs.NEEDS.items()]
    lines += ["", "### Placeholders\n", "| Placeholder | Stands for |\n|---|---|"]
    lines += [f"| `{{{name}}}` | {meaning} |" for name, meaning in templates.PLACEHOLDERS.items()]
    return [*lines, ""]


def _flags_page() -> str:
    lines = [
        f"# Flags of `node-agent start`\n\n{GENERATED}\n",
        "A flag beats its variable. Empty text means the default, unless it says otherwise.\n",
        "| Flag | Variable | Default | Meaning |\n|---|---|---|---|",
    ]
    for name, flag in agent_settings.FLAGS.items():
        option = f"`{agent_settings.option_name(name)}`" if flag.has_option else ""
        default = f"`{flag.default}`" if flag.default else ""
        meaning = flag.help.replace("|", "\\|")
        lines.append(f"| {option} | `{flag.variable}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


class FixedAnswer(NamedTuple):
    result: str
    reason: str


def unanswered() -> dict[str, FixedAnswer]:
    """Return what each NVML function gives that the model does not answer, by its name."""
    text = (NATIVE / "unanswered.def").read_text()
    answers = {}
    for key, result, reason in re.findall(r'REASON\((\w+), (\w+), "(.*)"\)', text):
        answers[key] = FixedAnswer(result.removeprefix("ERROR_"), reason)
    calls = re.findall(r'CALL\((\w+), ".*", (\w+)\)', text)
    return {function: answers[key] for function, key in calls}


def _functions_page() -> str:
    command = ["nm", "-D", "--defined-only", "-j", native.path(native.LIBRARY)]
    names = sorted(subprocess.check_output(command, text=True).split())
    names.remove("nvmlInternalGetExportTable")
    fixed = unanswered()
    lines = [
        f"# NVML functions\n\n{GENERATED}\n",
        f"The library exports {len(names)} functions, and {len(names) - len(fixed)} answer from the"
        " model.\nEach of the others checks its arguments and then gives one result.\n",
        "| Function | Answer | Reason |\n|---|---|---|",
    ]
    for name in names:
        if name in fixed:
            lines.append(f"| `{name}` | `{fixed[name].result}` | {fixed[name].reason} |")
        else:
            lines.append(f"| `{name}` | The model | |")
    return "\n".join(lines) + "\n"


def _descriptor(proto: Path) -> str:
    """Compile a .proto file, and return its descriptor as JSON."""
    with tempfile.NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--descriptor_set_out={out.name}"]
        subprocess.run([*protoc, f"--proto_path={proto.parent}", proto.name], check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return json.dumps(json_format.MessageToDict(file), separators=(",", ":")) + "\n"


def _with_options(schema: Any) -> Any:
    """Return the schema of a definition, in which `{NAME}` may stand for a number or a choice."""
    if isinstance(schema, list):
        return [_with_options(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    is_choice = "enum" in schema and None not in schema["enum"]
    if is_choice or schema.get("type") in ("integer", "number", "boolean"):
        return {"anyOf": [schema, {"type": "string", "pattern": r"^\{[a-z0-9_.]+\}$"}]}
    return {key: _with_options(part) for key, part in schema.items()}


def pages() -> dict[Path, str]:
    """Return the text that each generated file should have."""
    texts = {DOCS / "fields.md": _fields_page(), DOCS / "agent-flags.md": _flags_page()}
    texts[DOCS / "functions.md"] = _functions_page()
    texts.update(tables.pages())
    texts[DOCS.parent / "plugins/doc_fragments/sources.py"] = source_docs.fragment()
    changes = (DOCS.parent / "CHANGELOG.md").read_text()
    texts[DOCS.parent / "changelogs/changelog.yaml"] = changelog.for_ansible(changes)
    for proto in (DOCS.parent / "schedulers").rglob("*.proto"):
        texts[proto.with_suffix(".json")] = _descriptor(proto)
    blocks = {
        "profile": formats.PROFILE,
        "fault": definition_keys.DEFINITION,
        "overrides": entries.OVERRIDES,
        "topology": formats.TOPOLOGY,
        "campaign": CAMPAIGN,
        "scorecard": SCORECARD,
    }
    for name, block in blocks.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **block.schema()}
        if block is definition_keys.DEFINITION:
            schema = _with_options(schema)
        texts[DOCS / f"schemas/{name}.json"] = json.dumps(schema, separators=(",", ":")) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
