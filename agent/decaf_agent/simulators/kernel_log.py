"""Announce each Xid once in the kernel log, as the driver's printk does."""

from __future__ import annotations

import json
import os

from decaf_agent.hostroot import RUN_FOLDER
from decaf_agent.simulators.base import Pass, Simulator
from decaf_model import files, xids
from decaf_model.errors import describe
from decaf_model.state import history
from decaf_model.tree import Tree

# How far the log has got. It outlives a crash, so that nothing is said twice.
PROGRESS = f"{RUN_FOLDER}/kernel-log.json"


class KernelLog(Simulator):
    name = "kernel-log"
    owns = (PROGRESS,)

    def stage(self, now: Pass) -> None:
        if not self.settings.kernel_log:
            return
        past, path = now.node["history"], self.root.entry(PROGRESS)
        saved = json.loads(files.read_optional(path) or b"{}")
        if saved.get("origin") != past["origin"]:
            saved = {"origin": past["origin"], "said": past["loaded_after"], "introduced": []}
        fresh = [event for event in past["events"] if event["sequence"] > saved["said"]]
        lines = [line for event in fresh for line in self._lines(now, event, saved["introduced"])]
        if lines or now.thorough:
            self._write(lines)
        if lines:
            files.write(path, json.dumps({**saved, "said": past["last_id"]}).encode())

    def _lines(self, now: Pass, event: Tree, introduced: list[str]) -> list[str]:
        if event["type"] not in (history.XID, history.LOG_ONLY) or event["gpu"] >= len(now.gpus):
            return []
        gpu = now.gpus[event["gpu"]]
        if gpu["uuid"] in introduced:
            return xids.lines(gpu, event["data"])
        introduced.append(gpu["uuid"])
        return xids.introduction(gpu) + xids.lines(gpu, event["data"])

    def _write(self, lines: list[str]) -> None:
        """A descriptor for each line, as the kernel rate-limits each. With no lines, a trial."""
        try:
            for line in lines or [""]:
                flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
                with open(os.open(self.settings.kernel_log, flags), "wb", buffering=0) as file:
                    if line:
                        # Without the prefix, journald takes NVRM for a program's name and drops it.
                        file.write(f"kernel: {line}\n".encode())
        except OSError as error:
            self.warnings.report(self.name, f"Xids are not announced: {describe(error)}")
        else:
            self.warnings.report(self.name, None)
