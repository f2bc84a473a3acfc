"""Turn one GPU of a capture into a device's fields, and fill in what a capture never shows."""

from __future__ import annotations

from decaf_ctl.capture import mig_instances, processes, sources
from decaf_ctl.capture.gpu_values import GpuValues, nested
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import NOT_AVAILABLE, Reader
from decaf_model.base.tree import Tree, flatten, get
from decaf_model.node import derived
from decaf_model.spec.fields import MEMORY_CLOCK

# No capture has these. A built-in profile of the same card lends them.
BORROWED = ("num_gpu_cores", "memory.memory_bus_width", "ecc.default_mode")
NO_PLACE = 255  # The slot or the tray of a board that has none.
# The thresholds that newer GPUs print relative to their limit, and the elements that have them.
RELATIVE_THRESHOLDS = {
    "thermal.shutdown_threshold_c": "temperature/gpu_temp_max_tlimit_threshold",
    "thermal.slowdown_threshold_c": "temperature/gpu_temp_slow_tlimit_threshold",
    "thermal.max_memory_c": "temperature/gpu_temp_max_mem_tlimit_threshold",
}
# The profile's name for each cause of retirement, and the capture's.
RETIREMENT_CAUSES = {
    "single_bit_retirement": "multiple_single_bit_retirement",
    "double_bit_retirement": "double_bit_retirement",
}
MIB = 1 << 20


def read_gpu(gpu: GpuValues, builtins: dict[int, Tree], *, identifiers: bool) -> Tree:
    """Return a GPU's fields by dotted path. `builtins` has built-in profiles by PCI device id."""
    _add_from_table(gpu, sources.ORIGINS)
    if identifiers:
        _add_from_table(gpu, sources.IDENTIFIERS)
    if "pci.bus_id" not in gpu.values and gpu.element.id:
        gpu.add("pci.bus_id", gpu.element.id)
    builtin_profile = builtins.get(gpu.values.get("pci.device_id", 0), {})
    builtin = flatten(builtin_profile.get("device_defaults", {}))
    _fill_in_identity(gpu, builtin)
    _add_relative_thresholds(gpu)
    _add_supported_clocks(gpu, builtin)
    _add_retired_pages(gpu)
    _add_implied(gpu)
    _undo_memory_rounding(gpu.values)
    mig_instances.add_instances(gpu)
    if identifiers and gpu.element.all("processes/*"):
        gpu.add("processes", "the list", lambda _: processes.listed_on(gpu.element))
    _mark_not_available(gpu)
    _drop_derived(gpu.values)
    return gpu.values


def _add_from_table(gpu: GpuValues, origins: dict[str, sources.Origin]) -> None:
    for path, origin in origins.items():
        text = gpu.element.value(*origin.paths)
        if text:
            gpu.add(path, text, origin.convert)


def _id_range(device_id: int, architecture: str | None) -> sources.IdRange:
    """Return the range that a PCI id is in, among those of the architecture if that is known."""
    ranges = list(sources.ID_RANGES)
    if architecture:
        ranges = [id_range for id_range in ranges if id_range.architecture == architecture]
    for id_range in reversed(ranges):
        if id_range.first_id <= device_id >> 16:  # The low half is the vendor.
            return id_range
    return ranges[0]


def _fill_in_identity(gpu: GpuValues, builtin: Tree) -> None:
    """Fill in what the card is. `builtin` has the fields of its built-in profile, if it has one."""
    gpu.fill_in("name", "NVIDIA GPU", "a placeholder")
    device_id = gpu.values.get("pci.device_id", 0)
    id_range = _id_range(device_id, gpu.values.get("architecture"))
    reason = "going by the PCI device id" if device_id else "a guess"
    gpu.fill_in("architecture", id_range.architecture, reason)
    gpu.fill_in("compute_capability.major", id_range.compute_major, reason)
    gpu.fill_in("compute_capability.minor", id_range.compute_minor, reason)
    for path in BORROWED:
        gpu.fill_in(path, builtin.get(path), "from the built-in profile of this card")
    gpu.fill_in("memory.total_bytes", builtin.get("memory.total_bytes", 16 << 30), "a guess")
    if "pci.bus_id" not in gpu.values:
        gpu.warn("pci.bus_id: not in the capture; it will be generated")


def _add_relative_thresholds(gpu: GpuValues) -> None:
    """Add the thresholds that are printed, from Ada on, as degrees below the operating limit."""
    margin = gpu.integer(gpu.element, "temperature/gpu_temp_tlimit")
    if margin is None or "thermal.temperature_gpu_c" not in gpu.values:
        return
    limit = gpu.values["thermal.temperature_gpu_c"] + margin
    gpu.add("thermal.max_operating_c", str(limit))
    for path, element_path in RELATIVE_THRESHOLDS.items():
        below_limit = gpu.integer(gpu.element, element_path)
        if below_limit is not None:
            gpu.add(path, str(limit - below_limit))


def _captured_clocks(gpu: GpuValues) -> list[Tree]:
    """Return the memory clocks that the capture lists, each with its graphics clocks."""
    clocks = []
    for block in gpu.element.all("supported_clocks/supported_mem_clock"):
        try:
            graphics = [
                sources.integer(step.text) for step in block.all("supported_graphics_clock")
            ]
            clock = {"freq_mhz": gpu.integer(block, "value"), "graphics_clocks": graphics}
            clocks.append(MEMORY_CLOCK.read(document.wrap(clock), "", Reader()))
        except (DecafError, ValueError):
            gpu.warn("supported_clocks: cannot use an entry; left out")
    return clocks


def _add_supported_clocks(gpu: GpuValues, builtin: Tree) -> None:
    """Add the capture's clocks, or else the built-in profile's, or else the highest alone."""
    path = "supported_clocks.memory_clocks"
    max_graphics = gpu.values.get("clocks.graphics_max")
    max_memory = gpu.values.get("clocks.memory_max")
    clocks = _captured_clocks(gpu)
    if not clocks and max_memory and builtin.get("clocks.memory_max") == max_memory:
        gpu.warn("supported_clocks: not in the capture; took the built-in profile's")
        clocks = builtin.get(path, [])
    if not clocks and max_graphics and max_memory:
        gpu.warn("supported_clocks: not in the capture; listing the highest clocks only")
        clocks = [{"freq_mhz": max_memory, "graphics_clocks": [max_graphics]}]
    if clocks:
        by_frequency = {clock["freq_mhz"]: clock for clock in clocks}
        gpu.values[path] = list(by_frequency.values())[:32]


def _add_retired_pages(gpu: GpuValues) -> None:
    for cause, tag in RETIREMENT_CAUSES.items():
        page_list = f"retired_pages/{tag}/retired_pagelist"
        pages = gpu.element.all(f"{page_list}/retired_page_address")
        pages += gpu.element.all(f"{page_list}/*/retired_page_address")
        if pages:
            addresses = " ".join(page.text for page in pages)
            gpu.add(f"retired_pages.{cause}.addresses", addresses, str.split)


def _add_implied(gpu: GpuValues) -> None:
    """Add the fields that a capture does not print, but that follow from those that it does."""
    values = gpu.values
    if "fan.speed_percent" in values:
        gpu.fill_in("fan.count", 1, "as it has a fan speed")
    if gpu.element.all("power_smoothing") and not gpu.element.lacks("power_smoothing"):
        values["power.smoothing"] = "disabled"
        values["power_smoothing.preset_profiles"] = 5
    for key in ("slot_number", "tray_index"):
        if "platform.host_id" in values and gpu.element.lacks(f"platformInfo/{key}"):
            values[f"platform.{key}"] = NO_PLACE
    if "gsp_firmware.version" in values:
        values["gsp_firmware.mode"] = "enabled"
    if "mig.mode_current" in values:
        # The A30, with 24 GiB, and the RTX PRO cards have four slices.
        is_rtx = values["compute_capability.major"] == 12
        is_small = values["memory.total_bytes"] <= 32 << 30
        values["mig.max_gpu_instances"] = 4 if is_rtx or is_small else 7


def _undo_memory_rounding(values: Tree) -> None:
    """Make memory's parts add up. They are printed rounded up, so can be 1 MiB over the total."""
    reserved = values.get("memory.reserved_bytes", 0)
    used = values.get("memory.used_bytes", 0)
    free = values.get("memory.free_bytes", 0)
    if reserved and free and reserved + used + free == values["memory.total_bytes"] + MIB:
        values["memory.reserved_bytes"] -= MIB // 4
        values["memory.free_bytes"] -= 3 * MIB // 4


def _mark_not_available(gpu: GpuValues) -> None:
    """Keep the N/A of what the GPU lacks, but not of what a mode hides, as that may be switched."""
    values = gpu.values
    top_keys = {path.partition(".")[0] for path in values} | {"platform", "pcie", "serial", "pdi"}
    if values.get("ecc.mode_current") != "enabled":
        top_keys.discard("ecc")
    if values.get("mig.mode_current") == "enabled":
        top_keys.discard("utilization")
    for path, origin in (sources.ORIGINS | sources.IDENTIFIERS).items():
        is_kept = path.partition(".")[0] in top_keys and sources.KEPT_ABSENT.fullmatch(path)
        if is_kept and gpu.element.lacks(*origin.paths):
            values[path] = NOT_AVAILABLE


def _drop_derived(values: Tree) -> None:
    """Leave out what the model works out as well, so that it follows later changes."""
    derived_values = {
        "multi_gpu_board": False,
        "recovery_action": "none",
        "fabric.status": "success",
        "pci.base_class": 3,
        "pci.sub_class": 2,
        "remapped_rows.correctable_inactive": 0,
        "remapped_rows.uncorrectable_inactive": 0,
        "clocks.customer_boost_max": values.get("clocks.graphics_max"),
    }
    if "pci.bus_id" in values:
        without_function = values["pci.bus_id"].partition(".")[0]
        derived_values["board_id"] = int(without_function.replace(":", ""), 16)
    if "fabric.health_summary" in values:
        health = get(nested(values), "fabric.health", {})
        fabric = derived.leaves({"fabric": {"health": health}}, "")
        derived_values["fabric.health_summary"] = fabric["fabric.health_summary"]
    for path, value in derived_values.items():
        if values.get(path) == value:
            values.pop(path, None)
