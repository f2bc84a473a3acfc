"""perftest's flags, and the test that they ask for."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from decaf_model.base.errors import DecafError, quote
from decaf_workloads.core.flags import CommandLine, Flag

FLAGS = (
    Flag("d", "ib-dev", "DEV", "The adapter; the first if absent"),
    Flag("i", "ib-port", "N", "Its port, which is 1"),
    Flag("p", "port", "N", "The TCP port on which the two meet; 18515 if absent"),
    Flag("s", "size", "BYTES", "Of each message, with K or M if you like"),
    Flag("a", "all", help="Every size from 2 bytes to 8 MiB"),
    Flag("n", "iters", "N", "Messages for each queue pair"),
    Flag("D", "duration", "SECONDS", "Run for so long instead"),
    Flag("f", "margin", "SECONDS", "What is not measured at each end of that"),
    Flag("", "run_infinitely", help="Print a row after each duration, for ever"),
    Flag("b", "bidirectional", help="Both ways at once, and print the sum"),
    Flag("q", "qp", "N", "Queue pairs"),
    Flag("t", "tx-depth", "N", "Messages in flight on each"),
    Flag("u", "qp-timeout", "N", "A retry waits 4.096 us times 2 to this power"),
    Flag("", "retry_count", "N", "Retries before a port that is down fails the test"),
    Flag("", "use_cuda", "N", "Use this GPU's memory"),
    Flag("", "use_cuda_bus_id", "ADDRESS", "The same, by its PCI address"),
    Flag("", "report_gbits", help="Gb/s in place of MiB/s"),
    Flag("", "output", "WHAT", "Print only the bandwidth, message_rate or latency"),
    Flag("N", "noPeak", help="Leave out the peak"),
    Flag("w", "limit_bw", "RATE", "Fail below this"),
    Flag("", "bind_source_ip", "ADDRESS", "Meet on this address only"),
    Flag("x", "gid-index", "N", "This and those below change no figure"),
    Flag("S", "sl", "N"),
    Flag("T", "tos", "N"),
    Flag("", "tclass", "N"),
    Flag("", "pkey_index", "N"),
    Flag("r", "rx-depth", "N"),
    Flag("Q", "cq-mod", "N"),
    Flag("R", "rdma_cm"),
    Flag("z", "comm_rdma_cm"),
    Flag("F", "CPU-freq"),
    Flag("", "perform_warm_up"),
    Flag("", "use_hugepages"),
    Flag("", "use_cuda_dmabuf"),
    Flag("", "dont_xchg_versions"),
    Flag("h", "help"),
    Flag("V", "version"),
    Flag("c", "connection", "TYPE", is_modelled=False, neutral="RC"),
    Flag("m", "mtu", "BYTES", is_modelled=False, neutral="4096"),
    Flag("l", "post_list", "N", is_modelled=False, neutral="1"),
    Flag("I", "inline_size", "BYTES", is_modelled=False, neutral="0"),
    Flag("o", "outs", "N", is_modelled=False, neutral="16"),
    Flag("e", "events", is_modelled=False),
    Flag("H", "report-histogram", is_modelled=False),
    Flag("U", "report-unsorted", is_modelled=False),
    Flag("C", "report-cycles", is_modelled=False),
    Flag("O", "dualport", is_modelled=False),
    Flag("y", "limit_msgrate", "RATE", is_modelled=False),
    Flag("", "rate_limit", "RATE", is_modelled=False),
    Flag("", "report-both", is_modelled=False),
    Flag("", "reversed", is_modelled=False),
    Flag("", "cpu_util", is_modelled=False),
    Flag("", "out_json", is_modelled=False),
    Flag("", "odp", is_modelled=False),
)
USUAL_PORT = 18515
ALL_SIZES = tuple(2**power for power in range(1, 24))
READS_IN_FLIGHT = 16
RETRY_TICK_SECONDS = 4.096e-6
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20}


class Test(NamedTuple):
    """What the client and the server must agree on."""

    verb: str
    is_latency: bool
    sizes: tuple[int, ...]
    queue_pairs: int
    both_ways: bool
    iterations: int
    duration: int


class PerftestOptions(NamedTuple):
    """`server` is empty for the server itself. `output` is the one figure to print, if any."""

    test: Test
    server: str
    depth: int
    retry_seconds: float
    is_endless: bool
    margin: int
    output: str
    least_rate: float
    line: CommandLine

    @classmethod
    def read(cls, name: str, line: CommandLine) -> PerftestOptions:
        _, verb, kind = name.split("_")
        is_latency = kind == "lat"
        if len(line.operands) > 1:
            raise DecafError(f"unexpected {quote(line.operands[1])}; give one server")
        for flag in ("bidirectional", "qp", "tx-depth", "run_infinitely", "limit_bw"):
            if is_latency and line.has(flag):
                raise DecafError(f"--{flag} is only for tests of bandwidth")
        if line.has("all") and line.has("run_infinitely"):
            raise DecafError("--run_infinitely needs one size; leave out --all")
        is_endless = line.has("run_infinitely")
        duration = line.integer("duration", 5 if is_endless else 0, 1)
        test = Test(
            verb=verb,
            is_latency=is_latency,
            sizes=ALL_SIZES if line.has("all") else (_size(line, 2 if is_latency else 65536),),
            queue_pairs=line.integer("qp", 1, 1, 16384),
            both_ways=line.has("bidirectional"),
            iterations=line.integer("iters", 5000 if name == "ib_write_bw" else 1000, 5),
            duration=duration,
        )
        exponent = line.integer("qp-timeout", 14, 0, 31)
        retries = line.integer("retry_count", 7, 0, 7)
        return cls(
            test=test,
            server=line.operands[0] if line.operands else "",
            depth=1 if is_latency else line.integer("tx-depth", 128, 1, 15000),
            retry_seconds=RETRY_TICK_SECONDS * 2**exponent * retries if exponent else math.inf,
            is_endless=is_endless,
            margin=0
            if is_endless
            else line.integer("margin", duration // 4, 0, max(0, duration - 1) // 2),
            output=_output(line, is_latency=is_latency),
            least_rate=_least_rate(line),
            line=line,
        )

    @property
    def in_flight(self) -> int:
        depth = min(self.depth, READS_IN_FLIGHT) if self.test.verb == "read" else self.depth
        return depth * self.test.queue_pairs


def _size(line: CommandLine, usual: int) -> int:
    text = line.values.get("size", str(usual))
    size = re.fullmatch(r"([0-9]{1,10})([KM]?)", text)
    if not size or not 0 < int(size[1]) * _UNITS[size[2]] <= 1 << 31:
        raise DecafError(f"expected a size from 1 to 2048M, got {quote(text)}", "--size")
    return int(size[1]) * _UNITS[size[2]]


def _output(line: CommandLine, *, is_latency: bool) -> str:
    output = line.values.get("output", "")
    choices = ("latency",) if is_latency else ("bandwidth", "message_rate")
    if line.has("output") and output not in choices:
        raise DecafError(f"expected {' or '.join(choices)}, got {quote(output)}", "--output")
    return output


def _least_rate(line: CommandLine) -> float:
    text = line.values.get("limit_bw", "0")
    if not text.replace(".", "", 1).isdecimal():
        raise DecafError(f"expected a number, got {quote(text)}", "--limit_bw")
    return float(text)
