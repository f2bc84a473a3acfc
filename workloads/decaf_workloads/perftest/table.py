"""What perftest prints, in the columns that health checks cut it by."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.node.adapters import AdapterHealth
from decaf_workloads.perftest.settings import PerftestOptions

RULE = "-" * 87
_VERBS = {"write": "RDMA_Write", "read": "RDMA_Read", "send": "Send"}
_LATENCY_HEADING = (
    " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]   "
    " t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] "
)
_TIMED_LATENCY_HEADING = " #bytes        #iterations       t_avg[usec]    tps average"
# As multiples of the mean, in the order of their columns.
_LATENCY_SPREAD = (0.96, 2.1, 0.995, 1, 0.03, 1.08, 1.9)
_LATENCY_GAPS = (" " * 8, " " * 6, "  \t       ", "     \t", "\t\t", " \t\t", "")
PEAK_OVER_MEAN = 1.001
MICRO, MEGA = 1e6, 1e6


class Result(NamedTuple):
    """`seconds` is the mean for one of the `messages`."""

    size: int
    messages: int
    seconds: float

    def message_rate(self, settings: PerftestOptions) -> float:
        return (2 if settings.test.both_ways else 1) / self.seconds

    def bandwidth(self, settings: PerftestOptions) -> float:
        """Return it in the unit that the flags ask for."""
        unit = 1e9 / 8 if settings.line.has("report_gbits") else 1 << 20
        return self.size * self.message_rate(settings) / unit


def head(settings: PerftestOptions, adapter: AdapterHealth, lid: int, other_lid: int) -> list[str]:
    """Return the lines above the rows."""
    test, line = settings.test, settings.line
    kind = "Latency" if test.is_latency else "Bidirectional BW" if test.both_ways else "BW"
    lines = [
        RULE,
        f"{'':20}{_VERBS[test.verb]} {kind} Test",
        f" Dual-port       : OFF\t\tDevice         : {adapter.name}",
        f" Number of qps   : {test.queue_pairs}\t\tTransport type : IB",
        " Connection type : RC\t\tUsing SRQ      : OFF",
        f" TX depth        : {settings.depth}",
        " Mtu             : 4096[B]",
        f" Link type       : {'IB' if adapter.spec.is_infiniband else 'Ethernet'}",
        f" rdma_cm QPs\t : {'ON' if line.has('rdma_cm') else 'OFF'}",
        RULE,
    ]
    for side, number in (("local", lid), ("remote", other_lid)):
        for pair in range(test.queue_pairs):
            lines.append(f" {side} address: LID {number:#04x} QPN {0x100 + pair:#06x} PSN 0x0001")
    return [*lines, RULE, _heading(settings)]


def _heading(settings: PerftestOptions) -> str:
    if settings.test.is_latency:
        return _TIMED_LATENCY_HEADING if settings.test.duration else _LATENCY_HEADING
    unit = "Gb/sec" if settings.line.has("report_gbits") else "MiB/sec"
    return f" #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]"


def row(settings: PerftestOptions, result: Result) -> str:
    size, messages, seconds = result
    bandwidth = result.bandwidth(settings)
    rate = result.message_rate(settings) / MEGA
    if settings.output:
        figures = {"bandwidth": bandwidth, "message_rate": rate, "latency": seconds * MICRO}
        return f"{figures[settings.output]:f}"
    if settings.test.is_latency and settings.test.duration:
        figures_text = f"{seconds * MICRO:<7.2f}        {0.5 / seconds:<7.2f}"
        return f" {size:<7d}       {messages}            {figures_text}"
    if settings.test.is_latency:
        spread = (seconds * MICRO * factor for factor in _LATENCY_SPREAD)
        cells = (f"{value:<7.2f}{gap}" for value, gap in zip(spread, _LATENCY_GAPS))
        return f" {size:<7d} {messages}          {''.join(cells)}"
    has_peak = not settings.test.duration and not settings.line.has("noPeak")
    peak = bandwidth * PEAK_OVER_MEAN if has_peak else 0
    rates = f"{peak:<7.2f}            {bandwidth:<7.2f}\t\t     {rate:<7.6f}"
    return f" {size:<7d}    {messages:<10d}       {rates}"
