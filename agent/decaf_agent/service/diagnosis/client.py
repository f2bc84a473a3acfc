"""LIBRARY: print its count of GPUs or its error, and then the file that was loaded.

It takes no GPU's handle, so no fault can hang it.
"""

from __future__ import annotations

import ctypes
import sys


def main() -> None:
    try:
        nvml = ctypes.CDLL(sys.argv[1])
    except OSError as error:
        sys.exit(str(error))
    count = ctypes.c_uint()
    code = nvml.nvmlInit_v2()
    if not code:
        code = nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    nvml.nvmlErrorString.restype = ctypes.c_char_p
    print(nvml.nvmlErrorString(code).decode() if code else count.value)
    with open("/proc/self/maps") as maps:
        mapping = next(line for line in maps if "/libnvidia-ml" in line)
    print(mapping[mapping.index("/") :], end="")
    sys.exit(1 if code else 0)
