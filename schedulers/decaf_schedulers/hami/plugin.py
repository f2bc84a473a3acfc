"""Keep the node's annotations and kubelet's resources true to its cards."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from decaf_model.base import files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.base.tree import Tree, get
from decaf_schedulers.hami import cards, vendors
from decaf_schedulers.hami.cards import Card, Units
from decaf_schedulers.hami.kubelet import MAX_UNITS, Resource
from decaf_schedulers.hami.vendors import DeviceConfig, Vendor
from decaf_schedulers.kubernetes import KubernetesApi
from decaf_schedulers.nvml.monitor import GpuState, Monitor
from decaf_schedulers.service import Backoff, StatusFile, until_stopped

CONFIG_MAP = "namespaces/kube-system/configmaps/hami-scheduler-device"
CONFIG_KEY = "device-config.yaml"
SOFT_MODE_ANNOTATION = "hami-vnpu-core"
LOCK_ANNOTATION = "hami.io/mutex.lock"
TICK_SECONDS = 0.1
TICKS_BETWEEN_READS = 50
Value = TypeVar("Value")


class HamiOptions(NamedTuple):
    node_name: str
    kubeconfig: str
    kubelet_dir: str
    device_config_file: str | None
    cards_file: str | None
    gpus: bool


def _memory_overflow(vendor: Vendor, vendor_cards: list[Card]) -> str | None:
    """Return a warning if the cards have more units of memory than kubelet takes."""
    memory = sum(card.devmem for card in vendor_cards)
    if memory // vendor.memory_factor <= MAX_UNITS:
        return None
    return (
        f"kubelet takes {MAX_UNITS:,} units at most, so no more of these {memory:,} MiB is"
        f" offered; set memoryFactor to {math.ceil(memory / MAX_UNITS)} in HAMi's config"
    )


def _card_inputs(gpu: GpuState) -> object:
    """Return those of a GPU's readings that its card depends on, for comparing."""
    if gpu.reading is None:
        return gpu.unhealthy_reason
    device = gpu.reading.device
    return device.uuid, device.name, device.memory, gpu.unhealthy_reason


class HamiPlugin:
    """Two loops, so that an API server that is slow never holds up what kubelet is told."""

    def __init__(self, options: HamiOptions) -> None:
        self._options = options
        self._problems = Problems()
        self._api = KubernetesApi(options.kubeconfig)
        self._api.check()
        self._node_path = f"nodes/{options.node_name}"
        self._monitor = Monitor(self._problems)
        self._status_file = StatusFile(self._problems)
        self._config = self._read_config_file()
        self._declared_cards = self._read_cards_file()
        self._node_annotations: dict[str, str] = {}  # As the API server last gave them.
        self._our_annotations: dict[str, str] = {}  # As this plugin wants them.
        self._last_good_cards: dict[str, list[Card]] = {}  # By the annotation that had them.
        self._resources: dict[str, Resource] = {}
        self._has_tried_api = False

    def _read_config_file(self) -> DeviceConfig | None:
        path = self._options.device_config_file
        return vendors.parse(files.read_bytes(path), path) if path else None

    def _read_cards_file(self) -> dict[str, list[Card]]:
        path = self._options.cards_file
        return cards.parse_declared(files.read_bytes(path), path) if path else {}

    def _read_or_keep(self, topic: str, read: Callable[[], Value], last_good: Value) -> Value:
        """Return what `read` returns. If it fails, report that and return the last good value."""
        try:
            value = read()
        except (DecafError, OSError) as error:
            self._problems.report(topic, f"keeping the last good values: {explain(error)}")
            return last_good
        self._problems.report(topic, None)
        return value

    async def run(self) -> None:
        """Run until the process is told to stop. Then withdraw the resources and annotations."""
        work = [self._follow_api(), self._follow_cards()]
        if self._options.gpus:
            work.append(self._monitor.run())
        try:
            await until_stopped(*work)
        finally:
            for resource in self._resources.values():
                resource.close()
            with contextlib.suppress(DecafError, OSError):
                await self._annotate(dict.fromkeys(self._our_annotations))

    async def _annotate(self, annotations: Mapping[str, str | None]) -> None:
        """Patch the node's annotations. None removes one."""
        patch = {"metadata": {"annotations": annotations}}
        self._note_annotations(await self._api.call("PATCH", self._node_path, patch))

    def _note_annotations(self, node: Tree | None) -> None:
        if node is None:
            raise DecafError(f"the cluster has no node {self._options.node_name}; correct its name")
        self._node_annotations = get(node, "metadata.annotations") or {}

    def _stale_annotations(self) -> dict[str, str]:
        """Return those of our annotations that the node lacks, or has with another text."""
        return {
            name: text
            for name, text in self._our_annotations.items()
            if self._node_annotations.get(name) != text
        }

    async def _follow_api(self) -> None:
        """Read the files and the cluster now and then, and write stale annotations in between."""
        backoff = Backoff(self._problems, "api")
        for tick in itertools.count():
            read_is_due = tick % TICKS_BETWEEN_READS == 0
            if read_is_due:
                self._reload_files()
            stale = self._stale_annotations()
            last_call_failed = "api" in self._problems.current
            if backoff.is_due and (read_is_due or stale or last_call_failed):
                with backoff.attempt():
                    if stale and not read_is_due:
                        await self._annotate(stale)
                    else:
                        await self._read_cluster()
                self._has_tried_api = True
            await asyncio.sleep(TICK_SECONDS)

    def _reload_files(self) -> None:
        if self._options.device_config_file:
            self._config = self._read_or_keep("config", self._read_config_file, self._config)
        self._declared_cards = self._read_or_keep(
            "cards", self._read_cards_file, self._declared_cards
        )

    async def _read_cluster(self) -> None:
        """Read the node's annotations, and HAMi's ConfigMap unless a file takes its place."""
        self._note_annotations(await self._api.call("GET", self._node_path))
        if self._options.device_config_file:
            return
        config_map = await self._api.call("GET", CONFIG_MAP)
        if config_map is not None:
            data = config_map.get("data") or {}
            text = data.get(CONFIG_KEY, "")
            source = f"hami-scheduler-device/{CONFIG_KEY}"
            self._config = self._read_or_keep(
                "config", lambda: vendors.parse(text.encode(), source), self._config
            )
        elif self._config is None:
            log.info("there is no ConfigMap hami-scheduler-device, so HAMi's usual names hold")
            self._config = vendors.default_config()

    def _gpus(self) -> tuple[GpuState, ...]:
        return self._monitor.state.value.gpus if self._options.gpus else ()

    def _our_cards(self, vendor: Vendor) -> list[Card] | None:
        """Return the vendor's declared cards, or else the node's GPUs, or else None."""
        if vendor.name in self._declared_cards:
            return self._declared_cards[vendor.name]
        if vendor.name == vendors.NVIDIA and self._options.gpus:
            return cards.of_gpus(vendor, self._monitor.state.value)
        return None

    def _annotated_cards(self, vendor: Vendor) -> list[Card]:
        """Return the cards of an annotation that someone else wrote, as it last was valid."""
        name = vendor.annotation
        text = self._node_annotations.get(name)
        if text is None:
            self._problems.report(name, None)
            self._last_good_cards.pop(name, None)
            return []
        last_good = self._last_good_cards.get(name, [])
        annotated = self._read_or_keep(name, lambda: cards.decode(vendor, text), last_good)
        self._last_good_cards[name] = annotated
        return annotated

    def _is_soft_mode(self, config: DeviceConfig) -> bool:
        """Return the mode of Ascend cards. The node's annotation overrides the config."""
        annotation = self._node_annotations.get(SOFT_MODE_ANNOTATION)
        if annotation is None:
            return config.soft_mode
        return annotation.strip().lower() == "true"

    def _plan(self, config: DeviceConfig) -> dict[str, Units]:
        """Work out our annotations again, and return what each resource should offer."""
        soft_mode = self._is_soft_mode(config)
        offered: dict[str, Units] = {}
        self._our_annotations = {}
        for vendor in config.vendors:
            vendor_cards = self._our_cards(vendor)
            if vendor_cards is None:
                vendor_cards = self._annotated_cards(vendor)
            else:
                self._our_annotations[vendor.annotation] = cards.encode(vendor, vendor_cards)
            if vendor_cards:
                offered.update(cards.resources(vendor, vendor_cards, soft_mode=soft_mode))
            self._problems.report(f"{vendor.name} memory", _memory_overflow(vendor, vendor_cards))
        unknown_vendors = self._declared_cards.keys() - {vendor.name for vendor in config.vendors}
        problem = None
        if unknown_vendors:
            problem = f"HAMi's config has no block for {', '.join(unknown_vendors)}"
        self._problems.report("vendors", problem)
        return offered

    async def _follow_cards(self) -> None:
        """Keep kubelet's resources up to date, and plan again only when an input has changed."""
        if self._options.gpus:
            await self._monitor.state.get()
        planned_inputs = None
        offered: dict[str, Units] = {}
        while True:
            gpu_inputs = [_card_inputs(gpu) for gpu in self._gpus()]
            inputs = (self._config, self._declared_cards, self._node_annotations, gpu_inputs)
            if self._config and inputs != planned_inputs:
                offered = self._plan(self._config)
                planned_inputs = inputs
            await self._offer(offered)
            if self._has_tried_api:
                self._status_file.write()
            await asyncio.sleep(TICK_SECONDS)

    async def _offer(self, offered: dict[str, Units]) -> None:
        """Offer those units to kubelet. A resource that has gone stays registered, with none."""
        for name in offered.keys() - self._resources.keys():
            folder = self._options.kubelet_dir
            self._resources[name] = Resource(name, folder, self._problems, self._allocate)
        for name, resource in self._resources.items():
            resource.units.set(offered.get(name, Units()))
        for resource in self._resources.values():
            await resource.keep_registered()

    async def _allocate(self, card_ids: list[str]) -> Tree:
        """Unlock the node, and return a CDI device for each of the cards that is one of its GPUs.

        HAMi's scheduler locks the node when it binds a pod, and the plugin must unlock it.
        """
        with contextlib.suppress(DecafError, OSError):
            await self._annotate({LOCK_ANNOTATION: None})
        cdi_devices = []
        for gpu in self._gpus():
            if gpu.reading and gpu.reading.device.uuid in card_ids:
                cdi_devices.append({"name": f"nvidia.com/gpu={gpu.reading.device.uuid}"})
        return {"cdi_devices": cdi_devices}
