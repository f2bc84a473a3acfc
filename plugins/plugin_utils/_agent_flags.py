# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Check the agent's flags on the controller, with the table that the agent reads."""

from __future__ import annotations

from collections.abc import Mapping

from ..module_utils._host import TaskError
from ._source import make_importable

make_importable()

from decaf_model.spec import agent_settings


def environment_of(flags: Mapping[str, object]) -> dict[str, str]:
    """Validate flags, and return them as the agent's variables, which need no quoting."""
    texts = {}
    for key, value in flags.items():
        name = key.lstrip("-").replace("-", "_")
        if name not in agent_settings.FLAGS:
            raise TaskError(f"node-agent has no flag {key!r}; see `node-agent start --help`")
        text = _as_text(value)
        if not text.isprintable():
            option = agent_settings.option_name(name)
            raise TaskError(f"{option}: expected one line of text, got {text!r}")
        texts[name] = text
    agent_settings.read(texts, {})
    return {agent_settings.FLAGS[name].variable: text for name, text in texts.items()}


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return ",".join(f"{name}={_as_text(setting)}" for name, setting in value.items())
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    return f"{value}"
