"""What a command line of nccl-tests asks for."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from decaf_model.base.errors import DecafError, quote
from decaf_workloads.core.flags import CommandLine, Flag

MIB = 1 << 20
TYPE_SIZES = {
    "int8": 1,
    "uint8": 1,
    "int32": 4,
    "uint32": 4,
    "int64": 8,
    "uint64": 8,
    "half": 2,
    "float": 4,
    "double": 8,
    "bfloat16": 2,
    "f8e4m3": 1,
    "f8e5m2": 1,
}
OPERATIONS = ("sum", "prod", "max", "min", "avg", "mulsum")
_UNITS = {"": 1, "K": 1 << 10, "M": MIB, "G": 1 << 30}


def _refused(short: str, long: str, neutral: str | None = "0") -> Flag:
    return Flag(short, long, "N", is_modelled=False, neutral=neutral)


FLAGS = (
    Flag("t", "nthreads", "N", "Threads in each process (1)"),
    Flag("g", "ngpus", "N", "GPUs for each thread (1)"),
    Flag("b", "minbytes", "SIZE", "The first size, with K, M or G (32M)"),
    Flag("e", "maxbytes", "SIZE", "The last size (32M)"),
    Flag("i", "stepbytes", "SIZE", "From one size to the next (1M)"),
    Flag("f", "stepfactor", "N", "In place of that, a factor"),
    Flag("n", "iters", "N", "Timed iterations (20)"),
    Flag("w", "warmup_iters", "N", "Iterations before those (1)"),
    Flag("N", "run_cycles", "N", "How often it all runs; 0 is for ever (1)"),
    Flag("c", "check", "N", "Iterations whose results are checked (1)"),
    Flag("o", "op", "NAME", f"{', '.join(OPERATIONS)} or all (sum)"),
    Flag("d", "datatype", "NAME", "An NCCL type, or all (float)"),
    Flag("r", "root", "RANK", "For those with a root; -1 is each in turn (0)"),
    Flag("T", "timeout", "SECONDS", "For each size; 0 is none (0)"),
    Flag("a", "average", "0-3", "Whose time is shown. All ranks have the same"),
    Flag("p", "parallel_init", "0/1", "It changes no figure"),
    Flag("y", "stream_null", "0/1", "It changes no figure"),
    Flag("h", "help"),
    Flag("", "version"),
    _refused("m", "agg_iters", "1"),
    _refused("z", "blocking"),
    _refused("G", "cudagraph"),
    _refused("C", "report_cputime"),
    _refused("S", "report_timestamps"),
    _refused("R", "local_register"),
    _refused("x", "cta_policy"),
    _refused("D", "device_implementation"),
    _refused("V", "device_cta_count", "16"),
    _refused("M", "memory"),
    _refused("u", "unalign"),
    _refused("I", "per_iter_timing"),
    _refused("K", "per_iter_skip"),
    _refused("J", "output_file", None),
)


class NcclTestPlan(NamedTuple):
    """`factor` replaces `step_bytes` if it is above 1. A `root` of -1 is every rank in turn."""

    threads: int
    gpus_per_thread: int
    min_bytes: int
    max_bytes: int
    step_bytes: int
    factor: int
    iterations: int
    warmups: int
    cycles: int
    checks: int
    operations: list[str]
    types: list[str]
    root: int
    timeout: float
    has_parallel_init: bool

    @classmethod
    def of(cls, line: CommandLine) -> NcclTestPlan:
        if line.operands:
            raise DecafError(f"unexpected argument {quote(line.operands[0])}")
        line.integer("average", 1, high=3)
        line.integer("stream_null", 0, high=1)
        plan = cls(
            threads=line.integer("nthreads", 1, low=1),
            gpus_per_thread=line.integer("ngpus", 1, low=1),
            min_bytes=_size(line, "minbytes", 32 * MIB),
            max_bytes=_size(line, "maxbytes", 32 * MIB),
            step_bytes=_size(line, "stepbytes", MIB),
            factor=line.integer("stepfactor", 1),
            iterations=line.integer("iters", 20, low=1),
            warmups=line.integer("warmup_iters", 1),
            cycles=line.integer("run_cycles", 1),
            checks=line.integer("check", 1),
            operations=_choices(line, "op", "sum", list(OPERATIONS)),
            types=_choices(line, "datatype", "float", list(TYPE_SIZES)),
            root=line.integer("root", 0, low=-1),
            timeout=line.integer("timeout", 0) or math.inf,
            has_parallel_init=bool(line.integer("parallel_init", 0, high=1)),
        )
        if plan.next_size(plan.min_bytes) == plan.min_bytes:
            raise DecafError("the size would never grow; give --minbytes and --stepbytes above 0")
        return plan

    @property
    def gpus(self) -> int:
        return self.threads * self.gpus_per_thread

    def next_size(self, size: int) -> int:
        return size * self.factor if self.factor > 1 else size + self.step_bytes

    def sizes(self) -> Iterator[int]:
        size = self.min_bytes
        while size <= self.max_bytes:
            yield size
            size = self.next_size(size)


def _size(line: CommandLine, long: str, default: int) -> int:
    text = line.values.get(long, str(default))
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?) ?([KMG]?)B?", text.upper(), re.ASCII)
    if not match:
        raise DecafError(f"invalid size specified for '{long}'")
    return int(float(match[1]) * _UNITS[match[2]])


def _choices(line: CommandLine, long: str, default: str, every_name: list[str]) -> list[str]:
    name = line.values.get(long, default)
    if name == "all":
        return every_name
    if name not in every_name:
        raise DecafError(f"expected all or one of {', '.join(every_name)}", f"--{long}")
    return [name]
