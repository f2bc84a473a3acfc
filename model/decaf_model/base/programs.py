"""The command line that starts one of Decaf's own modules."""

from __future__ import annotations

import os
import sys


def python(module: str) -> list[str]:
    """Return the command that runs a module's `main` from this very installation."""
    path = [os.path.abspath(folder) for folder in sys.path]
    code = f"import sys; sys.path[:] = {path!r}; from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code]
