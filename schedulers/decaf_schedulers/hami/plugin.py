"""Keep the node's annotations and kubelet's resources true to its cards."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.base.tree import Tree, get
from decaf_schedulers.hami import cards, vendors
from decaf_schedulers.hami.cards import Units
from decaf_schedulers.hami.kubelet import MOST_UNITS, Resource
from decaf_schedulers.kubernetes import Api
from decaf_schedulers.nvml.monitor import Monitor
from decaf_schedulers.service import Backoff, Status, until_stopped

CONFIG_MAP, CONFIG_KEY = (
    "namespaces/kube-system/configmaps/hami-scheduler-device",
    "device-config.yaml",
)
SOFT_MODE, LOCK = "hami-vnpu-core", "hami.io/mutex.lock"
TICK, READ_EVERY = 0.1, 50  # Seconds, and ticks.
Value = TypeVar("Value")


class Options(NamedTuple):
    node_name: str
    kubeconfig: str
    kubelet_dir: str
    device_config_file: str | None
    cards_file: str | None
    gpus: bool


def _overflow(vendor: vendors.Vendor, found: list[Tree]) -> str | None:
    memory = sum(card["devmem"] for card in found)
    if memory // (vendor.config.get("memoryFactor") or 1) <= MOST_UNITS:
        return None
    return (
        f"kubelet takes {MOST_UNITS:,} units at most, so no more of these {memory:,} MiB is"
        f" offered; set memoryFactor to {math.ceil(memory / MOST_UNITS)} in HAMi's config"
    )


class Plugin:
    """Two loops, so that an API server that is slow never holds up what kubelet is told."""

    def __init__(self, options: Options) -> None:
        self._options, self._problems = options, Problems()
        self._api, self._node = Api(options.kubeconfig), f"nodes/{options.node_name}"
        self._monitor, self._status = Monitor(self._problems), Status(self._problems)
        self._api.check()
        self._config = self._read_config_file()
        self._declared = self._read_cards_file()
        self._annotations: Tree | None = None
        self._own: dict[str, str] = {}  # The annotations that this plugin writes.
        self._last_good: dict[str, list[Tree]] = {}
        self._resources: dict[str, Resource] = {}
        self._has_tried = False

    def _read_config_file(self) -> vendors.Config | None:
        path = self._options.device_config_file
        return vendors.parse(files.read_bytes(path), path) if path else None

    def _read_cards_file(self) -> dict[str, list[Tree]]:
        path = self._options.cards_file
        return cards.declared(files.read_bytes(path), path) if path else {}

    def _or_last_good(self, topic: str, read: Callable[[], Value], last: Value) -> Value:
        try:
            value = read()
        except (DecafError, OSError) as error:
            self._problems.report(topic, f"keeping the last good values: {explain(error)}")
            return last
        self._problems.report(topic, None)
        return value

    async def run(self) -> None:
        try:
            monitoring = [self._monitor.run()] if self._options.gpus else []
            await until_stopped(*monitoring, self._follow_api(), self._follow_cards())
        finally:
            for resource in self._resources.values():
                resource.close()
            with contextlib.suppress(DecafError, OSError):
                await self._annotate(dict.fromkeys(self._own))

    async def _annotate(self, annotations: Tree) -> None:
        self._take(
            await self._api.call("PATCH", self._node, {"metadata": {"annotations": annotations}})
        )

    def _take(self, node: Tree | None) -> None:
        if node is None:
            raise DecafError(f"the cluster has no node {self._options.node_name}; correct its name")
        self._annotations = get(node, "metadata.annotations") or {}

    async def _follow_api(self) -> None:
        backoff, tick = Backoff(self._problems, "api"), 0
        while True:
            if not tick:
                if self._options.device_config_file:
                    self._config = self._or_last_good(
                        "config", self._read_config_file, self._config
                    )
                self._declared = self._or_last_good("cards", self._read_cards_file, self._declared)
            stale = {k: x for k, x in self._own.items() if (self._annotations or {}).get(k) != x}
            if backoff.is_due and (stale or not tick or "api" in self._problems.current):
                with backoff.attempt():
                    await (self._annotate(stale) if stale and tick else self._read_cluster())
                self._has_tried = True
            tick = (tick + 1) % READ_EVERY
            await asyncio.sleep(TICK)

    async def _read_cluster(self) -> None:
        self._take(await self._api.call("GET", self._node))
        if self._options.device_config_file:
            return
        found = await self._api.call("GET", CONFIG_MAP)
        if found is None and self._config is None:
            log.info("there is no ConfigMap hami-scheduler-device, so HAMi's usual names hold")
            self._config = vendors.read(document.wrap(vendors.USUAL), "")
        elif found is not None:
            text, source = (
                (found.get("data") or {}).get(CONFIG_KEY, ""),
                f"hami-scheduler-device/{CONFIG_KEY}",
            )
            self._config = self._or_last_good(
                "config", lambda: vendors.parse(text.encode(), source), self._config
            )

    def _cards_of(self, vendor: vendors.Vendor, own: dict[str, str]) -> list[Tree] | None:
        """Declared ones, else the node's GPUs, else those of an annotation that someone wrote."""
        found = self._declared.get(vendor.name)
        if found is None and vendor.name == vendors.NVIDIA and self._options.gpus:
            found = cards.of_gpus(vendor, self._monitor.state.value)
        if found is not None:
            own[vendor.annotation] = cards.encode(vendor, found)
            return found
        text, topic = (self._annotations or {}).get(vendor.annotation), vendor.annotation
        if text is None:
            self._problems.report(topic, None)
            self._last_good.pop(topic, None)
            return None
        self._last_good[topic] = self._or_last_good(
            topic, lambda: cards.decode(vendor, text), self._last_good.get(topic, [])
        )
        return self._last_good[topic]

    def _wanted(self, config: vendors.Config) -> dict[str, Units]:
        said = (self._annotations or {}).get(SOFT_MODE)
        soft_mode = config.soft_mode if said is None else said.strip().lower() == "true"
        wanted: dict[str, Units] = {}
        own: dict[str, str] = {}
        for vendor in config.vendors:
            if found := self._cards_of(vendor, own):
                wanted.update(cards.resources(vendor, found, soft_mode=soft_mode))
            self._problems.report(f"{vendor.name} memory", _overflow(vendor, found or []))
        strays = ", ".join(self._declared.keys() - {vendor.name for vendor in config.vendors})
        self._problems.report("vendors", strays and f"HAMi's config has no block for {strays}")
        self._own = own
        return wanted

    async def _follow_cards(self) -> None:
        if self._options.gpus:
            await self._monitor.state.first()
        basis, wanted = None, {}
        while True:
            gpus = self._options.gpus and [
                (x.reading and x.reading.device[:3], x.trouble)
                for x in self._monitor.state.value.gpus
            ]
            if self._config and basis != (
                basis := (self._config, self._declared, self._annotations, gpus)
            ):
                wanted = self._wanted(self._config)
            for name in wanted.keys() - self._resources.keys():
                self._resources[name] = Resource(
                    name, self._options.kubelet_dir, self._problems, self._allocate
                )
            for name, resource in self._resources.items():
                resource.units.set(wanted.get(name, Units()))
            for resource in self._resources.values():
                await resource.keep_registered()
            if self._has_tried:
                self._status.write()
            await asyncio.sleep(TICK)

    async def _allocate(self, ids: list[str]) -> Tree:
        """HAMi's scheduler locks the node when it binds a pod, and the plugin must unlock it."""
        with contextlib.suppress(DecafError, OSError):
            await self._annotate({LOCK: None})
        gpus = self._monitor.state.value.gpus if self._options.gpus else ()
        real = [x.reading.device.uuid for x in gpus if x.reading and x.reading.device.uuid in ids]
        return {"cdi_devices": [{"name": f"nvidia.com/gpu={uuid}"} for uuid in real]}
