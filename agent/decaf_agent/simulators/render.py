"""Text files, from the templates beside this module."""

from __future__ import annotations

import os
from typing import Any

import jinja2

from decaf_agent.core.staging import File

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(os.path.join(os.path.dirname(__file__), "templates")),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    auto_reload=False,
)


def render(template: str, **values: Any) -> File:
    return File(_TEMPLATES.get_template(f"{template}.j2").render(values).encode(), 0o444)
