"""Announce each Xid once in the kernel log, as the driver's printk does."""

from __future__ import annotations

import json
import os

from decaf_agent.core.hostroot import RUN_FOLDER
from decaf_agent.core.simulator import Pass, Simulator
from decaf_model.base import files
from decaf_model.base.errors import describe
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree
from decaf_model.faults import xids
from decaf_model.statefile import history

# How far the log has got. It outlives a crash, so that nothing is said twice.
PROGRESS = f"{RUN_FOLDER}/kernel-log.json"
# A storm is written a part at a time, so that the agent's other work goes on.
XIDS_A_PASS = 5000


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
        if past["last_unsaid"] > saved["said"]:
            log.warning("Xids came faster than they were announced, so the kernel log lacks some")
        before, lines = dict(saved), self._take(now, saved)
        if lines or now.thorough:
            self._write(lines)
        if saved != before:
            files.write(path, json.dumps(saved).encode())

    def _take(self, now: Pass, saved: Tree) -> list[str]:
        """The next lines. `saved` moves on: `part` counts the repeats said of the next message."""
        lines, room = [], XIDS_A_PASS
        for sequence, index, what, detail, count in history.messages(now.node["history"]):
            if sequence <= saved["said"]:
                continue
            done = saved.pop("part", 0)
            times = min(room, count - done)
            if index < len(now.gpus):
                gpu = now.gpus[index]
                lines += xids.introduction(gpu, what, saved["introduced"])
                lines += xids.lines(now.profile, gpu, what, detail) * times
            room -= times
            if done + times < count:
                saved["part"] = done + times
                self.context.wake()
                break
            saved["said"] = sequence
        return lines

    def _write(self, lines: list[str]) -> None:
        """A descriptor for each line, as the kernel rate-limits each. With no lines, a trial."""
        try:
            files.refuse_planted(self.settings.kernel_log)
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
