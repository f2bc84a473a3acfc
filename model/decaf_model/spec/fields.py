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
from decaf_model.base.schema import Anything, Block, Field, List
from decaf_model.spec import enums

MAX_GPUS = 72
MAX_LINKS = 36
MAX_PROCESSES = 256
MAX_ADAPTERS = 127  # InfiniBand adapters in a node.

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


def reading(path: str, kind: Kind, doc: str = "", **options: Any) -> Field:
    """Declare a field that NVML reports, and that may therefore be "N/A"."""
    return Field(path, kind, doc, reading=True, **options)


def setting(path: str, kind: Kind, doc: str = "", **options: Any) -> Field:
    """Declare a reading that NVML's setters can change too, from the revision that added it."""
    return Field(path, kind, doc, reading=True, settable=options.get("since", 1), **options)


def plain(
    block: str, keys: list[str] | tuple[str, ...], kind: Kind, doc: str = "", **options: Any
) -> list[Field]:
    """Declare fields of one block that differ in their keys only."""
    return [Field(f"{block}.{key}", kind, doc, **options) for key in keys]


def readings(
    block: str, keys: list[str] | tuple[str, ...], kind: Kind, doc: str = "", **options: Any
) -> list[Field]:
    """Declare readings of one block that differ in their keys only."""
    return plain(block, keys, kind, doc, reading=True, **options)


def settings(
    block: str, keys: list[str] | tuple[str, ...], kind: Kind, doc: str = "", **options: Any
) -> list[Field]:
    """Declare settings of one block that differ in their keys only."""
    return [setting(f"{block}.{key}", kind, doc, **options) for key in keys]


def with_pending(block: str, current: str, pending: str, kind: Kind) -> list[Field]:
    """Declare a mode, and the one that it takes at the next GPU reset."""
    pending_path = f"{block}.{pending}"
    return [setting(f"{block}.{current}", kind, pending=pending_path), setting(pending_path, kind)]


def ecc_counters(block: str, *, volatile: bool) -> list[Field]:
    """Declare a count of ECC errors for each location in the GPU, and their total."""
    doc = "`total` is never below the sum of its parts, SRAM included"
    keys = ["device_memory", "l1_cache", "l2_cache", "register_file", "texture_memory", "total"]
    later_keys = ["texture_shared", "cbu"]
    fields = readings(block, keys, COUNTER, doc, default=0, volatile=volatile)
    fields += readings(block, later_keys, COUNTER, doc, default=0, volatile=volatile, since=3)
    return fields


PROCESS = Block(
    Field("pid", UINT, required=True),
    Field("type", enums.PROCESS_TYPE, "Compute, graphics or both", default="C"),
    Field("name", Text(255)),
    Field("used_memory_mib", UINT, default=0),
    Field("sm_util", PERCENT, "Percent", default=0),
    Field("mem_util", PERCENT, "Percent", default=0),
    Field("enc_util", PERCENT, "Percent", default=0),
    Field("dec_util", PERCENT, "Percent", default=0),
    Field("gpu_instance_id", INSTANCE_ID, "Under MIG; else the first device"),
    Field("compute_instance_id", INSTANCE_ID, "Under MIG; else the first device"),
)
MEMORY_CLOCK = Block(
    Field("freq_mhz", MHZ, required=True),
    Field("graphics_clocks", List(MHZ, 1024), "MHz"),
    Field(
        "graphics_range",
        Block(
            Field("min", MHZ, "MHz", required=True),
            Field("max", MHZ, "MHz", required=True),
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
    *readings("compute_capability", ["major", "minor"], BYTE, identity=True, default=0),
    Field("pci.bus_id", BUS_ID, "Generated if absent", identity=True),
    *readings(
        "pci", ["device_id", "subsystem_id"], UINT, "Device, then vendor: 0x233010DE", default=0
    ),
    reading("pci.base_class", BYTE, "3, a display controller, if absent", since=3),
    reading("pci.sub_class", BYTE, "0 is VGA. 2, a 3D controller, if absent", since=3),
    reading("pdi", Hex64(), "The chip's id. Generated if absent", since=3, implied=True),
    reading("board_id", UINT, "From the PCI address if absent", since=3, implied=True),
    reading("multi_gpu_board", BOOL, "False if absent", since=3, implied=True),
    reading("serial", Text(29), "Generated if absent"),
    reading("board_part_number", Text(79)),
    reading("gpu_part_number", Text(79)),
    reading("vbios_version", Text(31)),
    reading("num_gpu_cores", UINT),
    *readings("inforom", ["image_version", "oem_object", "ecc_object", "pwr_object"], Text(15)),
    reading("inforom.checksum", UINT, "Of its configuration", default=0),
    reading("inforom.corrupted", BOOL, default=False),
    reading("inforom.bbx_flush_duration_us", UINT, "Of the last flush"),
    reading("inforom.bbx_flush_at_us", COUNTER, "Unix time. Else the driver's start", since=3),
    reading("inforom.bbx_run_seconds", UINT, "Climbs from here", default=0),
    reading("gsp_firmware.mode", MODE),
    reading("gsp_firmware.version", Text(63), "The driver's version if absent"),
    reading("platform.chassis_serial_number", Text(15)),
    *readings(
        "platform", ["slot_number", "tray_index", "host_id"], BYTE, "255 where the board has none"
    ),
    reading("platform.fabric_guid", Hex64(), "0 if absent", since=3),
    reading("platform.hostname", Text(63), "The name that the GPU was given", since=3),
    reading("platform.peer_type", enums.PEER_TYPE),
    reading("platform.module_id", BYTE, "The index plus 1 if absent"),
    reading("topology.default_level", enums.TOPOLOGY_LEVEL, "Between GPUs, in place of the tree's"),
    Field("features", Anything(), "Descriptive", reported=False),
    Field("grace_superchip", Anything(), "Descriptive", reported=False),
)

MODES = (
    setting("persistence_mode", MODE),
    setting("compute_mode", enums.COMPUTE_MODE),
    *readings("display", ["mode", "active"], MODE),
    *with_pending("mig", "mode_current", "mode_pending", MODE),
    reading("mig.max_gpu_instances", BYTE, default=0),
    reading("mig.bar1_bytes", COUNTER, "What instances share. All of BAR1 if absent", since=3),
    reading("mig.idle_bytes_per_slice", UINT, "Used in an instance with no process", since=3),
    Field("mig.gpu_instances", GPU_INSTANCES, "While MIG is enabled", stored=False),
    reading("addressing_mode", enums.ADDRESSING_MODE),
    reading("sparse_operation_mode", MODE),
    reading("egm", MODE, "Extended GPU memory", default="disabled"),
    setting("draining", MODE, default="disabled"),
    *with_pending("dram_encryption", "mode_current", "mode_pending", MODE),
    reading("conf_compute.mode", MODE, "GPU 0's holds for the node"),
    setting("conf_compute.ready", MODE, "GPU 0's holds for the node"),
    setting("conf_compute.attacker_advantage", Int(50, 65), "60 if absent"),
    setting("conf_compute.unprotected_kib", COUNTER, "While `mode` is enabled; 0 if absent"),
    setting("nvlink_settings.bandwidth_mode", Int(0, 4), "0, which is full, if absent"),
    setting("nvlink_settings.low_power_threshold", Int(1, 0x1FFF), "In 100 us; 50 if absent"),
    *settings(
        "nvlink_settings", ["counter0_control", "counter1_control"], UINT, "Filter * 4 + units"
    ),
    *with_pending("gpu_operation_mode", "current", "pending", enums.OPERATION_MODE),
    *readings("driver_model", ["current", "pending"], enums.DRIVER_MODEL),
    setting("accounting.mode", MODE),
    reading("accounting.buffer_size", UINT),
    reading("virtualization.mode", enums.VIRTUALIZATION),
    reading("virtualization.host_vgpu_mode", enums.HOST_VGPU_MODE),
    reading("virtualization.licensed_product", Text(127), "Of a vGPU guest", since=3),
    reading("virtualization.licensed", BOOL, "True if absent", since=3),
    reading("gpm.supported", BOOL),
    *readings(
        "gpm", ["pcie_tx_mib_per_sec", "pcie_rx_mib_per_sec"], COUNTER, "Else `pcie`'s throughput"
    ),
    setting("gpm.streaming", MODE),
)

READINGS = (
    reading("memory.total_bytes", COUNTER),
    *readings("memory", ["reserved_bytes", "used_bytes"], COUNTER, default=0),
    reading("memory.free_bytes", COUNTER, "What the profile leaves, if absent", default=0),
    reading("memory.memory_bus_width", UINT, "Bits"),
    *readings(
        "bar1_memory",
        ["total_bytes", "free_bytes", "used_bytes"],
        COUNTER,
        identity=True,
        default=0,
    ),
    *readings("pcie", ["max_link_gen", "current_link_gen"], Int(0, 7)),
    reading("pcie.device_max_link_gen", Int(0, 7), "`max_link_gen` if absent"),
    reading("pcie.host_max_link_gen", Int(0, 7)),
    *readings(
        "pcie", ["atomics_inbound", "atomics_outbound"], Int(0, 127), "NVML's mask", default=0
    ),
    reading("pcie.replay_rollover_counter", UINT, default=0),
    *readings("pcie", ["max_link_width", "current_link_width"], Int(0, 32), "Lanes"),
    *readings(
        "pcie", ["replay_counter", "tx_throughput_kbps", "rx_throughput_kbps"], UINT, default=0
    ),
    reading("power.management_supported", BOOL, "False hides the limits", default=True),
    reading("power.management_mode", MODE, default="enabled"),
    reading("power.default_limit_mw", UINT),
    setting("power.enforced_limit_mw", UINT),
    *readings("power", ["min_limit_mw", "max_limit_mw"], UINT),
    *readings("power", ["current_draw_mw", "memory_draw_mw"], UINT),
    reading(
        "power.average_draw_mw",
        UINT,
        "The draw if absent, or once that changes",
        since=3,
        implied=True,
    ),
    reading("power.module.average_draw_mw", UINT, "Likewise", since=3, implied=True),
    reading("power.edpp_multiplier_percent", UINT, since=3),
    *readings("power_smoothing", enums.SMOOTHING_VALUES, UINT, since=3),
    reading("power_smoothing.preset_profiles", UINT, "If absent, so are those below", since=5),
    *readings("power_smoothing", ["privilege_level", "active_profile"], UINT, since=5, default=0),
    reading("power_smoothing.immediate_ramp_down", MODE, since=5, default="disabled"),
    reading("power_smoothing.min_floor_percent", PERCENT, since=5, default=20),
    reading("power_smoothing.profile.floor_percent", PERCENT, since=5, default=20),
    reading("power_smoothing.max_floor_percent", PERCENT, since=5, default=90),
    reading("power_smoothing.lifetime_percent", PERCENT, since=5, default=100),
    *readings(
        "power_smoothing.profile",
        ["ramp_up_mw_per_sec", "ramp_down_mw_per_sec"],
        UINT,
        since=5,
        default=20_000,
    ),
    reading("power_smoothing.profile.ramp_down_hysteresis_ms", UINT, since=5, default=1000),
    *readings(
        "power_smoothing.admin_override",
        ["floor_percent", "ramp_up_mw_per_sec", "ramp_down_mw_per_sec", "ramp_down_hysteresis_ms"],
        UINT,
        "The default means not set",
        since=5,
        default=2**32 - 1,
    ),
    *readings("power.module", ["draw_mw", "default_limit_mw"], UINT, "With its CPU"),
    setting("power.module.enforced_limit_mw", UINT, "With its CPU"),
    *readings("power.module", ["min_limit_mw", "max_limit_mw"], UINT),
    reading("power.source", enums.POWER_SOURCE, default="ac"),
    setting("power.mizer_mode", enums.MIZER_MODE),
    *settings("power", ["adaptive_tgp", "smoothing"], MODE),
    reading("power.workload_profiles.supported", COUNTER, "A mask of profile ids"),
    setting("power.workload_profiles.requested", COUNTER, "A mask of profile ids"),
    reading("power.power_state", enums.PSTATE, "`performance_state` if absent"),
    reading("power.total_energy_consumption_mj", COUNTER, "Climbs from here", default=0),
    *readings("thermal", ["temperature_gpu_c", "temperature_memory_c"], CELSIUS),
    setting("thermal.target_temperature_c", CELSIUS),
    *readings("thermal", ["target_min_c", "target_max_c"], CELSIUS, since=3),
    *readings("thermal", ["shutdown_threshold_c", "slowdown_threshold_c"], CELSIUS),
    *readings("thermal", ["max_operating_c", "max_memory_c"], CELSIUS),
    reading("fan.count", Int(0, 16), "With 0, speeds are not supported", default=0),
    reading("fan.speed_percent", PERCENT),
    setting("fan.target_speed_percent", PERCENT),
    setting("fan.manual", BOOL, "Whether the fans run at the target speed", default=False),
    reading("fan.min_percent", PERCENT, default=30),
    reading("fan.max_rpm", Int(0, 100_000), default=3000),
    reading("performance_state", enums.PSTATE),
    *readings("clocks", ["graphics_current", "graphics_max"], MHZ, "MHz"),
    setting("clocks.graphics_app", MHZ, "MHz", volatile=True),
    reading("clocks.graphics_app_default", MHZ, "MHz"),
    reading(
        "clocks.customer_boost_max", MHZ, "MHz. `graphics_max` if absent", since=3, implied=True
    ),
    *readings("clocks", ["memory_current", "memory_max"], MHZ, "MHz"),
    setting("clocks.memory_app", MHZ, "MHz", volatile=True),
    reading("clocks.memory_app_default", MHZ, "MHz"),
    *readings("clocks", ["sm_current", "sm_max", "video_current", "video_max"], MHZ, "MHz"),
    *settings("clocks", ["graphics_locked_min", "graphics_locked_max"], MHZ, "MHz", volatile=True),
    *settings("clocks", ["memory_locked_min", "memory_locked_max"], MHZ, "MHz", volatile=True),
    *settings(
        "clocks", ["graphics_offset", "memory_offset"], Int(-10_000, 10_000), "MHz", default=0
    ),
    reading("clocks.max_offset", Int(0, 10_000), "MHz, up or down", default=0),
    *settings("clocks", ["auto_boost", "auto_boost_default"], MODE),
    reading("clocks.adaptive", MODE, default="enabled"),
    *settings("clocks", ["app_restricted", "auto_boost_restricted"], MODE, default="enabled"),
    *readings("clocks_throttle_reasons", enums.THROTTLE_REASONS, BOOL, stored=False),
    *readings(
        "clocks_throttle_reasons.counters",
        [f"{reason}_us" for reason in enums.TIMED_THROTTLE_REASONS],
        COUNTER,
        "Climbs from here while its reason is active",
        default=0,
    ),
    reading("supported_clocks.memory_clocks", List(MEMORY_CLOCK, 32, unique="freq_mhz")),
    *readings(
        "utilization",
        ["gpu", "memory", "encoder", "decoder", "jpeg", "ofa"],
        PERCENT,
        "Percent",
        default=0,
    ),
    *readings(
        "encoder_stats", ["session_count", "average_fps", "average_latency_us"], UINT, default=0
    ),
    *readings("fbc_stats", ["session_count", "average_fps", "average_latency_us"], UINT, default=0),
    Field("processes", List(PROCESS, MAX_PROCESSES, unique="pid")),
)

HEALTH = (
    *with_pending("ecc", "mode_current", "mode_pending", MODE),
    reading("ecc.default_mode", MODE),
    *ecc_counters("ecc.errors.volatile.single_bit", volatile=True),
    *ecc_counters("ecc.errors.volatile.double_bit", volatile=True),
    *ecc_counters("ecc.errors.aggregate.single_bit", volatile=False),
    *ecc_counters("ecc.errors.aggregate.double_bit", volatile=False),
    *readings(
        "ecc", ["channel_repair_pending", "tpc_repair_pending"], BOOL, default=False, volatile=True
    ),
    reading("ecc.unrepairable_memory", BOOL, default=False),
    reading("recovery_action", enums.RECOVERY_ACTION, default="none", volatile=True),
    *readings("ecc.sram.volatile", enums.SRAM_COUNTERS, COUNTER, default=0, volatile=True),
    *readings("ecc.sram.aggregate", enums.SRAM_COUNTERS, COUNTER, default=0),
    *readings("ecc.sram.uncorrectable_sources", enums.SRAM_SOURCES, COUNTER, default=0),
    reading("ecc.sram.threshold_exceeded", BOOL, default=False),
    reading("retired_pages.single_bit_retirement.count", Int(0, 1024), default=0),
    reading("retired_pages.single_bit_retirement.addresses", List(COUNTER, 1024)),
    reading("retired_pages.double_bit_retirement.count", Int(0, 1024), default=0),
    reading("retired_pages.double_bit_retirement.addresses", List(COUNTER, 1024)),
    *readings(
        "retired_pages",
        ["pending_blacklist", "pending_retirement"],
        BOOL,
        default=False,
        volatile=True,
    ),
    *readings("remapped_rows", ["correctable", "uncorrectable"], UINT, "From Ampere on", default=0),
    *readings(
        "remapped_rows",
        ["correctable_inactive", "uncorrectable_inactive"],
        UINT,
        "Those that wait for a reset. If absent, one uncorrectable while `pending`",
        since=3,
        volatile=True,
        implied=True,
    ),
    reading("remapped_rows.pending", BOOL, default=False, volatile=True),
    reading("remapped_rows.failure_occurred", BOOL, default=False),
    *readings(
        "remapped_rows.availability_histogram",
        ["max", "high", "partial", "low", "none"],
        UINT,
        default=0,
    ),
    reading("fabric.cluster_uuid", UUID, "The topology document replaces it"),
    reading("fabric.clique_id", UINT, "The topology document replaces it", default=0),
    reading(
        "fabric.state", enums.FABRIC_STATE, "`auto` follows the fabric manager", default="auto"
    ),
    reading("fabric.status", enums.FABRIC_STATUS, "Once completed. `success` if absent", since=4),
    reading("fabric.health_summary", enums.HEALTH_SUMMARY, "`auto` follows the mask"),
    reading("fabric.health_mask", UINT, "Replaces the mask that `health` makes"),
    *readings("fabric.health", enums.FABRIC_CONDITIONS, BOOL, stored=False),
    reading("fabric.health.partition_assigned", BOOL, "Not supported if absent", stored=False),
    reading("fabric.health.incorrect_configuration", enums.MISCONFIGURATION, stored=False),
)

SIMULATION = (
    Field("dynamic_metrics.seed", SEED, stored=False),
    Field("dynamic_metrics.temperature.base_c", CELSIUS, "The static reading if absent"),
    Field("dynamic_metrics.temperature.variance_c", CELSIUS, default=0),
    Field("dynamic_metrics.temperature.ramp_c", CELSIUS, default=0),
    Field("dynamic_metrics.temperature.ramp_period_sec", SECONDS, "120 if 0", default=0),
    Field("dynamic_metrics.power.base_mw", UINT, "The static reading if absent"),
    Field("dynamic_metrics.power.variance_mw", UINT, default=0),
    Field("dynamic_metrics.utilization.pattern", enums.PATTERN, "`steady` if absent"),
    *plain(
        "dynamic_metrics.utilization",
        ["gpu_min", "gpu_max", "memory_min", "memory_max"],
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
    """Return the paths of the device fields that start with one of the prefixes."""
    return [path for path in _PATHS if path.startswith(prefixes)]


def default_of(path: str) -> Any:
    """Return a device field's default, or None if it has none or there is no such field."""
    field = DEVICE.find(path)
    return field.default if field else None


# The static readings that each dynamic block hides.
MASKED_BY = {
    "thermal.temperature_gpu_c": "dynamic_metrics.temperature",
    "power.current_draw_mw": "dynamic_metrics.power",
    "utilization.gpu": "dynamic_metrics.utilization",
    "utilization.memory": "dynamic_metrics.utilization",
}
