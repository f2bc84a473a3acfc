"""decaf-train: a synchronous training job that computes nothing."""

from __future__ import annotations

import math
import re
import sys
import time
from typing import NamedTuple

from decaf_model.base.durations import format_instant, parse_duration
from decaf_model.base.errors import DecafError, quote
from decaf_workloads.core import notice
from decaf_workloads.core.flags import CommandLine, Flag, help_text
from decaf_workloads.training import job as jobs
from decaf_workloads.training.checkpoint import Checkpoint
from decaf_workloads.training.job import TrainingJob
from decaf_workloads.training.watchdog import CollectiveError, GpuError

NAMES = ("decaf-train",)

STEPS, CHECKPOINT_STEPS = 100, 10
FLAGS = (
    Flag("", "steps", "N", f"The step at which the job ends. Default: {STEPS}."),
    Flag("", "step-time", "TIME", "A step's time on healthy hardware. Default: 1s."),
    Flag("", "collective-share", "SHARE", "How much of that is in collectives. Default: 0.3."),
    Flag("", "checkpoint-dir", "FOLDER", "Save there, and resume from there. All ranks read it."),
    Flag(
        "", "checkpoint-interval", "N", f"Steps between checkpoints. Default: {CHECKPOINT_STEPS}."
    ),
    Flag("", "gpus", "N", "For each process. Default: all that it sees, or 1 if ranks share them."),
    Flag("", "timeout", "TIME", "The watchdog's, for a collective. Default: 10m."),
    Flag("", "nan-after", "N", "Wrong values that make the loss NaN; 0 for never. Default: 100."),
    Flag("h", "help"),
    Flag("", "version"),
)


class NanLossError(RuntimeError):
    """The text is what Megatron-LM says."""


class TrainingPlan(NamedTuple):
    steps: int
    checkpoint: Checkpoint | None
    checkpoint_interval: int


def _seconds(line: CommandLine, flag: str, default: float) -> float:
    """Return a flag's duration. A bare number is seconds."""
    if not line.has(flag):
        return default
    text = line.values[flag]
    try:
        seconds = parse_duration(f"{text}s" if re.fullmatch(r"[0-9.]+", text) else text)
    except ValueError:
        seconds = 0
    if not seconds:
        cause = f"expected a time above zero, such as 0.5, 500ms or 2m, got {quote(text)}"
        raise DecafError(cause, f"--{flag}")
    return seconds


def _collective_share(line: CommandLine) -> float:
    text = line.values.get("collective-share", str(jobs.COLLECTIVE_SHARE))
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        cause = f"expected a share from 0 to 1, such as 0.3 or 30%, got {quote(text)}"
        raise DecafError(cause, "--collective-share")
    return share


def _plan_of(line: CommandLine) -> TrainingPlan:
    if line.operands:
        raise DecafError(f"it takes only flags, and got {quote(line.operands[0])}")
    folder = line.values.get("checkpoint-dir")
    if folder == "":
        raise DecafError("expected a folder, got nothing", "--checkpoint-dir")
    if line.has("checkpoint-interval") and not folder:
        raise DecafError("it needs --checkpoint-dir", "--checkpoint-interval")
    return TrainingPlan(
        line.integer("steps", STEPS, low=1),
        Checkpoint(folder) if folder else None,
        line.integer("checkpoint-interval", CHECKPOINT_STEPS, low=1),
    )


def _log(job: TrainingJob, text: str) -> None:
    if job.rank == 0:
        print(f"{format_instant(time.time())} {text}")


def _resume(job: TrainingJob, checkpoint: Checkpoint) -> int:
    """Return the step that was last saved, which every rank must find."""
    saved_steps = job.all_gather(checkpoint.load())
    for rank, step in enumerate(saved_steps):
        if step != saved_steps[0]:
            raise DecafError(
                f"rank 0 finds step {saved_steps[0]} there, and rank {rank} step {step};"
                " the folder must be shared by all hosts",
                checkpoint.path,
            )
    if saved_steps[0]:
        _log(job, f"resumed from step {saved_steps[0]}")
    return int(saved_steps[0])


def _save(job: TrainingJob, checkpoint: Checkpoint, number: int) -> None:
    if job.rank == 0:
        checkpoint.save(number)
    job.all_gather(None)
    job.saved()
    _log(job, f"saved step {number}")


def _train(job: TrainingJob, plan: TrainingPlan) -> None:
    _log(job, notice.NOTICE)
    _log(job, f"ranks {job.world_size} | gpus {job.gpu_count}")
    done = _resume(job, plan.checkpoint) if plan.checkpoint else 0
    while done < plan.steps:
        number = done + 1
        step = job.step()
        loss = (2 + 9 / math.sqrt(number)) * step.loss_factor
        _log(job, f"step {number}/{plan.steps} | loss {loss:.4f} | time {step.seconds:.3f} s")
        if job.rank in step.nan_ranks:
            raise NanLossError(
                f"Rank {job.rank}, node {job.host}, iteration {number}: Unexpected result nan"
                " (message='found NaN in local forward loss calculation')"
            )
        if step.nan_ranks:
            continue  # This rank learns in its next collective that the other has gone.
        done = number
        if plan.checkpoint and (done % plan.checkpoint_interval == 0 or done == plan.steps):
            _save(job, plan.checkpoint, done)
    _log(job, f"finished at step {done}")


def _print_traceback(rank: int, exception: str) -> int:
    lines = ["Traceback (most recent call last):", '  File "decaf-train", line 1, in <module>']
    lines += exception.splitlines()
    sys.stderr.write("".join(f"[rank{rank}]: {line}\n" for line in lines))
    return 1


def main(name: str, arguments: list[str]) -> int:
    line = CommandLine(arguments, FLAGS)
    if line.has("help"):
        print(help_text(f"Usage: {name} [FLAGS]", FLAGS))
        return 0
    if line.has("version"):
        print(notice.version_line(name))
        return 0
    plan = _plan_of(line)
    job = TrainingJob(
        _seconds(line, "step-time", jobs.STEP_SECONDS),
        _collective_share(line),
        gpus=line.integer("gpus", 0, low=1) or None,
        timeout=_seconds(line, "timeout", jobs.TIMEOUT_SECONDS),
        nan_after=line.integer("nan-after", jobs.NAN_AFTER),
        name=name,
    )
    if plan.checkpoint:
        plan.checkpoint.prepare()
    try:
        with job:
            _train(job, plan)
    except (GpuError, NanLossError) as error:
        return _print_traceback(job.rank, f"RuntimeError: {error}")
    except CollectiveError as error:
        return _print_traceback(job.rank, f"torch.distributed.DistBackendError: {error}")
    return 0
