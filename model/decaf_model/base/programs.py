"""Start one of Decaf's own modules in a new process."""

from __future__ import annotations

import os
import sys


def python(module: str) -> list[str]:
    """The command that runs its `main`, from this very installation, however that was made."""
    path = [os.path.abspath(folder) for folder in sys.path]
    code = f"import sys; sys.path[:] = {path!r}; from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code]
