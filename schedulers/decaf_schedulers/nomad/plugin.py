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
from decaf_schedulers.nvml.monitor import Monitor, NodeState
from decaf_schedulers.rpc import RpcMethod

COOKIE = "NOMAD_PLUGIN_MAGIC_COOKIE"
DEVICE_PLUGIN = 3
SERVING = 1
TICK_SECONDS = 0.1
# The keys of the plugin's block, each with its HCL type and default.
CONFIG = {
    "enabled": ("bool", "true"),
    "ignored_gpu_ids": ("list(string)", "[]"),
    "fingerprint_period": ("string", '"1m"'),
}
MESSAGES = rpc.Messages(os.path.dirname(__file__))
BASE = "/hashicorp.nomad.plugins.base.proto.BasePlugin"
DEVICE = "/hashicorp.nomad.plugins.device.DevicePlugin"


class NomadPlugin:
    """NVML is opened only when devices are asked for, as Nomad first starts it for its name."""

    def __init__(self) -> None:
        self._enabled = True
        self._period = 60.0
        self._ignored: frozenset[str] = frozenset()
        self._monitor = Monitor(Problems())
        self._monitoring: asyncio.Future[None] | None = None
        self.stopped = asyncio.Event()
        self.service = rpc.RpcService(
            MESSAGES,
            {
                "/grpc.health.v1.Health/Check": RpcMethod("Empty", "Number", self._health),
                "/plugin.GRPCController/Shutdown": RpcMethod("Empty", "Empty", self._shut_down),
                "/plugin.GRPCStdio/StreamStdio": RpcMethod("Empty", "Empty", self._idle),
                "/plugin.GRPCBroker/StartStream": RpcMethod("Empty", "Empty", self._idle),
                f"{BASE}/PluginInfo": RpcMethod("Empty", "Info", self._info),
                f"{BASE}/ConfigSchema": RpcMethod("Empty", "Schema", self._schema),
                f"{BASE}/SetConfig": RpcMethod("Config", "Empty", self._configure),
                f"{DEVICE}/Fingerprint": RpcMethod("Empty", "Fingerprint", self._fingerprint),
                f"{DEVICE}/Reserve": RpcMethod("Wanted", "Reserved", self._reserve),
                f"{DEVICE}/Stats": RpcMethod("Every", "Statistics", self._statistics),
            },
        )

    async def _health(self, _: Any) -> Tree:
        return {"value": SERVING}

    async def _shut_down(self, _: Any) -> Tree:
        self.stopped.set()
        return {}

    async def _idle(self, _: Any) -> AsyncIterator[Tree]:
        """Hold a stream open and send nothing. go-plugin logs an error if it is not served."""
        await self.stopped.wait()
        return
        yield  # This makes it a generator.

    async def _info(self, _: Any) -> Tree:
        return {
            "kind": DEVICE_PLUGIN,
            "api_versions": ["v0.1.0"],
            "version": __version__,
            "name": "nvidia-gpu",
        }

    async def _schema(self, _: Any) -> Tree:
        keys = {}
        for name, (hcl_type, default) in CONFIG.items():
            attribute = {"attribute": {"name": name, "kind": hcl_type}}
            literal = {"literal": {"value": default}}
            keys[name] = {"defaulted": {"given": attribute, "otherwise": literal}}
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

    async def _node_state(self) -> NodeState:
        """Start the monitor if need be, and return its latest state."""
        if self._monitoring is None:
            self._monitoring = asyncio.ensure_future(self._monitor.run())
        return await self._monitor.state.get()

    async def _fingerprint(self, _: Any) -> AsyncIterator[Tree]:
        """Send a change of devices or of health at once, and one of attributes once a period."""
        if not self._enabled:
            yield {}
            await self.stopped.wait()
            return
        sent_groups = None
        sent_devices = None
        attributes_due_at = 0.0
        while True:
            groups = devices.fingerprint(await self._node_state(), self._ignored)
            group_devices = [group["devices"] for group in groups]
            attributes_are_due = groups != sent_groups and time.monotonic() >= attributes_due_at
            if group_devices != sent_devices or attributes_are_due:
                sent_groups = groups
                sent_devices = group_devices
                attributes_due_at = time.monotonic() + self._period
                yield {"groups": groups}
            await asyncio.sleep(TICK_SECONDS)

    async def _reserve(self, request: Any) -> Tree:
        """Return the environment that gives a task the devices that it was assigned."""
        if not self._enabled:
            raise DecafError("the plugin is not enabled")
        known: set[str] = set()
        for group in devices.by_product(await self._node_state(), self._ignored).values():
            known.update(device.info.uuid for device in group)
        unknown = [uuid for uuid in request.ids if uuid not in known]
        if unknown:
            raise DecafError(f"unknown device IDs: {', '.join(unknown)}")
        variables = {"NVIDIA_VISIBLE_DEVICES": ",".join(request.ids)} if request.ids else {}
        return {"container": {"environment": variables}}

    async def _statistics(self, request: Any) -> AsyncIterator[Tree]:
        interval = request.interval.seconds + request.interval.nanos / 1e9
        while self._enabled:
            yield {"groups": devices.statistics(await self._node_state(), self._ignored)}
            await asyncio.sleep(max(TICK_SECONDS, interval))
        await self.stopped.wait()


async def serve() -> None:
    """Serve until Nomad says to stop, or is gone."""
    if COOKIE not in os.environ:
        raise DecafError("this is a plugin, for Nomad to start; apply the role decaf.gpu.nomad_gpu")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal's Ctrl-C is meant for Nomad.
    plugin = NomadPlugin()
    parent = os.getppid()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, plugin.stopped.set)
    with tempfile.TemporaryDirectory(prefix="decaf-nomad-") as folder:
        server = await plugin.service.serve(f"{folder}/socket")
        # The handshake: the versions of go-plugin's protocol and of Nomad's, and the address.
        print(f"1|2|unix|{folder}/socket|grpc", flush=True)
        while os.getppid() == parent and not plugin.stopped.is_set():
            await asyncio.sleep(TICK_SECONDS)
        server.close()
