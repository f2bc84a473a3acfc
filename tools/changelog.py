"""CHANGELOG.md in the format that Galaxy and antsibull read."""

from __future__ import annotations

import re

import yaml

SECTIONS = {
    "Added": "minor_changes",
    "Corrected results": "bugfixes",
    "Upgrade steps": "breaking_changes",
}


def _entries(markdown: str) -> list[str]:
    """Return a list's items as reStructuredText, with links reduced to their words."""
    entries = []
    for bullet in re.findall(r"(?m)^- (.*(?:\n  .*)*)", markdown):
        one_line = " ".join(bullet.split())
        without_links = re.sub(r"\[([^]]*)]\([^)]*\)", r"\1", one_line)
        entries.append(without_links.replace("`", "``"))
    return entries


def _sections(markdown: str, marker: str) -> dict[str, str]:
    """Return the text under each heading that starts with the marker, such as ##."""
    _preamble, *headings_and_texts = re.split(rf"(?m)^{marker} (.*)\n", markdown)
    headings = headings_and_texts[0::2]
    texts = headings_and_texts[1::2]
    return dict(zip(headings, texts))


def for_ansible(markdown: str) -> str:
    """Return the text of changelogs/changelog.yaml."""
    releases = {}
    for version, release_text in _sections(markdown, "##").items():
        changes = {}
        for heading, text in _sections(release_text, "###").items():
            changes[SECTIONS[heading]] = _entries(text)
        releases[version] = {"changes": changes}
    document = {"ancestor": None, "releases": releases}
    header = "---\n# Generated from CHANGELOG.md by `make docs`.\n"
    return header + yaml.safe_dump(document, width=100)
