"""The field table: everything that a GPU can have.

It drives validation, the state file's layout, `set` paths, what a GPU reset clears, the JSON Schema
and the reference page.

A new field is one row here, with `since` set to the next layout revision, plus its getter in C.
"""

from __future__ import annotations

import functools
from typing import Any

from decaf_model.base.kinds import (
    BOOL,
    BUS_ID,
    COUNTER,
    I64,
    MODE,
    PERCENT,
    UINT,
    UUID,
    Float,
    Hex64,
    Int,
    Kind,
    Text,
)
from decaf_model.base.schema import Anything, Block, Field, List, each
from decaf_model.spec import enums

MAX_GPUS = 72
MAX_LINKS = 36
MAX_PROCESSES = 256

INDEX = Int(0, MAX_GPUS - 1)
LINK = Int(0, MAX_LINKS - 1)
CELSIUS = Int(0, 200)
MHZ = Int(0, 100_000)
BYTE = Int(0, 255)
SEED = Int(-I64, I64)
RATE = Float(0, 1_000_000_000)
XID = Int(0, 2**31 - 1)
INSTANCE_ID = Int(0, 14)
SECONDS = Int(0, 10_000_000)


def rows(
    prefix: str, names: str | tuple[str, ...], kind: Kind, doc: str, **how: Any
) -> list[Field]:
    """Fields that NVML reports, and that may therefore be "N/A"."""
    return each(prefix, names, kind, doc, reading=True, **how)


def settings(
    prefix: str, names: str, kind: Kind, doc: str, since: int = 1, **how: Any
) -> list[Field]:
    """Fields that NVML's setters can change too."""
    return rows(prefix, names, kind, doc, since=since, settable=since, **how)


def implied(prefix: str, names: str, kind: Kind, doc: str, since: int, **how: Any) -> list[Field]:
    """Fields that the library works out from others unless they are given, or are "N/A"."""
    return rows(prefix, names, kind, doc, since=since, implied=True, **how)


def with_pending(prefix: str, current: str, pending: str, kind: Kind) -> list[Field]:
    """A mode, and the one that it takes at the next reset."""
    own = settings(prefix, current, kind, "", pending=f"{prefix}.{pending}")
    return [*own, *settings(prefix, pending, kind, "")]


PROCESS = Block(
    Field("pid", UINT, required=True),
    Field("type", enums.PROCESS_TYPE, "Compute, graphics or both", default="C"),
    Field("name", Text(255)),
    Field("used_memory_mib", UINT, default=0),
    *each("", "sm_util mem_util enc_util dec_util", PERCENT, "Percent", default=0),
    *each(
        "", "gpu_instance_id compute_instance_id", INSTANCE_ID, "Under MIG; else the first device"
    ),
)
MEMORY_CLOCK = Block(
    Field("freq_mhz", MHZ, required=True),
    Field("graphics_clocks", List(MHZ, 1024), "MHz"),
    Field(
        "graphics_range",
        Block(
            *each("", "min max", MHZ, "MHz", required=True),
            Field("step", Float(1, 100_000), "MHz; results round down", required=True),
        ),
        "Short for an evenly spaced `graphics_clocks`",
        stored=False,
    ),
)
GPU_INSTANCE = Block(
    Field("profile", Text(31), "Such as 1g.10gb"),
    Field("profile_id", UINT, "In place of `profile`"),
    Field("count", UINT, "1 if absent"),
    Field("start", Int(0, 7), "Its first memory slice, which decides its id. Any if absent"),
    Field("compute_instances", Anything(), "Such as [2c, 1c]. If absent, one that fills it"),
)
GPU_INSTANCES = List(GPU_INSTANCE, 16)

# Keys of one entry of `devices` only.
ENTRY_FIELDS = (
    Field("index", INDEX, required=True, identity=True, stored=False),
    Field("uuid", Text(79, r"[^\s,]+", "a UUID with no space or comma"), identity=True),
    Field("minor_number", Int(0, 254), "The N of /dev/nvidiaN", identity=True),
    Field("grace_cpu_pair", UINT, identity=True, reported=False),
)

IDENTITY = (
    Field("name", Text(95), "Product name", identity=True),
    Field("brand", enums.BRAND, identity=True, default="nvidia"),
    Field("architecture", enums.ARCHITECTURE, "Decides which features exist", identity=True),
    *rows("compute_capability", "major minor", BYTE, "", identity=True, default=0),
    Field("pci.bus_id", BUS_ID, "Generated if absent", identity=True),
    *rows("pci", "device_id subsystem_id", UINT, "Device, then vendor: 0x233010DE", default=0),
    *rows("pci", "base_class", BYTE, "3, a display controller, if absent", since=3),
    *rows("pci", "sub_class", BYTE, "0 is VGA. 2, a 3D controller, if absent", since=3),
    *implied("", "pdi", Hex64(), "The chip's id. Generated if absent", 3),
    *implied("", "board_id", UINT, "From the PCI address if absent", 3),
    *implied("", "multi_gpu_board", BOOL, "False if absent", 3),
    *rows("", "serial", Text(29), "Generated if absent"),
    *rows("", "board_part_number gpu_part_number", Text(79), ""),
    *rows("", "vbios_version", Text(31), ""),
    *rows("", "num_gpu_cores", UINT, ""),
    *rows("inforom", "image_version oem_object ecc_object pwr_object", Text(15), ""),
    *rows("inforom", "checksum", UINT, "Of its configuration", default=0),
    *rows("inforom", "corrupted", BOOL, "", default=False),
    *rows("inforom", "bbx_flush_duration_us", UINT, "Of the last flush"),
    *rows("inforom", "bbx_flush_at_us", COUNTER, "Unix time. Else the driver's start", since=3),
    *rows("inforom", "bbx_run_seconds", UINT, "Climbs from here", default=0),
    *rows("gsp_firmware", "mode", MODE, ""),
    *rows("gsp_firmware", "version", Text(63), "The driver's version if absent"),
    *rows("platform", "chassis_serial_number", Text(15), ""),
    *rows("platform", "slot_number tray_index host_id", BYTE, "255 where the board has none"),
    *rows("platform", "fabric_guid", Hex64(), "0 if absent", since=3),
    *rows("platform", "hostname", Text(63), "The name that the GPU was given", since=3),
    *rows("platform", "peer_type", enums.PEER_TYPE, ""),
    *rows("platform", "module_id", BYTE, "The index plus 1 if absent"),
    *rows(
        "topology", "default_level", enums.TOPOLOGY_LEVEL, "Between GPUs, in place of the tree's"
    ),
    *each("", "features grace_superchip", Anything(), "Descriptive", reported=False),
)

MODES = (
    *settings("", "persistence_mode", MODE, ""),
    *settings("", "compute_mode", enums.COMPUTE_MODE, ""),
    *rows("display", "mode active", MODE, ""),
    *with_pending("mig", "mode_current", "mode_pending", MODE),
    *rows("mig", "max_gpu_instances", BYTE, "", default=0),
    *rows("mig", "bar1_bytes", COUNTER, "What instances share. All of BAR1 if absent", since=3),
    *rows("mig", "idle_bytes_per_slice", UINT, "Used in an instance with no process", since=3),
    Field("mig.gpu_instances", GPU_INSTANCES, "While MIG is enabled", stored=False),
    *rows("", "addressing_mode", enums.ADDRESSING_MODE, ""),
    *rows("", "sparse_operation_mode", MODE, ""),
    *rows("", "egm", MODE, "Extended GPU memory", default="disabled"),
    *settings("", "draining", MODE, "", default="disabled"),
    *with_pending("dram_encryption", "mode_current", "mode_pending", MODE),
    *rows("conf_compute", "mode", MODE, "GPU 0's holds for the node"),
    *settings("conf_compute", "ready", MODE, "GPU 0's holds for the node"),
    *settings("conf_compute", "attacker_advantage", Int(50, 65), "60 if absent"),
    *settings("conf_compute", "unprotected_kib", COUNTER, "While `mode` is enabled; 0 if absent"),
    *settings("nvlink_settings", "bandwidth_mode", Int(0, 4), "0, which is full, if absent"),
    *settings("nvlink_settings", "low_power_threshold", Int(1, 0x1FFF), "In 100 us; 50 if absent"),
    *settings("nvlink_settings", "counter0_control counter1_control", UINT, "Filter * 4 + units"),
    *with_pending("gpu_operation_mode", "current", "pending", enums.OPERATION_MODE),
    *rows("driver_model", "current pending", enums.DRIVER_MODEL, ""),
    *settings("accounting", "mode", MODE, ""),
    *rows("accounting", "buffer_size", UINT, ""),
    *rows("virtualization", "mode", enums.VIRTUALIZATION, ""),
    *rows("virtualization", "host_vgpu_mode", enums.HOST_VGPU_MODE, ""),
    *rows("virtualization", "licensed_product", Text(127), "Of a vGPU guest", since=3),
    *rows("virtualization", "licensed", BOOL, "True if absent", since=3),
    *rows("gpm", "supported", BOOL, ""),
    *rows("gpm", "pcie_tx_mib_per_sec pcie_rx_mib_per_sec", COUNTER, "Else `pcie`'s throughput"),
    *settings("gpm", "streaming", MODE, ""),
)

READINGS = (
    *rows("memory", "total_bytes", COUNTER, ""),
    *rows("memory", "reserved_bytes used_bytes", COUNTER, "", default=0),
    *rows("memory", "free_bytes", COUNTER, "What the profile leaves, if absent", default=0),
    *rows("memory", "memory_bus_width", UINT, "Bits"),
    *rows(
        "bar1_memory", "total_bytes free_bytes used_bytes", COUNTER, "", identity=True, default=0
    ),
    *rows("pcie", "max_link_gen current_link_gen", Int(0, 7), ""),
    *rows("pcie", "device_max_link_gen", Int(0, 7), "`max_link_gen` if absent"),
    *rows("pcie", "host_max_link_gen", Int(0, 7), ""),
    *rows("pcie", "atomics_inbound atomics_outbound", Int(0, 127), "NVML's mask", default=0),
    *rows("pcie", "replay_rollover_counter", UINT, "", default=0),
    *rows("pcie", "max_link_width current_link_width", Int(0, 32), "Lanes"),
    *rows("pcie", "replay_counter tx_throughput_kbps rx_throughput_kbps", UINT, "", default=0),
    *rows("power", "management_supported", BOOL, "False hides the limits", default=True),
    *rows("power", "management_mode", MODE, "", default="enabled"),
    *rows("power", "default_limit_mw", UINT, ""),
    *settings("power", "enforced_limit_mw", UINT, ""),
    *rows("power", "min_limit_mw max_limit_mw", UINT, ""),
    *rows("power", "current_draw_mw memory_draw_mw", UINT, ""),
    *implied("power", "average_draw_mw", UINT, "The draw if absent, or once that changes", 3),
    *implied("power.module", "average_draw_mw", UINT, "Likewise", 3),
    *rows("power", "edpp_multiplier_percent", UINT, "", since=3),
    *rows("power_smoothing", enums.SMOOTHING_VALUES, UINT, "", since=3),
    *rows("power_smoothing", "preset_profiles", UINT, "If absent, so are those below", since=5),
    *(
        field
        for names, kind, default in (
            ("privilege_level active_profile", UINT, 0),
            ("immediate_ramp_down", MODE, "disabled"),
            ("min_floor_percent profile.floor_percent", PERCENT, 20),
            ("max_floor_percent", PERCENT, 90),
            ("lifetime_percent", PERCENT, 100),
            ("profile.ramp_up_mw_per_sec profile.ramp_down_mw_per_sec", UINT, 20_000),
            ("profile.ramp_down_hysteresis_ms", UINT, 1000),
        )
        for field in rows("power_smoothing", names, kind, "", since=5, default=default)
    ),
    *rows(
        "power_smoothing.admin_override",
        "floor_percent ramp_up_mw_per_sec ramp_down_mw_per_sec ramp_down_hysteresis_ms",
        UINT,
        "The default means not set",
        since=5,
        default=2**32 - 1,
    ),
    *rows("power.module", "draw_mw default_limit_mw", UINT, "With its CPU"),
    *settings("power.module", "enforced_limit_mw", UINT, "With its CPU"),
    *rows("power.module", "min_limit_mw max_limit_mw", UINT, ""),
    *rows("power", "source", enums.POWER_SOURCE, "", default="ac"),
    *settings("power", "mizer_mode", enums.MIZER_MODE, ""),
    *settings("power", "adaptive_tgp smoothing", MODE, ""),
    *rows("power.workload_profiles", "supported", COUNTER, "A mask of profile ids"),
    *settings("power.workload_profiles", "requested", COUNTER, "A mask of profile ids"),
    *rows("power", "power_state", enums.PSTATE, "`performance_state` if absent"),
    *rows("power", "total_energy_consumption_mj", COUNTER, "Climbs from here", default=0),
    *rows("thermal", "temperature_gpu_c temperature_memory_c", CELSIUS, ""),
    *settings("thermal", "target_temperature_c", CELSIUS, ""),
    *rows("thermal", "target_min_c target_max_c", CELSIUS, "", since=3),
    *rows("thermal", "shutdown_threshold_c slowdown_threshold_c", CELSIUS, ""),
    *rows("thermal", "max_operating_c max_memory_c", CELSIUS, ""),
    *rows("fan", "count", Int(0, 16), "With 0, speeds are not supported", default=0),
    *rows("fan", "speed_percent", PERCENT, ""),
    *settings("fan", "target_speed_percent", PERCENT, ""),
    *settings("fan", "manual", BOOL, "Whether the fans run at the target speed", default=False),
    *rows("fan", "min_percent", PERCENT, "", default=30),
    *rows("fan", "max_rpm", Int(0, 100_000), "", default=3000),
    *rows("", "performance_state", enums.PSTATE, ""),
    *rows("clocks", "graphics_current graphics_max", MHZ, "MHz"),
    *settings("clocks", "graphics_app", MHZ, "MHz", volatile=True),
    *rows("clocks", "graphics_app_default", MHZ, "MHz"),
    *implied("clocks", "customer_boost_max", MHZ, "MHz. `graphics_max` if absent", 3),
    *rows("clocks", "memory_current memory_max", MHZ, "MHz"),
    *settings("clocks", "memory_app", MHZ, "MHz", volatile=True),
    *rows("clocks", "memory_app_default", MHZ, "MHz"),
    *rows("clocks", "sm_current sm_max video_current video_max", MHZ, "MHz"),
    *settings("clocks", "graphics_locked_min graphics_locked_max", MHZ, "MHz", volatile=True),
    *settings("clocks", "memory_locked_min memory_locked_max", MHZ, "MHz", volatile=True),
    *settings("clocks", "graphics_offset memory_offset", Int(-10_000, 10_000), "MHz", default=0),
    *rows("clocks", "max_offset", Int(0, 10_000), "MHz, up or down", default=0),
    *settings("clocks", "auto_boost auto_boost_default", MODE, ""),
    *rows("clocks", "adaptive", MODE, "", default="enabled"),
    *settings("clocks", "app_restricted auto_boost_restricted", MODE, "", default="enabled"),
    *rows("clocks_throttle_reasons", enums.THROTTLE_REASONS, BOOL, "", stored=False),
    *rows(
        "clocks_throttle_reasons.counters",
        tuple(f"{reason}_us" for reason in enums.TIMED_THROTTLE_REASONS),
        COUNTER,
        "Climbs from here while its reason is active",
        default=0,
    ),
    *rows("supported_clocks", "memory_clocks", List(MEMORY_CLOCK, 32, unique="freq_mhz"), ""),
    *rows("utilization", "gpu memory encoder decoder jpeg ofa", PERCENT, "Percent", default=0),
    *rows("encoder_stats", "session_count average_fps average_latency_us", UINT, "", default=0),
    *rows("fbc_stats", "session_count average_fps average_latency_us", UINT, "", default=0),
    Field("processes", List(PROCESS, MAX_PROCESSES, unique="pid")),
)

HEALTH = (
    *with_pending("ecc", "mode_current", "mode_pending", MODE),
    *rows("ecc", "default_mode", MODE, ""),
    *(
        field
        for scope in ("volatile", "aggregate")
        for bits in ("single_bit", "double_bit")
        for since, places in (
            (1, "device_memory l1_cache l2_cache register_file texture_memory total"),
            (3, "texture_shared cbu"),
        )
        for field in rows(
            f"ecc.errors.{scope}.{bits}",
            places,
            COUNTER,
            "`total` is never below the sum of its parts, SRAM included",
            since=since,
            default=0,
            volatile=scope == "volatile",
        )
    ),
    *rows(
        "ecc", "channel_repair_pending tpc_repair_pending", BOOL, "", default=False, volatile=True
    ),
    *rows("ecc", "unrepairable_memory", BOOL, "", default=False),
    *rows("", "recovery_action", enums.RECOVERY_ACTION, "", default="none", volatile=True),
    *rows("ecc.sram.volatile", enums.SRAM_COUNTERS, COUNTER, "", default=0, volatile=True),
    *rows("ecc.sram.aggregate", enums.SRAM_COUNTERS, COUNTER, "", default=0),
    *rows("ecc.sram.uncorrectable_sources", enums.SRAM_SOURCES, COUNTER, "", default=0),
    *rows("ecc.sram", "threshold_exceeded", BOOL, "", default=False),
    *rows("retired_pages.single_bit_retirement", "count", Int(0, 1024), "", default=0),
    *rows("retired_pages.single_bit_retirement", "addresses", List(COUNTER, 1024), ""),
    *rows("retired_pages.double_bit_retirement", "count", Int(0, 1024), "", default=0),
    *rows("retired_pages.double_bit_retirement", "addresses", List(COUNTER, 1024), ""),
    *rows(
        "retired_pages",
        "pending_blacklist pending_retirement",
        BOOL,
        "",
        default=False,
        volatile=True,
    ),
    *rows("remapped_rows", "correctable uncorrectable", UINT, "From Ampere on", default=0),
    *implied(
        "remapped_rows",
        "correctable_inactive uncorrectable_inactive",
        UINT,
        "Those that wait for a reset. If absent, one uncorrectable while `pending`",
        3,
        volatile=True,
    ),
    *rows("remapped_rows", "pending", BOOL, "", default=False, volatile=True),
    *rows("remapped_rows", "failure_occurred", BOOL, "", default=False),
    *rows("remapped_rows.availability_histogram", "max high partial low none", UINT, "", default=0),
    *rows("fabric", "cluster_uuid", UUID, "The topology document replaces it"),
    *rows("fabric", "clique_id", UINT, "The topology document replaces it", default=0),
    *rows(
        "fabric", "state", enums.FABRIC_STATE, "`auto` follows the fabric manager", default="auto"
    ),
    *rows("fabric", "status", enums.FABRIC_STATUS, "Once completed. `success` if absent", since=4),
    *rows("fabric", "health_summary", enums.HEALTH_SUMMARY, "`auto` follows the mask"),
    *rows("fabric", "health_mask", UINT, "Replaces the mask that `health` makes"),
    *rows("fabric.health", enums.FABRIC_CONDITIONS, BOOL, "", stored=False),
    *rows("fabric.health", "partition_assigned", BOOL, "Not supported if absent", stored=False),
    *rows("fabric.health", "incorrect_configuration", enums.MISCONFIGURATION, "", stored=False),
)

SIMULATION = (
    Field("dynamic_metrics.seed", SEED, stored=False),
    Field("dynamic_metrics.temperature.base_c", CELSIUS, "The static reading if absent"),
    *each("dynamic_metrics.temperature", "variance_c ramp_c", CELSIUS, "", default=0),
    Field("dynamic_metrics.temperature.ramp_period_sec", SECONDS, "120 if 0", default=0),
    Field("dynamic_metrics.power.base_mw", UINT, "The static reading if absent"),
    Field("dynamic_metrics.power.variance_mw", UINT, default=0),
    Field("dynamic_metrics.utilization.pattern", enums.PATTERN, "`steady` if absent"),
    *each(
        "dynamic_metrics.utilization",
        "gpu_min gpu_max memory_min memory_max",
        PERCENT,
        "A maximum of 0 means 100",
        default=0,
    ),
    Field("dynamic_metrics.utilization.burst_period_sec", SECONDS, "30 if 0", default=0),
    Field("failure.mode", enums.FAILURE_MODE, default="healthy"),
    Field("failure.probability", Float(0, 1), "Chance that a guarded call trips it", default=0),
    Field("failure.after_calls", COUNTER, "The guarded call that trips it", default=0),
    Field("failure.seed", SEED, "Makes `probability` repeatable, unless 0", default=0),
    Field("failure.xid.code", XID, "No event if 0", default=0),
    Field("nvlink_error.rate", RATE, "Errors a second", stored=False),
    Field("nvlink_error.links", List(LINK, MAX_LINKS), "Every active link if empty", stored=False),
)

DEVICE_FIELDS = (*IDENTITY, *MODES, *READINGS, *HEALTH, *SIMULATION)
DEVICE = Block(*DEVICE_FIELDS)
DEVICE_ENTRY = Block(*ENTRY_FIELDS, *DEVICE_FIELDS)

_PATHS = [field.path for field in DEVICE_FIELDS]
SETTABLE = tuple(field for field in DEVICE_FIELDS if field.settable)
VOLATILE = tuple(field for field in DEVICE_FIELDS if field.volatile and not field.settable)


@functools.cache
def paths_under(prefixes: tuple[str, ...]) -> list[str]:
    return [path for path in _PATHS if path.startswith(prefixes)]


def default_of(path: str) -> Any:
    field = DEVICE.find(path)
    return field.default if field else None


# The static readings that each dynamic block hides.
MASKED_BY = {
    "thermal.temperature_gpu_c": "dynamic_metrics.temperature",
    "power.current_draw_mw": "dynamic_metrics.power",
    "utilization.gpu": "dynamic_metrics.utilization",
    "utilization.memory": "dynamic_metrics.utilization",
}
