"""Announce each Xid once in the kernel log, as the driver's printk does."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NamedTuple

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.hostroot import RUN_FOLDER
from decaf_agent.core.simulator import Simulator
from decaf_agent.driver.kernel_modules import loading_record
from decaf_agent.simulators.kernel_log import sinks
from decaf_model.base import files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import log
from decaf_model.faults import xids
from decaf_model.node.history import Message

if TYPE_CHECKING:
    from decaf_agent.simulators.kernel_log.ring import Ring

# How far the log has got. It outlives a crash, so that nothing is said twice.
PROGRESS = f"{RUN_FOLDER}/kernel-log.json"


class Progress(NamedTuple):
    """`said` is the last message that was begun. `left` has the repeats that storms have to go."""

    origin: int
    said: int
    introduced: list[str]
    left: dict[str, int]


class KernelLog(Simulator):
    name = "kernel-log"
    after = ()
    switches = ("kmsg",)
    owns = (PROGRESS,)
    _ring: Ring | None = None

    def stage(self, context: ReconcileContext) -> None:
        agent = self.agent
        others, agent.kernel_records = agent.kernel_records, []
        if not self.settings.kernel_log:
            self.revoke()  # The agent before this may have served one.
            return
        self.omission = ""
        history, path = context.node.history, self.root.entry(PROGRESS)
        saved = json.loads(files.read_optional(path) or b"{}")
        before = Progress(history.origin, history.loaded_after, [], {})
        if saved.get("origin") == history.origin:
            before = before._replace(
                **{key: saved[key] for key in saved if key in Progress._fields}
            )
        messages = [
            xids.with_caller(message, agent.stalled_clients.get(message.gpu))
            for message in history.messages
            if message.sequence > before.said or str(message.sequence) in before.left
        ]
        lost_storms = before.left.keys() - {str(message.sequence) for message in messages}
        if history.last_unlogged > before.said or lost_storms:
            self.omission = "Xids came faster than they were logged, so the kernel log lacks some"
            log.warning("%s", self.omission)
        lines, after = _next_lines(context, messages, before)
        stalling = {x.gpu.index for x in context.healths if x.symptoms.stall_ms}
        agent.stalled_clients = {
            index: agent.stalled_clients[index] for index in stalling & agent.stalled_clients.keys()
        }
        if others or lines or context.full_resync:
            self._write(context, others + lines)
        if after != before:
            files.write(path, json.dumps(after._asdict()).encode())
        if after.left:
            self.agent.wake()

    def revoke(self) -> None:
        if not self.root.folder:
            sinks.remove_own()

    def _write(self, context: ReconcileContext, records: list[str]) -> None:
        try:
            if not self._ring and sinks.needs_its_own(self.settings):
                self._ring = sinks.start_own()
                # To dmesg an empty log is one that it cannot read.
                records = [loading_record(context.node)] * self._ring.is_empty + records
                sinks.show_to_journald()
            if self._ring:
                self._ring.add([record.encode(errors="replace") for record in records])
            else:
                self.revoke()
                prefix = self.settings.kernel_log_prefix
                sinks.write(self.settings.kernel_log, records, prefix=prefix)
        except (DecafError, OSError) as error:
            problem = f"Xids are not announced: {explain(error)}"
            self.warnings.report(self.name, problem)
            self.omission = problem if records else self.omission
        else:
            self.warnings.report(self.name, None)


def _next_lines(
    context: ReconcileContext, messages: list[Message], done: Progress
) -> tuple[list[str], Progress]:
    """Every message gets its share of each pass, so that none waits behind a storm."""
    due = {x.sequence: done.left.get(str(x.sequence), x.repeats) for x in messages}
    storms = sum(count > 1 for count in due.values())
    is_crowded = sum(due.values()) > xids.XIDS_A_PASS
    share = max(1, xids.XIDS_A_PASS // storms) if is_crowded and storms else xids.XIDS_A_PASS
    lines, introduced, left = [], list(done.introduced), {}
    # What is new goes first. A storm that a cure has ended has had its last share.
    for message in sorted(messages, key=lambda x: x.sequence <= done.said):
        is_over = message.is_ended and message.sequence <= done.said
        if is_over or message.gpu not in context.profile.indexes:
            continue
        gpu, times = context.healths[message.gpu].gpu, min(share, due[message.sequence])
        lines += xids.introduction(gpu, message, introduced)
        lines += xids.lines(context.profile, gpu, message) * times
        if due[message.sequence] > times:
            left[str(message.sequence)] = due[message.sequence] - times
    return lines, Progress(done.origin, max([done.said, *due]), introduced, left)
