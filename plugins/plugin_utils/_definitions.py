# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Check users' own faults on the controller."""

from __future__ import annotations

from collections.abc import Sequence

from ._action import Action, Result

# isort: split
from decaf_model.base import document, files
from decaf_model.base.kinds import Reader


def checked_definitions(action: Action, listed: Sequence[object], option: str) -> list[Result]:
    """Return the definitions of a list in which each is a file on the controller, or in place."""
    if not listed:
        return []
    from decaf_model.faults import format

    faults = []
    for number, entry in enumerate(listed):
        if isinstance(entry, str):
            path = action.find(entry)
            faults += format.parse_own(files.read_bytes(path), path, action._display.warning)
        else:
            faults += format.read_own(document.wrap(entry), f"{option}[{number}]", Reader())
    return [fault.document for fault in format.joined(faults, option)]
