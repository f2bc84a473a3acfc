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
from decaf_schedulers.nvml.monitor import Monitor, NodeState

REASON_PREFIX = "GPU health:"  # It tells our drains from those of others.
SCONTROL_SECONDS = 20  # Slurm kills the program after 60.


async def _first_state() -> NodeState:
    """Monitor the GPUs until each has answered or is known to hang."""
    monitor = Monitor(Problems(logging.DEBUG))
    monitoring = asyncio.ensure_future(monitor.run())
    try:
        return await monitor.state.get()
    finally:
        monitoring.cancel()


def find_problem(table: grading.LevelTable, expected_gpus: int | None) -> str | None:
    """Return why the node should be drained, or None if it is healthy."""
    state = asyncio.run(_first_state())
    condition_names = {condition.value: str(condition) for condition in Condition}
    problems = []
    for gpu in grading.grade(state, table).faulty_gpus:
        if gpu.level != grading.HARMLESS:
            names = [condition_names.get(code, code) for code in gpu.codes]
            problems.append(f"GPU {gpu.gpu_index} {', '.join(names)}")
    if state.driver_version and expected_gpus and len(state.gpus) < expected_gpus:
        problems.append(f"{len(state.gpus)} of {expected_gpus} GPUs found")
    return "; ".join(problems) if problems else None


def _scontrol(*arguments: str) -> str:
    """Run scontrol, and return its output."""
    try:
        result = subprocess.run(
            ["scontrol", *arguments],
            capture_output=True,
            text=True,
            timeout=SCONTROL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise DecafError("slurmctld does not answer; the next check tries again") from None
    if result.returncode:
        raise DecafError(f"scontrol {arguments[0]}: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def _current_reason(node: str) -> str | None:
    """Return why Slurm has the node drained or down, without the user and time that it adds."""
    match = re.search(r"^\s*Reason=(.*?)( \[\S+@\S+\])?$", _scontrol("show", "node", node), re.M)
    return match[1] if match else None


def drain_or_resume(node: str, problem: str | None) -> None:
    """Drain the node if it has a problem, and else resume it if we drained it.

    A node that someone else has drained, or set down, keeps their reason and stays so.
    """
    reason = _current_reason(node)
    if reason and not reason.startswith(REASON_PREFIX):
        return
    if problem:
        new_reason = f"{REASON_PREFIX} {problem}"
        if reason != new_reason:
            _scontrol("update", f"NodeName={node}", "State=DRAIN", f"Reason={new_reason}")
    elif reason:
        _scontrol("update", f"NodeName={node}", "State=RESUME")
