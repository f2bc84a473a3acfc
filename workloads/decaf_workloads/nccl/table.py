"""The lines that nccl-tests prints."""

from __future__ import annotations

import os

from decaf_workloads.core.cuda import Device
from decaf_workloads.core.notice import NOTICE
from decaf_workloads.nccl.plan import NcclTestPlan
from decaf_workloads.nccl.settings import VERSION_CODE

VERSION = f"nccl-tests version 2.19.6 nccl-headers={VERSION_CODE} nccl-library={VERSION_CODE}"
_WIDTHS = (10, 12, 8, 6, 6, 7, 6, 6, 6, 7, 6, 6, 6)


def opening(name: str, plan: NcclTestPlan) -> list[str]:
    step = f"{plan.factor}(factor)" if plan.factor > 1 else f"{plan.step_bytes}(bytes)"
    lines = [
        f"# {VERSION}",
        f"# {NOTICE}",
        f"# Collective test starting: {name}",
        f"# nThread {plan.threads} nGpus {plan.gpus_per_thread} minBytes {plan.min_bytes}"
        f" maxBytes {plan.max_bytes} step: {step} warmup iters: {plan.warmups}"
        f" iters: {plan.iterations} agg iters: 1 validation: {plan.checks} graph: 0 unalign: 0",
    ]
    if plan.has_parallel_init:
        lines.append("# Parallel Init Enabled: threads call into NcclInitRank concurrently ")
    return [*lines, "#", "# Using devices"]


def device_line(rank: int, host: str, device: Device) -> str:
    address = device.bus_id.lower().partition(".")[0]
    return (
        f"#  Rank {rank:2} Group  0 Pid {os.getpid():6} on {host:>10}"
        f" device {device.ordinal:2} [{address}] {device.name}"
    )


def _columns(*cells: str) -> str:
    return "# " + "  ".join(cell.rjust(width) for cell, width in zip(cells, _WIDTHS))


def headings() -> list[str]:
    results = ("time", "algbw", "busbw", "#wrong")
    units = ("(us)", "(GB/s)", "(GB/s)", "")
    return [
        "#",
        _columns("", "", "", "", "") + "out-of-place".rjust(23) + "in-place".rjust(31) + " " * 10,
        _columns("size", "count", "type", "redop", "root", *results, *results) + " ",
        _columns("(B)", "(elements)", "", "", "", *units, *units) + " ",
    ]


def row_start(size: int, count: int, type_name: str, operation: str, root: int) -> str:
    return f"{size:12}  {count:12}  {type_name:>8}  {operation:>6}  {root:6}"


def _fitted(value: float, width: int) -> str:
    """Return a number with as many of two decimals as fit."""
    for decimals in (2, 1, 0):
        text = f"{value:{width}.{decimals}f}"
        if len(text) == width:
            return text
    return f"{value:{width}.{1 if width >= 7 else 0}e}"


def cells(seconds: float, algorithm_rate: float, bus_rate: float, wrong: int | None) -> str:
    """Return one half of a row. `wrong` is None where nothing was checked."""
    figures = _fitted(seconds * 1e6, 7), _fitted(algorithm_rate, 6), _fitted(bus_rate, 6)
    return "  " + "  ".join(figures) + ("    N/A" if wrong is None else f"  {wrong:6g}")


def footer(name: str, failed_checks: int, average: float, verdict: str) -> list[str]:
    return [
        f"# Out of bounds values : {failed_checks} {'FAILED' if failed_checks else 'OK'}",
        f"# Avg bus bandwidth    : {average:g} {verdict}",
        "#",
        f"# Collective test concluded: {name}",
    ]
