"""Print what Init gives a new client, whenever that changes, until standard input ends.

It takes a process of its own, as Init always succeeds in one that has NVML open already.
"""

from __future__ import annotations

import ctypes
import select
import sys

PERIOD_SECONDS = 0.5
SUCCESS = 0
LIBRARY_NOT_FOUND = 12


def _init_result() -> int:
    """Open NVML and close it again. Return the first error code, or SUCCESS."""
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return LIBRARY_NOT_FOUND
    result = library.nvmlInit_v2()
    if result == SUCCESS:
        result = library.nvmlShutdown()
    return int(result)


def main() -> None:
    printed = None
    while True:
        result = _init_result()
        if result != printed:
            print(result, flush=True)
            printed = result
        stdin_ended, _, _ = select.select([sys.stdin], [], [], PERIOD_SECONDS)
        if stdin_ended:
            return
