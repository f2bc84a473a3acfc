"""/proc/driver/nvidia, as the kernel module prints it."""

from __future__ import annotations

import os

from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.core.staging import Entries
from decaf_agent.simulators.render import render
from decaf_model.base.tree import Tree, get
from decaf_model.store import DRIVER_ROOT

FOLDER = f"{DRIVER_ROOT}/proc/driver/nvidia"
FIRST_IRQ = 128


def irq_of(gpu: Tree) -> int:
    return FIRST_IRQ + int(gpu["index"])


class Procfs(Simulator):
    name = "procfs"
    owns = (f"{FOLDER}/version", f"{FOLDER}/params", f"{FOLDER}/gpus")

    def staged(self, now: Pass) -> Entries:
        if not now.has_modules:
            return {}
        version = render("version", machine=os.uname().machine, driver_version=now.driver_version)
        entries = {f"{FOLDER}/version": version, f"{FOLDER}/params": render("params")}
        for gpu in now.gpus:
            if get(gpu, "symptoms.missing"):
                continue
            has_firmware = get(gpu, "gsp_firmware.mode") == "enabled"
            entries[f"{FOLDER}/gpus/{gpu['pci']['bus_id'].lower()}/information"] = render(
                "information",
                gpu=gpu,
                irq=irq_of(gpu),
                dma_bits=52 if gpu.get("architecture") in ("hopper", "blackwell") else 47,
                firmware=get(gpu, "gsp_firmware.version", now.driver_version)
                if has_firmware
                else "N/A",
            )
        return entries
