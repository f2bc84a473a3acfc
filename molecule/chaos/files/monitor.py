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

PERIOD = 0.25
HUNG_SECONDS = 4
CANNOT_START = {9: "driver-not-loaded", 18: "version-mismatch"}
FOLLOWERS = (63, 154, 171)  # Xids that come after that of their cause.
output = open(sys.argv[2], "a", buffering=1)  # noqa: SIM115


def report(source: str, gpu: object, finding: object) -> None:
    output.write(f"{source} {gpu} {finding}\n")


def watch(gpu: object, check: Callable[[], set[str]]) -> None:
    """Repeat a check for ever, and report each finding when it begins."""
    previous: set[str] = set()
    while True:
        with contextlib.suppress(nvml.NVMLError_GpuIsLost, nvml.NVMLError_ResetRequired):
            findings = check()
            for finding in findings - previous:
                report("poll", gpu, finding)
            previous = findings
        time.sleep(PERIOD)


def gpu_findings(handle: Any) -> set[str]:
    start = time.monotonic()
    findings = set()
    temperature = nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU)
    limit = nvml.nvmlDeviceGetTemperatureThreshold(handle, nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN)
    if temperature > limit:
        findings.add("overheat")
    if nvml.nvmlDeviceGetCurrPcieLinkWidth(handle) < nvml.nvmlDeviceGetMaxPcieLinkWidth(handle):
        findings.add("pcie-degraded")
    if time.monotonic() - start > HUNG_SECONDS:
        findings.add("hang")
    return findings


def driver_findings() -> set[str]:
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
                report("event", addresses.index(bytes(event.device)), event.eventData)


def follow_log(pci_slots: list[str]) -> None:
    with open(sys.argv[1]) as log:
        while True:
            line = log.readline()
            if line:
                report_log_line(line, pci_slots)
            else:
                time.sleep(PERIOD)


def report_log_line(line: str, pci_slots: list[str]) -> None:
    xid = re.search(r"NVRM: Xid \(PCI:(\S+)\): (\d+),", line)
    missing = re.search(r"NVRM: The NVIDIA GPU (\S+)\.0", line)
    if xid:
        slot, code = xid.groups()
        if int(code) not in FOLLOWERS:
            report("log", pci_slots.index(slot), code)
    elif missing:
        report("poll", pci_slots.index(missing[1]), "missing-gpu")


def pci_slot(handle: Any) -> str:
    """Return a GPU's address as the kernel log has it: 0000:3b:00 for 00000000:3B:00.0."""
    return str(nvml.nvmlDeviceGetPciInfo(handle).busId)[4:-2].lower()


def main() -> None:
    if os.fork() == 0:  # Only a process that has NVML closed can tell whether it would open.
        watch("all", driver_findings)
    nvml.nvmlInit()
    handles = [nvml.nvmlDeviceGetHandleByIndex(index) for index in range(nvml.nvmlDeviceGetCount())]
    pci_slots = [pci_slot(handle) for handle in handles]
    events = nvml.nvmlEventSetCreate()
    for index, handle in enumerate(handles):
        nvml.nvmlDeviceRegisterEvents(handle, nvml.nvmlEventTypeXidCriticalError, events)
        threading.Thread(target=watch, args=(index, partial(gpu_findings, handle))).start()
    threading.Thread(target=follow_events, args=(events, handles)).start()
    report("ready", "", "")
    follow_log(pci_slots)


if __name__ == "__main__":
    main()
