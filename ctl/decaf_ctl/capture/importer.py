"""Make a profile from a capture, and say what had to be filled in."""

from __future__ import annotations

from typing import Any, NamedTuple

from decaf_ctl.capture import link_text, processes, sources, wiring
from decaf_ctl.capture.reader import FIX, Element
from decaf_model.base import document
from decaf_model.base.errors import DecafError, Warn, quote
from decaf_model.base.kinds import NOT_AVAILABLE, Reader
from decaf_model.base.schema import Block
from decaf_model.base.tree import Tree, flatten, get, put
from decaf_model.node import derived
from decaf_model.spec import formats, mig, profile
from decaf_model.spec.fields import DEVICE_ENTRY, MAX_GPUS, MEMORY_CLOCK
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve

OWN_KEYS = ("uuid", "serial", "minor_number", "pci.bus_id")
# No capture has these. A built-in profile of the same card lends them.
BORROWED = ("num_gpu_cores", "memory.memory_bus_width", "ecc.default_mode")
# Left out, these would read as healthy, whatever the capture says.
HEALTH_PREFIXES = (
    "ecc.",
    "remapped_rows.",
    "retired_pages.",
    "recovery_action",
    "clocks_throttle_reasons.",
    "fabric.state",
    "fabric.status",
    "fabric.health",
    "pcie.current_link_",
    "pcie.replay",
)
NO_PLACE = 255
IDLE_BYTES = 64 << 20  # A slice that uses more has a process.
T_LIMITS = {
    "shutdown_threshold_c": "max",
    "slowdown_threshold_c": "slow",
    "max_memory_c": "max_mem",
}


class Text(NamedTuple):
    text: str
    source: str


def to_profile(
    capture: Element,
    source: str,
    warn: Warn,
    *,
    identifiers: bool = False,
    topo: Text | None = None,
    nvlink: Text | None = None,
) -> Tree:
    """`topo` and `nvlink` are the node's output of `topo -m` and of `nvlink -s`."""
    gpus = capture.all("gpu")
    if not 0 < len(gpus) <= MAX_GPUS:
        raise DecafError(
            f"it has {len(gpus)} GPUs, and a profile has 1 to {MAX_GPUS}; {FIX}", source
        )
    builtins = [profile.load(name) for name in profile.builtin_names()]
    twins = {get(each, "device_defaults.pci.device_id"): each for each in builtins}
    devices = [_Gpu(gpu, source, twins, warn).read(identifiers=identifiers) for gpu in gpus]
    for key in OWN_KEYS:
        given = [device[key] for device in devices if device.get(key) not in (None, NOT_AVAILABLE)]
        # The GPUs of one board, as in a GB200, do have one serial number.
        if len(set(given)) < (min(2, len(given)) if key == "serial" else len(given)):
            warn(f"{key}: GPUs share one, as after redaction; each gets a generated one")
            devices = [{k: v for k, v in device.items() if k != key} for device in devices]
    shared = {
        path: value
        for path, value in devices[0].items()
        if path not in OWN_KEYS and all(device.get(path) == value for device in devices)
    }
    made = {
        "version": "1.0",
        "system": {**_system(capture, warn), "num_devices": len(gpus)},
        "device_defaults": _nested(shared),
        "devices": [
            _nested({"index": index, **{k: v for k, v in device.items() if k not in shared}})
            for index, device in enumerate(devices)
        ],
    }
    resolved = resolve(made, HostFacts("capture", 1), source)
    for device, own in zip(devices, resolved["devices"]):
        device["pci.bus_id"] = own["pci"]["bus_id"]
    _wire(made, devices, topo, nvlink, warn)
    if gpus[0].value("c2c_mode") == "Enabled":
        put(made, "nvlink.c2c_enabled", True)
    resolve(made, HostFacts("capture", 1), source)
    return made


def _wire(made: Tree, gpus: list[Tree], topo: Text | None, nvlink: Text | None, warn: Warn) -> None:
    matrix = link_text.Matrix(*topo, len(gpus)) if topo else None
    # Older versions of `nvlink -s` print nothing at all for GPUs with no links.
    if nvlink and not nvlink.text.strip() and not wiring.board_of(gpus):
        warn(f"{nvlink.source}: it is empty, as for GPUs with no NVLink")
        nvlink = None
    statuses = link_text.Statuses(*nvlink, [gpu["name"] for gpu in gpus]) if nvlink else None
    if links := wiring.nvlink(gpus, matrix, statuses, warn):
        made["nvlink"] = links
    if matrix:
        roots = wiring.root_complexes(matrix, [gpu["pci.bus_id"] for gpu in gpus])
        made["pcie_topology"] = {"root_complexes": roots}
        if level := wiring.common_level(matrix):
            put(made, "device_defaults.topology.default_level", level)


def _system(capture: Element, warn: Warn) -> Tree:
    system = {}
    for key, fallback in (("driver_version", "550.163.01"), ("cuda_version", "12.4")):
        text = capture.value(key, {"driver_version": "kmd_version"}.get(key, "cuda_umd_version"))
        try:
            system[key] = _checked(formats.PROFILE, f"system.{key}", text or "")
        except DecafError:
            warn(f"system.{key}: not in the capture; using {fallback}")
            system[key] = fallback
    return system


def _checked(block: Block, path: str, value: object) -> Any:
    field = block.find(path)
    assert field
    return field.read(document.wrap(value), path, Reader())


def _nested(values: Tree) -> Tree:
    tree: Tree = {}
    for path, value in values.items():
        put(tree, path, value)
    return tree


def _placed(
    profiles: list[mig.MigProfile], entries: list[Tree], ids: list[int | None]
) -> list[Tree]:
    """Start each instance where it gets the capture's id, if all of them can."""
    placed = []
    for entry, number in zip(entries, ids):
        own = mig.find(profiles, entry["profile"])
        starts = [start for start in own.starts if mig.instance_id(own, start) == number]
        if not starts:
            return entries
        placed.append({**entry, "start": starts[0]})
    try:
        mig.arrange(profiles, placed)
    except DecafError:
        return entries
    return placed


class _Gpu:
    """One GPU's values, by path."""

    def __init__(self, element: Element, source: str, twins: dict[Any, Tree], warn: Warn) -> None:
        self.element, self.source, self.twins, self.warn = element, source, twins, warn
        self.values: Tree = {}

    def read(self, *, identifiers: bool) -> Tree:
        table = {**sources.SOURCES, **(sources.IDENTIFIERS if identifiers else {})}
        for path, (where, convert) in table.items():
            if text := self.element.value(*where.split()):
                self._take(path, text, convert)
        if "pci.bus_id" not in self.values and self.element.id:
            self._take("pci.bus_id", self.element.id, str)
        self._identity()
        self._thresholds()
        self._clocks()
        self._retired_pages()
        self._implied()
        self._instances()
        if identifiers and self.element.all("processes/*"):
            self._take("processes", "the list", lambda _: processes.listed_on(self.element))
        self._absent()
        self._drop_what_follows()
        return self.values

    def _take(self, path: str, text: str, convert: sources.Convert) -> None:
        try:
            self.values[path] = _checked(DEVICE_ENTRY, path, convert(text))
        except (DecafError, ValueError):
            problem = f"{path}: cannot use {quote(text)}"
            if path.startswith(HEALTH_PREFIXES):
                fix = "correct that line, or delete it to get a healthy value"
                raise DecafError(f"{problem}; {fix}", self.source) from None
            self.warn(f"{problem}; left out")

    def _fill(self, path: str, value: object, how: str) -> None:
        if path not in self.values and value is not None:
            self.values[path] = value
            self.warn(f"{path}: not in the capture; using {value}, {how}")

    def _number(self, element: Element, path: str) -> int | None:
        text = element.value(path)
        try:
            return sources.whole(text) if text else None
        except ValueError:
            self.warn(f"{path}: cannot use {quote(text or '')}; left out")
            return None

    def _identity(self) -> None:
        self._fill("name", "NVIDIA GPU", "a placeholder")
        device_id = self.values.get("pci.device_id", 0)
        rows = [x for x in sources.ARCHITECTURES if self.values.get("architecture") in (None, x[1])]
        known = [row for row in rows if row[0] <= device_id >> 16]
        _, name, major, minor = known[-1] if known else rows[0]
        how = "going by the PCI device id" if device_id else "a guess"
        self._fill("architecture", name, how)
        self._fill("compute_capability.major", major, how)
        self._fill("compute_capability.minor", minor, how)
        twin = flatten(get(self.twins.get(device_id), "device_defaults", {}))
        for path in BORROWED:
            self._fill(path, twin.get(path), "from the built-in profile of this card")
        self._fill("memory.total_bytes", twin.get("memory.total_bytes", 16 << 30), "a guess")
        if "pci.bus_id" not in self.values:
            self.warn("pci.bus_id: not in the capture; it will be generated")

    def _thresholds(self) -> None:
        """From Ada on, they are printed as degrees below the highest operating temperature."""
        margin = self._number(self.element, "temperature/gpu_temp_tlimit")
        if margin is None or "thermal.temperature_gpu_c" not in self.values:
            return
        limit = self.values["thermal.temperature_gpu_c"] + margin
        self._take("thermal.max_operating_c", str(limit), str)
        for key, word in T_LIMITS.items():
            below = self._number(self.element, f"temperature/gpu_temp_{word}_tlimit_threshold")
            if below is not None:
                self._take(f"thermal.{key}", str(limit - below), str)

    def _clocks(self) -> None:
        clocks = []
        for block in self.element.all("supported_clocks/supported_mem_clock"):
            try:
                steps = [sources.whole(x.text) for x in block.all("supported_graphics_clock")]
                given = {"freq_mhz": self._number(block, "value"), "graphics_clocks": steps}
                clocks.append(MEMORY_CLOCK.read(document.wrap(given), "", Reader()))
            except (DecafError, ValueError):
                self.warn("supported_clocks: cannot use an entry; left out")
        graphics, memory = (self.values.get(f"clocks.{x}_max") for x in ("graphics", "memory"))
        twin = get(self.twins.get(self.values.get("pci.device_id")), "device_defaults", {})
        if not clocks and memory and get(twin, "clocks.memory_max") == memory:
            self.warn("supported_clocks: not in the capture; took the built-in profile's")
            clocks = get(twin, "supported_clocks.memory_clocks")
        if not clocks and graphics and memory:
            self.warn("supported_clocks: not in the capture; listing the highest clocks only")
            clocks = [{"freq_mhz": memory, "graphics_clocks": [graphics]}]
        if clocks:
            unique = {clock["freq_mhz"]: clock for clock in clocks}
            self.values["supported_clocks.memory_clocks"] = list(unique.values())[:32]

    def _retired_pages(self) -> None:
        for cause, tag in (("single", "multiple_single"), ("double", "double")):
            path = f"retired_pages.{cause}_bit_retirement.addresses"
            listed = f"retired_pages/{tag}_bit_retirement/retired_pagelist/"
            pages = [
                x for y in ("", "*/") for x in self.element.all(f"{listed}{y}retired_page_address")
            ]
            if pages:
                self._take(path, " ".join(page.text for page in pages), str.split)

    def _implied(self) -> None:
        values = self.values
        if "fan.speed_percent" in values:
            self._fill("fan.count", 1, "as it has a fan speed")
        if self.element.all("power_smoothing") and not self.element.lacks("power_smoothing"):
            values.update({"power.smoothing": "disabled", "power_smoothing.preset_profiles": 5})
        for key in ("slot_number", "tray_index"):
            if "platform.host_id" in values and self.element.lacks(f"platformInfo/{key}"):
                values[f"platform.{key}"] = NO_PLACE
        if "gsp_firmware.version" in values:
            values["gsp_firmware.mode"] = "enabled"
        if "mig.mode_current" in values:
            # The A30, with 24 GiB, and the RTX PRO cards have four slices.
            is_rtx = values["compute_capability.major"] == 12
            is_small = values["memory.total_bytes"] <= 32 << 30
            values["mig.max_gpu_instances"] = 4 if is_rtx or is_small else 7
        # Sizes are printed rounded up, so their parts can come to 1 MiB more than the total.
        parts = [values.get(f"memory.{part}_bytes", 0) for part in ("reserved", "used", "free")]
        if sum(parts) == values["memory.total_bytes"] + (1 << 20) and parts[0] and parts[2]:
            values["memory.reserved_bytes"] -= 1 << 18
            values["memory.free_bytes"] -= 3 << 18

    def _absent(self) -> None:
        """Keep what the GPU lacks, but not what only a mode hides, as that may be switched."""
        values, hidden = self.values, []
        if values.get("ecc.mode_current") != "enabled":
            hidden.append("ecc")
        if values.get("mig.mode_current") == "enabled":
            hidden.append("utilization")
        blocks = {path.partition(".")[0] for path in values} | {"platform", "pcie", "serial", "pdi"}
        for path, (where, _) in {**sources.SOURCES, **sources.IDENTIFIERS}.items():
            top = path.partition(".")[0]
            wanted = top in blocks and top not in hidden and sources.KEPT_ABSENT.fullmatch(path)
            if wanted and self.element.lacks(*where.split()):
                values[path] = NOT_AVAILABLE

    def _drop_what_follows(self) -> None:
        """Leave out what the model works out as well, so that it follows later changes."""
        values = self.values
        usual = {
            "multi_gpu_board": False,
            "recovery_action": "none",
            "fabric.status": "success",
            "pci.base_class": 3,
            "pci.sub_class": 2,
            "remapped_rows.correctable_inactive": 0,
            "remapped_rows.uncorrectable_inactive": 0,
            "clocks.customer_boost_max": values.get("clocks.graphics_max"),
        }
        if bus_id := values.get("pci.bus_id"):
            usual["board_id"] = int(bus_id[:10].replace(":", ""), 16)
        if "fabric.health_summary" in values:
            health = get(_nested(values), "fabric.health", {})
            follows = derived.leaves({"fabric": {"health": health}}, "")
            usual["fabric.health_summary"] = follows["fabric.health_summary"]
        for path, value in usual.items():
            if values.get(path) == value:
                values.pop(path, None)

    def _instances(self) -> None:
        shares: dict[int | None, list[Element]] = {}
        for device in self.element.all("mig_devices/mig_device")[: mig.COMPUTE_SLICES]:
            shares.setdefault(self._number(device, "gpu_instance_id"), []).append(device)
        if not shares:
            return
        profiles = mig.profiles_of(_nested(self.values))
        try:
            if not profiles:
                raise DecafError("no MIG profiles are known for this card")
            entries = [self._instance(profiles, devices) for devices in shares.values()]
            entries = _placed(profiles, entries, list(shares))
            mig.arrange(profiles, entries)
        except DecafError as error:
            problem = f"cannot keep its MIG instances: {error.cause.partition(';')[0]}"
            raise DecafError(f"{problem}; capture the node without them", self.source) from None
        self.warn("mig.gpu_instances: a capture names no profiles; chose them by memory and SMs")
        self.values["mig.gpu_instances"] = entries
        chosen = [mig.find(profiles, entry["profile"]) for entry in entries]
        self._instance_memory([(x, devices[0]) for x, devices in zip(chosen, shares.values())])

    def _instance_memory(self, instances: list[tuple[mig.MigProfile, Element]]) -> None:
        largest, device = max(instances, key=lambda each: each[0].size)
        if bar1 := self._number(device, "bar1_memory_usage/total"):
            self._take("mig.bar1_bytes", str((bar1 << 20) * mig.MEMORY_SLICES // largest.size), str)
        # Idle instances use memory in step with their slices, and it is printed rounded up.
        used = [(self._number(x, "fb_memory_usage/used") or 0, own.slices) for own, x in instances]
        idle = [(mib, slices) for mib, slices in used if mib << 20 <= IDLE_BYTES * slices]
        least = max((((mib - 1) << 20) // slices for mib, slices in idle), default=0)
        most = min(((mib << 20) // slices for mib, slices in idle), default=0)
        if 0 <= least < most:
            self.values["mig.idle_bytes_per_slice"] = (least + most) // 2

    def _instance(self, profiles: list[mig.MigProfile], devices: list[Element]) -> Tree:
        shared = "device_attributes/shared/"
        counts = [self._number(x, f"{shared}multiprocessor_count") or 0 for x in devices]
        memory = self._number(devices[0], "fb_memory_usage/total") or 0
        engines = self._number(devices[0], f"{shared}copy_engine_count") or 0
        ofas = self._number(devices[0], f"{shared}ofa_count") or 0
        size = min(profiles, key=lambda x: abs(x.memory_mib - memory)).size
        best = min(
            (x for x in profiles if x.size == size),
            key=lambda x: (
                abs(x.copy_engines - engines),
                abs(x.multiprocessors - sum(counts)),
                abs(x.ofas - ofas),
            ),
        )
        each = best.multiprocessors / best.slices
        sizes = [min(mig.COMPUTE_STARTS, key=lambda n: abs(n * each - count)) for count in counts]
        compute = {} if sizes == [best.slices] else {"compute_instances": [f"{n}c" for n in sizes]}
        return {"profile": best.name, **compute}
