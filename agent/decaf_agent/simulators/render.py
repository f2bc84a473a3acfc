"""Text files, from the templates beside this module, which are in the form of str.format."""

from __future__ import annotations

import functools
import os

from decaf_agent.core.staging import File
from decaf_model.base import files


@functools.cache
def _template(name: str) -> str:
    return files.read_bytes(f"{os.path.dirname(__file__)}/templates/{name}.txt").decode()


def render(template: str, **values: object) -> File:
    return File(_template(template).format_map(values).encode(), 0o444)
