"""nccl-tests: one program for each collective, which times it over a range of sizes."""

from __future__ import annotations

import itertools
import math
import os
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from decaf_model.base.errors import DecafError, quote
from decaf_model.performance.collectives import COLLECTIVES
from decaf_workloads.core import notice
from decaf_workloads.core.cuda import CudaError, Device
from decaf_workloads.core.flags import CommandLine, NotModelledError, help_text, whole_number
from decaf_workloads.core.workload import Load, TimedOutError, Workload
from decaf_workloads.nccl import settings, table
from decaf_workloads.nccl.communicator import REMOTE_ERROR, Communicator, NcclError
from decaf_workloads.nccl.plan import FLAGS, TYPE_SIZES, NcclTestPlan
from decaf_workloads.ranks.group import RankGroup, RankLostError

NAMES = (
    "all_reduce_perf",
    "all_gather_perf",
    "reduce_scatter_perf",
    "broadcast_perf",
    "reduce_perf",
    "alltoall_perf",
    "gather_perf",
    "scatter_perf",
    "hypercube_perf",
    "sendrecv_perf",
)

CUDA_FAILURE, NCCL_FAILURE, TIMEOUT, TOO_FEW_GPUS, BAD_RESULTS, BAD_SIZES = 2, 3, 4, 5, 7, 255
GIB = 1 << 30
NCCL_BYTES = 400 << 20  # What NCCL's own buffers take.
START_SECONDS, START_SECONDS_PER_GPU = 2.0, 0.4
CHECK_SECONDS = 0.005  # To fill the buffers and compare them, beyond the collective itself.
_WITH_OPERATION = ("all_reduce", "reduce_scatter", "reduce", "sendrecv")
_WITH_ROOT = ("broadcast", "reduce", "gather", "scatter")
_UNCHECKED_IN_PLACE = ("alltoall", "sendrecv")
_WITH_PART_FOR_EACH_RANK = (
    "all_gather",
    "reduce_scatter",
    "alltoall",
    "gather",
    "scatter",
    "hypercube",
)


class TooFewGpusError(Exception):
    """The text is what the real program says."""


class Series(NamedTuple):
    """What stays the same over one pass through the sizes."""

    type_name: str
    operation: str
    root: int


class CollectiveTest:
    """One process's part in a test. Only that of rank 0 prints the table."""

    def __init__(self, name: str, plan: NcclTestPlan, workload: Workload, group: RankGroup) -> None:
        self._name = name
        self._plan = plan
        self._workload = workload
        self._group = group
        self._collective = COLLECTIVES[name.removesuffix("_perf")]
        self._ranks = group.size * plan.gpus
        self._bus_rates_sum = 0.0
        self._measurements = 0
        self._failed_checks = 0

    def run(self) -> int:
        least_average = _least_average()
        if self._plan.root >= self._ranks and self._collective.name in _WITH_ROOT:
            raise DecafError(f"there are only {self._ranks} ranks", "--root")
        if self._collective.name == "hypercube" and self._ranks & (self._ranks - 1):
            raise DecafError(f"a hypercube needs a power of two, and there are {self._ranks} ranks")
        self._print(table.opening(self._name, self._plan))
        self._start()
        self._print(table.headings())
        for series in self._every_series():
            self._run_series(series)
        average = self._bus_rates_sum / self._measurements
        is_too_slow = least_average is not None and average < 0.9 * least_average
        verdict = "" if least_average is None else "FAILED" if is_too_slow else "OK"
        self._print(table.footer(self._name, self._failed_checks, average, verdict))
        self._communicator.exchange(None)  # A launcher ends all ranks once one has failed.
        return BAD_RESULTS if self._failed_checks or is_too_slow else 0

    def _print(self, lines: Iterable[str], end: str = "\n") -> None:
        if self._group.rank == 0:
            print("\n".join(lines), end=end, flush=True)

    def _start(self) -> None:
        """List the devices, take their memory, and set NCCL up."""
        self._devices = self._choose_devices()
        host = self._workload.node.name
        first_rank = self._group.rank * self._plan.gpus
        lines = [
            table.device_line(rank, host, device)
            for rank, device in enumerate(self._devices, first_rank)
        ]
        memory = min(device.total_bytes for device in self._devices)
        reports = self._group.exchange({"lines": lines, "memory": memory})
        self._print(line for report in reports for line in report["lines"])
        buffers = 3 if self._plan.checks else 2
        self._fit_sizes(min(report["memory"] for report in reports), buffers)

        load = Load(memory_bytes=buffers * self._plan.max_bytes + NCCL_BYTES)
        self._workload.occupy(dict.fromkeys(self._devices, load))
        self._communicator = Communicator(self._workload, self._group, self._devices)
        if self._communicator.settings.debug:
            self._print([f"NCCL version {settings.VERSION}+cuda13.0"])
        seconds = START_SECONDS + START_SECONDS_PER_GPU * self._plan.gpus
        self._communicator.run(
            self._collective, 0, 0, seconds + self._plan.timeout, lambda: seconds
        )

    def _choose_devices(self) -> list[Device]:
        first = self._group.local_rank * self._plan.gpus
        if "NCCL_TESTS_DEVICE" in os.environ:
            first = whole_number(os.environ["NCCL_TESTS_DEVICE"], "NCCL_TESTS_DEVICE")
        needed = first + self._plan.gpus
        visible = self._workload.devices()
        if needed > len(visible):
            raise TooFewGpusError(
                f"Invalid number of GPUs: {needed} requested but only {len(visible)} were found.\n"
                "Please check the number of processes and GPUs per process."
            )
        return visible[first:needed]

    def _fit_sizes(self, memory: int, buffers: int) -> None:
        reserved = (min(math.ceil(memory / (16 * GIB)), 4) + 1) * GIB
        largest = max(1, (memory - reserved) // buffers)
        if self._plan.max_bytes > largest:
            smallest = min(self._plan.min_bytes, largest)
            self._plan = self._plan._replace(min_bytes=smallest, max_bytes=largest)
            self._print(["#", f"# Reducing maxBytes to {largest} due to memory limitation"])

    def _every_series(self) -> Iterator[Series]:
        name, plan = self._collective.name, self._plan
        operations = plan.operations if name in _WITH_OPERATION else ["none"]
        if name == "hypercube":
            operations = [""]
        roots: Iterable[int] = [-1]
        if name in _WITH_ROOT:
            roots = range(self._ranks) if plan.root < 0 else [plan.root]
        return itertools.starmap(Series, itertools.product(plan.types, operations, roots))

    def _run_series(self, series: Series) -> None:
        plan = self._plan
        if plan.warmups:
            for size in plan.sizes():
                self._communicator.run(self._collective, size, plan.warmups, plan.timeout)
        for cycle in range(plan.cycles) if plan.cycles else itertools.count():
            for asked_size in plan.sizes():
                size, count = self._size_and_count(asked_size, TYPE_SIZES[series.type_name])
                self._print([table.row_start(size, count, *series)], end="")
                self._print([self._measure(size, cycle, is_in_place=False)], end="")
                self._print([self._measure(size, cycle, is_in_place=True)])

    def _size_and_count(self, asked_size: int, type_size: int) -> tuple[int, int]:
        """Return the bytes that are really used, and the count of elements that a call names."""
        count = asked_size // type_size
        if self._collective.name not in _WITH_PART_FOR_EACH_RANK:
            return count * type_size, count
        alignment = 16 // type_size
        count = count // self._ranks // alignment * alignment
        return count * self._ranks * type_size, count

    def _measure(self, size: int, cycle: int, *, is_in_place: bool) -> str:
        """Time one size, check its results, and return its half of a row."""
        plan = self._plan
        total = self._communicator.run(self._collective, size, plan.iterations, plan.timeout)
        seconds = total / plan.iterations * self._workload.scatter(size, cycle, is_in_place)
        algorithm_rate = size / seconds / 1e9
        bus_rate = algorithm_rate * self._collective.bus_factor(self._ranks)
        if self._collective.name == "hypercube":
            algorithm_rate = bus_rate

        is_checked = plan.checks and not (
            is_in_place and self._collective.name in _UNCHECKED_IN_PLACE
        )
        wrong_here = 0
        if is_checked:
            self._communicator.run(
                self._collective, size, plan.checks, plan.timeout, lambda: CHECK_SECONDS
            )
            wrong_here = sum(map(self._workload.take_wrong_values, self._devices)) if size else 0
        # All take rank 0's figure, which has its noise, so that all reach one verdict.
        reports = self._communicator.exchange([bus_rate, wrong_here], plan.timeout)
        self._bus_rates_sum += reports[0][0]
        self._measurements += 1
        wrong = sum(count for _, count in reports)
        self._failed_checks += bool(wrong)
        return table.cells(seconds, algorithm_rate, bus_rate, wrong if is_checked else None)


def _least_average() -> float | None:
    text = os.environ.get("NCCL_TESTS_MIN_BW")
    try:
        return float(text) if text else None
    except ValueError:
        raise DecafError(
            f"expected a number, got {quote(str(text))}", "NCCL_TESTS_MIN_BW"
        ) from None


def _refuse_splits() -> None:
    for name in ("NCCL_TESTS_SPLIT", "NCCL_TESTS_SPLIT_MASK"):
        value = os.environ.get(name, "")
        if value.upper().replace(" ", "") not in ("", "0", "0X0", "AND0X0", "AND0", "&0X0", "&0"):
            raise NotModelledError(f"{name}={value}")


def _fail(host: str, first_line: str | None, code: int) -> int:
    """Print a failure as the real program does on its way out, and return the exit code."""
    if first_line:
        print(f"{host}: Test {first_line}")
    for line_number in (1189, 1047):
        print(f" .. {host} pid {os.getpid()}: Test failure common.cu:{line_number}")
    return code


def _fail_in_nccl(host: str, error: NcclError) -> int:
    if settings.NcclSettings.of(os.environ).prints_warnings:
        print(f"\n{host}:{os.getpid()}:{os.getpid()} [0] init.cc:1 NCCL WARN {error.detail}")
    return _fail(host, f"NCCL failure common.cu:387 '{error}'", NCCL_FAILURE)


def main(name: str, arguments: list[str]) -> int:
    line = CommandLine(arguments, FLAGS)
    if line.has("help"):
        print(help_text(f"USAGE: {name} [FLAGS]", FLAGS))
        return 0
    if line.has("version"):
        print(notice.version_line(table.VERSION))
        return 0
    plan = NcclTestPlan.of(line)
    if plan.min_bytes > plan.max_bytes:
        sizes = f"{plan.min_bytes} > {plan.max_bytes}"
        print(f"invalid sizes for 'minbytes' and 'maxbytes': {sizes}", file=sys.stderr)
        return BAD_SIZES
    _refuse_splits()
    settings.NcclSettings.of(os.environ)  # A bad variable ends it before anything starts.
    with Workload(name) as workload:
        host = workload.node.name
        try:
            return CollectiveTest(name, plan, workload, RankGroup(host)).run()
        except CudaError as error:
            return _fail(host, f"CUDA failure common.cu:412 '{error.text}'", CUDA_FAILURE)
        except NcclError as error:
            return _fail_in_nccl(host, error)
        except RankLostError as error:  # Before NCCL was set up.
            detail = f"socketProgress: Connection closed by remote peer: {error}"
            return _fail_in_nccl(host, NcclError(REMOTE_ERROR, detail))
        except TimedOutError:
            return _fail(host, f"timeout ({plan.timeout}s) common.cu:401", TIMEOUT)
        except TooFewGpusError as error:
            print(error, file=sys.stderr)
            return _fail(host, None, TOO_FEW_GPUS)
