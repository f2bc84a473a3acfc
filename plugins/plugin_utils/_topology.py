# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Check a topology document on the controller."""

from __future__ import annotations

from collections.abc import Callable

from ._source import make_importable

make_importable()

from decaf_model.base import document, files
from decaf_model.base.kinds import Reader
from decaf_model.spec import formats, topology


def topology_text(parsed: document.Item, source: str) -> str | None:
    """Validate a document, and return its text, or None if it places no node."""
    checked = formats.TOPOLOGY.read(parsed, "", Reader(source)) if parsed.value else {}
    text = document.dump(checked)
    return text if topology.placements(text.encode(), source) else None


def read_topology(path: str, warn: Callable[[str], None]) -> str | None:
    """Return `topology_text` of a file."""
    return topology_text(document.parse(files.read_bytes(path), path, warn), path)
