"""KERNEL_LOG OUTPUT: a monitor that knows nothing of Decaf. It appends a line for each finding."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pynvml as nvml

PERIOD, HUNG_SECONDS = 0.25, 4
CANNOT_START = {9: "driver-not-loaded", 18: "version-mismatch"}
FOLLOWERS = (63, 154, 171)  # Xids that come after that of their cause.
output = open(sys.argv[2], "a", buffering=1)  # noqa: SIM115


def say(source: str, gpu: object, what: object) -> None:
    output.write(f"{source} {gpu} {what}\n")


def watch(gpu: object, check: Callable[[], set[str]]) -> None:
    """Say each finding when it begins."""
    before: set[str] = set()
    while True:
        with contextlib.suppress(nvml.NVMLError_GpuIsLost, nvml.NVMLError_ResetRequired):
            now = check()
            for finding in now - before:
                say("poll", gpu, finding)
            before = now
        time.sleep(PERIOD)


def readings(handle: Any) -> set[str]:
    start = time.monotonic()
    hot = nvml.nvmlDeviceGetTemperature(handle, 0) > nvml.nvmlDeviceGetTemperatureThreshold(
        handle, 1
    )
    narrow = nvml.nvmlDeviceGetCurrPcieLinkWidth(handle) < nvml.nvmlDeviceGetMaxPcieLinkWidth(
        handle
    )
    found = {
        "overheat": hot,
        "pcie-degraded": narrow,
        "hang": time.monotonic() - start > HUNG_SECONDS,
    }
    return {name for name, present in found.items() if present}


def can_start() -> set[str]:
    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        return {CANNOT_START[error.value]}
    nvml.nvmlShutdown()
    return set()


def follow_events(events: Any, handles: list[Any]) -> None:
    addresses = [bytes(handle) for handle in handles]
    while True:
        with contextlib.suppress(nvml.NVMLError_Timeout, nvml.NVMLError_GpuIsLost):
            event = nvml.nvmlEventSetWait(events, 1000)
            if event.eventData not in FOLLOWERS:
                say("event", addresses.index(bytes(event.device)), event.eventData)


def follow_log(slots: list[str]) -> None:
    with open(sys.argv[1]) as log:
        while True:
            if not (line := log.readline()):
                time.sleep(PERIOD)
            elif xid := re.search(r"NVRM: Xid \(PCI:(\S+)\): (\d+),", line):
                if int(xid[2]) not in FOLLOWERS:
                    say("log", slots.index(xid[1]), xid[2])
            elif gone := re.search(r"NVRM: The NVIDIA GPU (\S+)\.0", line):
                say("poll", slots.index(gone[1]), "missing-gpu")


def main() -> None:
    if not os.fork():  # Only a process that has NVML closed can tell whether it would open.
        watch("all", can_start)
    nvml.nvmlInit()
    handles = [nvml.nvmlDeviceGetHandleByIndex(n) for n in range(nvml.nvmlDeviceGetCount())]
    slots = [nvml.nvmlDeviceGetPciInfo(handle).busId[4:-2].lower() for handle in handles]
    events = nvml.nvmlEventSetCreate()
    for index, handle in enumerate(handles):
        nvml.nvmlDeviceRegisterEvents(handle, nvml.nvmlEventTypeXidCriticalError, events)
        threading.Thread(target=watch, args=(index, partial(readings, handle))).start()
    threading.Thread(target=follow_events, args=(events, handles)).start()
    say("ready", "", "")
    follow_log(slots)


if __name__ == "__main__":
    main()
