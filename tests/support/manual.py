"""The manual's pages, and their examples."""

import re

from support.tools import REPO

PAGES = [
    REPO / "README.md",
    *sorted(REPO.glob("docs/*.md")),
    *sorted(REPO.glob("roles/*/README.md")),
]


def blocks(page, *languages):
    """With no language, each as a pair of its language and its text."""
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    return [text for language, text in found if language in languages] if languages else found


def shows(printed, example):
    """Whether each line of an example's output, but for `...`, was printed, and in that order."""
    lines = iter(printed.splitlines())
    return all(line in lines for line in example.splitlines() if line != "...")
