"""Report the node's health in a file, and in a ConfigMap while it is not healthy."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import time
from typing import NamedTuple

from decaf_model.base import files
from decaf_model.base.durations import format_instant
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_schedulers.health import grading
from decaf_schedulers.health.grading import NodeInfo
from decaf_schedulers.health.logfile import LogFile
from decaf_schedulers.kubernetes import KubernetesApi
from decaf_schedulers.latest import Latest
from decaf_schedulers.nvml.monitor import Monitor
from decaf_schedulers.service import Backoff, StatusFile, until_stopped

NAMESPACE = "mindx-dl"
TRIES = 3
TICK_SECONDS = 0.1


class ReporterOptions(NamedTuple):
    node_name: str
    kubeconfig: str | None
    config_file: str
    report_file: str
    report_interval: int
    monitor_period: int


class Reporter:
    def __init__(self, options: ReporterOptions, log_file: LogFile) -> None:
        self._options = options
        self._log_file = log_file
        self._problems = Problems()
        self._table = grading.load_table(options.config_file)
        self._status_file = StatusFile(self._problems)
        self._monitor = Monitor(self._problems, xid_seconds=options.monitor_period)
        self._info: Latest[NodeInfo] = Latest()
        self._api = KubernetesApi(options.kubeconfig) if options.kubeconfig else None
        if self._api:
            self._api.check()
        # The role takes the status file for the outcome of the start, so that must wait.
        self._awaits_first_publish = self._api is not None

    async def run(self) -> None:
        """Monitor and report until the process is told to stop."""
        work = [self._monitor.run(), self._report()]
        if self._api:
            work.append(self._publish(self._api))
        await until_stopped(*work)

    async def _report(self) -> None:
        """Write the report file at each change, and as a heartbeat after an interval with none.

        A change is reported at once, but never sooner than the interval after the last one.
        """
        await self._monitor.state.get()
        interval = self._options.report_interval
        changed_at = 0.0
        written_at = 0.0
        backoff = Backoff(self._problems, "report")
        while True:
            now = time.monotonic()
            is_first = not self._info.is_set
            heartbeat_is_due = is_first or now >= written_at + interval
            if heartbeat_is_due:
                self._reload_table()
            info = grading.grade(self._monitor.state.value, self._table)
            change_is_due = is_first or (info != self._info.value and now >= changed_at + interval)
            if change_is_due:
                log.info("the node is %s: %s", info.status, grading.compact_json(info.to_json()))
                self._info.set(info)
                changed_at = now
            if change_is_due or heartbeat_is_due:
                written_at = now
                with backoff.attempt():
                    self._write_report()
                    self._log_file.prune()
            if not self._awaits_first_publish:
                self._status_file.write()
            await asyncio.sleep(TICK_SECONDS)

    def _reload_table(self) -> None:
        try:
            self._table = grading.load_table(self._options.config_file)
            self._problems.report("table", None)
        except (DecafError, OSError) as error:
            self._problems.report("table", f"keeping the last good one: {explain(error)}")

    def _write_report(self) -> None:
        path = self._options.report_file
        report = {
            "version": 1,
            "NodeName": self._options.node_name,
            "HeartbeatTime": format_instant(time.time()),
            "HeartbeatInterval": self._options.report_interval,
            **self._info.value.with_check_code(),
        }
        files.make_folder(os.path.dirname(path))
        files.write(path, json.dumps(report).encode() + b"\n")

    async def _publish(self, api: KubernetesApi) -> None:
        """Update the ConfigMap at each change, and every monitor period in case it was edited."""
        backoff = Backoff(self._problems, "api")
        published = None
        rewrite_at = 0.0
        await self._info.get()
        while True:
            info = self._info.value
            if backoff.is_due and (info != published or time.monotonic() >= rewrite_at):
                with backoff.attempt():
                    await self._update_with_retries(api, info)
                    published = info
                    rewrite_at = time.monotonic() + self._options.monitor_period
                self._awaits_first_publish = False
            await asyncio.sleep(TICK_SECONDS)

    async def _update_with_retries(self, api: KubernetesApi, info: NodeInfo) -> None:
        for _ in range(TRIES - 1):
            with contextlib.suppress(DecafError):
                await self._update_config_map(api, info)
                return
            await asyncio.sleep(TICK_SECONDS)
        await self._update_config_map(api, info)

    async def _update_config_map(self, api: KubernetesApi, info: NodeInfo) -> None:
        """Write the node's ConfigMap, or delete it if the node is healthy."""
        name = f"mindx-dl-nodeinfo-{self._options.node_name}"
        config_maps = f"namespaces/{NAMESPACE}/configmaps"
        if info.status == grading.HEALTHY:
            await api.call("DELETE", f"{config_maps}/{name}")
            return
        data = {
            "NodeInfo": grading.compact_json(info.with_check_code()),
            "updateTime": format_instant(time.time()),
        }
        body = {"metadata": {"name": name, "labels": {"mx-consumer-cim": "true"}}, "data": data}
        written = await api.call("PUT", f"{config_maps}/{name}", body)
        if not written:
            written = await api.call("POST", config_maps, body)
        if not written:  # The error brings another try, which finds the namespace.
            await api.call("POST", "namespaces", {"metadata": {"name": NAMESPACE}})
            raise DecafError(f"there is no namespace {NAMESPACE}; create it")
