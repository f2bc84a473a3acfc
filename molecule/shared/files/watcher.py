"""A monitoring agent that knows nothing of Decaf. It keeps what it has seen in a JSON file."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import pynvml as nvml


def is_lost(handle: Any) -> bool:
    try:
        nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU)
    except nvml.NVMLError_GpuIsLost:
        return True
    return False


def main(path: str) -> None:
    nvml.nvmlInit()
    handles = [nvml.nvmlDeviceGetHandleByIndex(index) for index in range(nvml.nvmlDeviceGetCount())]
    events = nvml.nvmlEventSetCreate()
    for handle in handles:
        nvml.nvmlDeviceRegisterEvents(handle, nvml.nvmlEventTypeXidCriticalError, events)
    seen = {
        "pid": os.getpid(),
        "driver_version": nvml.nvmlSystemGetDriverVersion(),
        "uuids": [nvml.nvmlDeviceGetUUID(handle) for handle in handles],
        "xids": [],
    }
    while True:
        try:
            seen["xids"].append(nvml.nvmlEventSetWait(events, 100).eventData)
        except (nvml.NVMLError_Timeout, nvml.NVMLError_GpuIsLost):
            seen["lost"] = [index for index, handle in enumerate(handles) if is_lost(handle)]
            with open(f"{path}.new", "w") as file:
                json.dump(seen, file)
            os.rename(f"{path}.new", path)


if __name__ == "__main__":
    main(sys.argv[1])
