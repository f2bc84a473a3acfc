"""Nomad's plugin protocol: the go-plugin handshake, and the base and device services."""

from __future__ import annotations

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import AsyncIterator
from typing import Any

import umsgpack

from decaf_model import __version__
from decaf_model.base.durations import parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.logs import Problems
from decaf_model.base.tree import Tree
from decaf_schedulers import rpc
from decaf_schedulers.nomad import devices
from decaf_schedulers.nvml.monitor import Monitor

COOKIE = "NOMAD_PLUGIN_MAGIC_COOKIE"
DEVICE_PLUGIN, SERVING = 3, 1
# The keys of the plugin's block, each with its HCL type and default.
CONFIG = {
    "enabled": ("bool", "true"),
    "ignored_gpu_ids": ("list(string)", "[]"),
    "fingerprint_period": ("string", '"1m"'),
}
MESSAGES = rpc.Messages(os.path.dirname(__file__))
BASE, DEVICE = (
    "/hashicorp.nomad.plugins.base.proto.BasePlugin",
    "/hashicorp.nomad.plugins.device.DevicePlugin",
)


class Plugin:
    """NVML is opened only when devices are asked for, as Nomad first starts it for its name."""

    def __init__(self) -> None:
        self._enabled, self._period = True, 60.0
        self._ignored: frozenset[str] = frozenset()
        self._monitor = Monitor(Problems())
        self._monitoring: asyncio.Future[None] | None = None
        self.stopped = asyncio.Event()
        self.service = rpc.Service(
            MESSAGES,
            {
                "/grpc.health.v1.Health/Check": ("Empty", "Number", self._health),
                "/plugin.GRPCController/Shutdown": ("Empty", "Empty", self._shut_down),
                "/plugin.GRPCStdio/StreamStdio": ("Empty", "Empty", self._nothing),
                "/plugin.GRPCBroker/StartStream": ("Empty", "Empty", self._nothing),
                f"{BASE}/PluginInfo": ("Empty", "Info", self._info),
                f"{BASE}/ConfigSchema": ("Empty", "Schema", self._schema),
                f"{BASE}/SetConfig": ("Config", "Empty", self._configure),
                f"{DEVICE}/Fingerprint": ("Empty", "Fingerprint", self._fingerprint),
                f"{DEVICE}/Reserve": ("Wanted", "Reserved", self._reserve),
                f"{DEVICE}/Stats": ("Every", "Statistics", self._statistics),
            },
        )

    async def _health(self, _: Any) -> Tree:
        return {"value": SERVING}

    async def _shut_down(self, _: Any) -> Tree:
        self.stopped.set()
        return {}

    async def _nothing(self, _: Any) -> AsyncIterator[Tree]:
        """A stream that go-plugin opens, and logs an error for if it is not there."""
        await self.stopped.wait()
        return
        yield

    async def _info(self, _: Any) -> Tree:
        return {
            "kind": DEVICE_PLUGIN,
            "api_versions": ["v0.1.0"],
            "version": __version__,
            "name": "nvidia-gpu",
        }

    async def _schema(self, _: Any) -> Tree:
        keys = {
            name: {
                "defaulted": {
                    "given": {"attribute": {"name": name, "kind": kind}},
                    "otherwise": {"literal": {"value": default}},
                }
            }
            for name, (kind, default) in CONFIG.items()
        }
        return {"spec": {"object": {"keys": keys}}}

    async def _configure(self, request: Any) -> Tree:
        config = umsgpack.unpackb(request.packed) if request.packed else {}
        try:
            self._period = parse_duration(config.get("fingerprint_period", "1m"))
        except ValueError as error:
            raise DecafError(f"fingerprint_period: {error}") from None
        self._enabled = config.get("enabled", True)
        self._ignored = frozenset(config.get("ignored_gpu_ids") or ())
        return {}

    async def _started(self) -> Monitor:
        self._monitoring = self._monitoring or asyncio.ensure_future(self._monitor.run())
        await self._monitor.state.first()
        return self._monitor

    async def _fingerprint(self, _: Any) -> AsyncIterator[Tree]:
        """A change of devices or of health goes at once. One of attributes waits for the period."""
        if not self._enabled:
            yield {}
            await self.stopped.wait()
            return
        state, sent, due = (await self._started()).state, None, 0.0
        while True:
            groups = devices.fingerprint(state.value, self._ignored)
            differ = sent is None or [x["devices"] for x in groups] != [x["devices"] for x in sent]
            if differ or (groups != sent and time.monotonic() >= due):
                sent, due = groups, time.monotonic() + self._period
                yield {"groups": groups}
            await asyncio.sleep(0.1)

    async def _reserve(self, request: Any) -> Tree:
        if not self._enabled:
            raise DecafError("the plugin is not enabled")
        groups = devices.groups_of((await self._started()).state.value, self._ignored)
        known = {device.uuid for members in groups.values() for _, _, device in members}
        if unknown := [name for name in request.ids if name not in known]:
            raise DecafError(f"unknown device IDs: {', '.join(unknown)}")
        variables = {"NVIDIA_VISIBLE_DEVICES": ",".join(request.ids)} if request.ids else {}
        return {"container": {"environment": variables}}

    async def _statistics(self, request: Any) -> AsyncIterator[Tree]:
        while self._enabled:
            yield {"groups": devices.statistics((await self._started()).state.value, self._ignored)}
            await asyncio.sleep(max(0.1, request.interval.seconds + request.interval.nanos / 1e9))
        await self.stopped.wait()


async def serve() -> None:
    """Until Nomad says so, or is gone."""
    if COOKIE not in os.environ:
        raise DecafError("this is a plugin, for Nomad to start; apply the role decaf.gpu.nomad_gpu")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal's is for Nomad.
    plugin, parent = Plugin(), os.getppid()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, plugin.stopped.set)
    with tempfile.TemporaryDirectory(prefix="decaf-nomad-") as folder:
        server = await plugin.service.serve(f"{folder}/socket")
        print(f"1|2|unix|{folder}/socket|grpc", flush=True)
        while os.getppid() == parent and not plugin.stopped.is_set():
            await asyncio.sleep(0.1)
        server.close()
