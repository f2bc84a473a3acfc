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
from decaf_model.base.tree import Tree
from decaf_schedulers.health import grading
from decaf_schedulers.health.logfile import LogFile
from decaf_schedulers.kubernetes import Api
from decaf_schedulers.latest import Latest
from decaf_schedulers.nvml.monitor import Monitor
from decaf_schedulers.service import Backoff, Status, until_stopped

NAMESPACE, TRIES, TICK = "mindx-dl", 3, 0.1


class Options(NamedTuple):
    node_name: str
    kubeconfig: str | None
    config_file: str
    report_file: str
    report_interval: int
    monitor_period: int


class Reporter:
    def __init__(self, options: Options, log_file: LogFile) -> None:
        self._options, self._log_file, self._problems = options, log_file, Problems()
        self._table, self._status = grading.load_table(options.config_file), Status(self._problems)
        self._monitor = Monitor(self._problems, xid_seconds=options.monitor_period)
        self._info: Latest[Tree] = Latest()
        self._api = Api(options.kubeconfig) if options.kubeconfig else None
        if self._api:
            self._api.check()
        self._has_tried = not self._api

    async def run(self) -> None:
        publishing = [self._publish(self._api)] if self._api else []
        await until_stopped(self._monitor.run(), self._report(), *publishing)

    async def _report(self) -> None:
        """A change is reported at once, but never sooner than the interval after the last one."""
        await self._monitor.state.first()
        interval, changed_at, beat_at = self._options.report_interval, 0.0, 0.0
        writing = Backoff(self._problems, "report")
        while True:
            now, is_first = time.monotonic(), not self._info.is_set
            if beats := is_first or now >= beat_at + interval:
                self._reload_table()
            info = grading.grade(self._monitor.state.value, self._table)
            if changes := is_first or (info != self._info.value and now >= changed_at + interval):
                log.info("the node is %s: %s", info["NodeStatus"], grading.compact(info))
                self._info.set(info)
                changed_at = now
            if changes or beats:
                beat_at = now
                with writing.attempt():
                    self._write()
            if self._has_tried:
                self._status.write()
            await asyncio.sleep(TICK)

    def _reload_table(self) -> None:
        try:
            self._table = grading.load_table(self._options.config_file)
            self._problems.report("table", None)
        except (DecafError, OSError) as error:
            self._problems.report("table", f"keeping the last good one: {explain(error)}")

    def _write(self) -> None:
        path = self._options.report_file
        report = {
            "version": 1,
            "NodeName": self._options.node_name,
            "HeartbeatTime": format_instant(time.time()),
            "HeartbeatInterval": self._options.report_interval,
            **grading.sealed(self._info.value),
        }
        files.make_folder(os.path.dirname(path))
        files.write(path, json.dumps(report).encode() + b"\n")
        self._log_file.prune()

    async def _publish(self, api: Api) -> None:
        """It is written again every monitor period, in case someone has changed it."""
        backoff, published, due = Backoff(self._problems, "api"), None, 0.0
        await self._info.first()
        while True:
            info = self._info.value
            if backoff.is_due and (info != published or time.monotonic() >= due):
                with backoff.attempt():
                    await self._with_tries(api, info)
                    published, due = info, time.monotonic() + self._options.monitor_period
                self._has_tried = True
            await asyncio.sleep(TICK)

    async def _with_tries(self, api: Api, info: Tree) -> None:
        for _ in range(TRIES - 1):
            with contextlib.suppress(DecafError):
                return await self._put(api, info)
            await asyncio.sleep(TICK)
        return await self._put(api, info)

    async def _put(self, api: Api, info: Tree) -> None:
        name, folder = (
            f"mindx-dl-nodeinfo-{self._options.node_name}",
            f"namespaces/{NAMESPACE}/configmaps",
        )
        if info["NodeStatus"] == "Healthy":
            await api.call("DELETE", f"{folder}/{name}")
            return
        data = {
            "NodeInfo": grading.compact(grading.sealed(info)),
            "updateTime": format_instant(time.time()),
        }
        body = {"metadata": {"name": name, "labels": {"mx-consumer-cim": "true"}}, "data": data}
        if not (
            await api.call("PUT", f"{folder}/{name}", body) or await api.call("POST", folder, body)
        ):
            await api.call("POST", "namespaces", {"metadata": {"name": NAMESPACE}})
            raise DecafError(f"there is no namespace {NAMESPACE}; create it")
