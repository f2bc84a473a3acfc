"""perftest: the bandwidth and latency of RDMA between a server and its client."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator

from decaf_model.performance.transfers import GIGA
from decaf_workloads.core import notice
from decaf_workloads.core.cuda import CudaError
from decaf_workloads.core.flags import CommandLine, help_text
from decaf_workloads.core.workload import Workload
from decaf_workloads.perftest import table
from decaf_workloads.perftest.connection import NO_EXCHANGE, Connection, open_socket
from decaf_workloads.perftest.endpoint import Endpoint, FailedError
from decaf_workloads.perftest.settings import FLAGS, PerftestOptions
from decaf_workloads.perftest.table import Result
from decaf_workloads.ranks.channel import ClosedError

NAMES = ("ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_write_lat", "ib_read_lat", "ib_send_lat")
PATHS = (
    "/usr/bin/ib_write_bw",
    "/usr/bin/ib_read_bw",
    "/usr/bin/ib_send_bw",
    "/usr/bin/ib_write_lat",
    "/usr/bin/ib_read_lat",
    "/usr/bin/ib_send_lat",
)

START_SECONDS = 1.0  # To register the memory and connect the queue pairs.
SLICES = 20  # A test that runs for a time is measured in so many parts.
RETRIES_EXCEEDED = " Failed status 12: wr_id 0 syndrom 0x81"


class Client:
    """It does the test, at the pace of the slower end, and tells the server the results."""

    def __init__(
        self,
        workload: Workload,
        settings: PerftestOptions,
        endpoint: Endpoint,
        connection: Connection,
    ) -> None:
        self._workload = workload
        self._settings = settings
        self._endpoint = endpoint
        self._connection = connection
        self._down_since: float | None = None
        self._traffic = (0.0, 0.0)

    def results(self) -> Iterator[Result]:
        test = self._settings.test
        sizes = itertools.cycle(test.sizes) if self._settings.is_endless else test.sizes
        try:
            self._workload.work(START_SECONDS)
            for size in sizes:
                result = self._timed(size) if test.duration else self._counted(size)
                scatter = self._workload.scatter(self._endpoint.adapter.number, size)
                result = result._replace(seconds=result.seconds / scatter)
                self._connection.channel.send({"result": result})
                yield result
        except (ClosedError, CudaError):
            raise self._failure() from None
        self._connection.channel.send({"done": True})

    def _failure(self) -> FailedError:
        kind = "lat" if self._settings.test.is_latency else "bw"
        ending = f" Failed to complete run_iter_{kind} function successfully"
        return FailedError(f" Completion with error at client\n{RETRIES_EXCEEDED}\n{ending}")

    def _counted(self, size: int) -> Result:
        test = self._settings.test
        messages = test.iterations * test.queue_pairs
        elapsed = self._workload.work(lambda: messages * self._seconds_for(size))
        return Result(size, messages, elapsed / messages)

    def _timed(self, size: int) -> Result:
        settings = self._settings
        seconds = settings.test.duration / SLICES
        messages = 0.0
        for _ in range(SLICES):
            self._workload.work(lambda: seconds if self._seconds_for(size) < math.inf else math.inf)
            messages += seconds / self._seconds_for(size)
        measured_share = 1 - 2 * settings.margin / settings.test.duration
        return Result(size, round(messages * measured_share), settings.test.duration / messages)

    def _seconds_for(self, size: int) -> float:
        """Return what one message takes at present. It is infinite while nothing gets through."""
        connection, settings = self._connection, self._settings
        for _ in connection.exchange():
            raise ClosedError  # A server sends nothing but its state.
        ends = connection.own, connection.other
        if not self._is_up() or any(end.is_stalled for end in ends):
            self._show_traffic(0)
            return math.inf
        path = connection.own.path.with_other_end(connection.other.path)
        if settings.test.is_latency:
            seconds = path.one_way_seconds(size) + (
                path.latency if settings.test.verb == "read" else 0
            )
        else:
            both_ways = settings.test.both_ways
            seconds = path.streamed_seconds(size, settings.in_flight, both_ways=both_ways)
        self._show_traffic(size / seconds / GIGA)
        return seconds

    def _is_up(self) -> bool:
        """Return whether both ports are, or raise FailedError once the retries have run out."""
        if self._connection.own.is_up and self._connection.other.is_up:
            self._down_since = None
            return True
        now = self._workload.clock.now()
        if self._down_since is None:
            self._down_since = now
        if now - self._down_since >= self._settings.retry_seconds:
            raise self._failure()
        return False

    def _show_traffic(self, rate: float) -> None:
        test = self._settings.test
        back = rate if test.both_ways or test.is_latency else 0
        traffic = (back, rate) if test.verb == "read" else (rate, back)
        if traffic != self._traffic:
            self._traffic = traffic
            self._endpoint.show_traffic(*traffic)
            self._connection.channel.send({"traffic": traffic})


def _served(workload: Workload, endpoint: Endpoint, connection: Connection) -> Iterator[Result]:
    """Yield the client's results as they come."""
    with contextlib.suppress(ClosedError, CudaError, LookupError, TypeError, ValueError):
        while True:
            for message in connection.exchange():
                if "done" in message:
                    return
                if "traffic" in message:
                    received, sent = map(float, message["traffic"])
                    endpoint.show_traffic(sent, received)
                else:
                    size, messages, seconds = message["result"]
                    yield Result(int(size), int(messages), float(seconds))
            workload.wait(math.inf, [connection.channel.socket])
    raise FailedError(NO_EXCHANGE)


def main(name: str, arguments: list[str]) -> int:
    line = CommandLine(arguments, FLAGS)
    if line.has("help") or line.has("version"):
        usage = help_text(f"Usage: {name} [FLAGS] as the server, or {name} [FLAGS] SERVER", FLAGS)
        print(usage if line.has("help") else notice.version_line("Version: 6.29"))
        return 0
    settings = PerftestOptions.read(name, line)
    with Workload(name) as workload:
        # A script takes all that --output prints for the figure.
        print(notice.NOTICE, file=sys.stderr if settings.output else sys.stdout)
        try:
            _run(workload, settings)
        except FailedError as error:
            print(error, file=sys.stderr)
            return 1
        except CudaError as error:
            print(f"cuMemAlloc error={error.code}", file=sys.stderr)
            return 1
    return 0


def _run(workload: Workload, settings: PerftestOptions) -> None:
    endpoint = Endpoint(workload, settings.line)
    lines = endpoint.use_gpu(settings.line, settings.test.sizes[-1])
    with open_socket(settings) as connected:
        workload.wait(0)  # The node may have changed while the server waited.
        connection = Connection(connected, settings, endpoint)
        if not settings.output:
            lines += table.head(settings, endpoint.adapter, endpoint.lid, connection.other_lid)
            print(*lines, sep="\n")
        if settings.server:
            results = Client(workload, settings, endpoint, connection).results()
        else:
            results = _served(workload, endpoint, connection)
        lowest = math.inf
        for result in results:
            print(table.row(settings, result))
            lowest = min(lowest, result.bandwidth(settings))
    if not settings.output:
        print(table.RULE)
    if lowest < settings.least_rate:
        raise FailedError("Error: BW result is below bw limit")
