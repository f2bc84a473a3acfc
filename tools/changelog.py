"""CHANGELOG.md in the format that Galaxy and antsibull read."""

from __future__ import annotations

import re

import yaml

SECTIONS = {"Added": "minor_changes", "Corrected results": "bugfixes"}


def _entries(text: str) -> list[str]:
    """As reStructuredText, with links reduced to their words."""
    items = (" ".join(x.split()) for x in re.findall(r"(?m)^- (.*(?:\n  .*)*)", text))
    return [re.sub(r"\[([^]]*)]\([^)]*\)", r"\1", x).replace("`", "``") for x in items]


def _parts(text: str, mark: str) -> dict[str, str]:
    _, *pieces = re.split(rf"(?m)^{mark} (.*)\n", text)
    return dict(zip(pieces[::2], pieces[1::2]))


def for_ansible(markdown: str) -> str:
    releases = {
        version: {"changes": {SECTIONS[x]: _entries(y) for x, y in _parts(text, "###").items()}}
        for version, text in _parts(markdown, "##").items()
    }
    document = {"ancestor": None, "releases": releases}
    heading = "---\n# Generated from CHANGELOG.md by `make docs`.\n"
    return heading + yaml.safe_dump(document, width=100)
