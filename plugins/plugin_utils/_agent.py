# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Judge the agent's settings and documents on the controller, with the agent's own code."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

from ..module_utils._host import TaskError
from ._source import make_importable

make_importable()

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.kinds import Reader
from decaf_model.spec import agent_settings, formats, topology


@contextlib.contextmanager
def failing_plainly() -> Iterator[None]:
    try:
        yield
    except (DecafError, OSError) as error:
        raise TaskError(explain(error)) from None


def topology_of(item: document.Item, source: str) -> str | None:
    """The checked document's text, or None if it places no node."""
    with failing_plainly():
        text = document.dump(formats.TOPOLOGY.read(item, "", Reader(source)) if item.value else {})
        return text if topology.placements(text.encode(), source) else None


def topology_in(path: str, warn: Callable[[str], None]) -> str | None:
    with failing_plainly():
        return topology_of(document.parse(files.read_bytes(path), path, warn), path)


def environment_of(flags: Mapping[str, object]) -> dict[str, str]:
    """Flags become the agent's variables, which need no quoting for a command line."""
    given = {}
    for key, value in flags.items():
        name = key.lstrip("-").replace("-", "_")
        if name not in agent_settings.FLAGS:
            raise TaskError(f"node-agent has no flag {key!r}; see `node-agent start --help`")
        if not (text := _spell(value)).isprintable():
            raise TaskError(
                f"{agent_settings.option_name(name)}: expected one line of text, got {text!r}"
            )
        given[name] = text
    with failing_plainly():
        agent_settings.read(given, {})
    return {agent_settings.FLAGS[name].variable: text for name, text in given.items()}


def _spell(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={_spell(entry)}" for name, entry in value.items())
    if isinstance(value, list):
        return ",".join(map(_spell, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else f"{value}"
