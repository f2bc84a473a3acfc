"""Slurm's HealthCheckProgram: drain a node that is not healthy, and resume one that it drained."""

from __future__ import annotations

import asyncio
import logging
import re
import subprocess

from decaf_model.base.errors import DecafError
from decaf_model.base.logs import Problems
from decaf_schedulers.health import grading
from decaf_schedulers.nvml.conditions import Condition
from decaf_schedulers.nvml.monitor import Monitor, State

MARK = "GPU health:"
SCONTROL_SECONDS = 20  # Slurm kills the program after 60.


async def _look() -> State:
    monitor = Monitor(Problems(logging.DEBUG))
    running = asyncio.ensure_future(monitor.run())
    try:
        return await monitor.state.first()
    finally:
        running.cancel()


def trouble(table: grading.Table, expected: int | None) -> str | None:
    state = asyncio.run(_look())
    names = {condition.value: str(condition) for condition in Condition}
    found = [
        f"GPU {device['DeviceId']} {', '.join(names.get(x, x) for x in device['FaultCode'])}"
        for device in grading.grade(state, table)["FaultDevList"]
        if device["FaultLevel"] != grading.LEVELS[0]
    ]
    if state.driver_version and expected and len(state.gpus) < expected:
        found.append(f"{len(state.gpus)} of {expected} GPUs found")
    return "; ".join(found) or None


def _scontrol(*words: str) -> str:
    try:
        done = subprocess.run(
            ["scontrol", *words],
            capture_output=True,
            text=True,
            timeout=SCONTROL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise DecafError("slurmctld does not answer; the next check tries again") from None
    if done.returncode:
        raise DecafError(f"scontrol {words[0]}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def settle(node: str, problem: str | None) -> None:
    """A node that someone else has drained, or set down, keeps their reason and stays so."""
    found = re.search(r"^\s*Reason=(.*?)( \[\S+@\S+\])?$", _scontrol("show", "node", node), re.M)
    reason = found[1] if found else None
    if reason and not reason.startswith(MARK):
        return
    if problem and reason != f"{MARK} {problem}":
        _scontrol("update", f"NodeName={node}", "State=DRAIN", f"Reason={MARK} {problem}")
    elif reason and not problem:
        _scontrol("update", f"NodeName={node}", "State=RESUME")
