"""Print what Init gives a new client, whenever that changes, until standard input ends.

It takes a process of its own, as Init always succeeds in one that has NVML open already.
"""

from __future__ import annotations

import ctypes
import select
import sys

PERIOD, LIBRARY_NOT_FOUND = 0.5, 12


def _init_result() -> int:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return LIBRARY_NOT_FOUND
    return int(library.nvmlInit_v2() or library.nvmlShutdown())


def main() -> None:
    last = None
    while last is None or not select.select([sys.stdin], [], [], PERIOD)[0]:
        if (result := _init_result()) != last:
            print(last := result, flush=True)
