"""LIBRARY: print its count of GPUs or its error, and then the file that was loaded.

It takes no GPU's handle, so no fault can hang it.
"""

from __future__ import annotations

import ctypes
import sys


def main() -> None:
    try:
        nvml, count = ctypes.CDLL(sys.argv[1]), ctypes.c_uint()
    except OSError as error:
        sys.exit(str(error))
    code = nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    nvml.nvmlErrorString.restype = ctypes.c_char_p
    print(nvml.nvmlErrorString(code).decode() if code else count.value)
    with open("/proc/self/maps") as maps:
        print(next(line[line.index("/") : -1] for line in maps if "/libnvidia-ml" in line))
    sys.exit(bool(code))
