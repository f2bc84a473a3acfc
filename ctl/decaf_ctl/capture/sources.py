"""Where a capture has each field of a GPU, in every version of nvidia-smi's schema."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timezone
from itertools import product
from typing import NamedTuple

from decaf_model.spec import enums

Convert = Callable[[str], object]


class Origin:
    """How to convert a field's text, and the paths of the elements that may hold it."""

    def __init__(self, convert: Convert, *paths: str) -> None:
        self.convert = convert
        self.paths = paths


def _number(text: str) -> float:
    """Parse the number that starts a text such as 49.68 W or 16x, also with a decimal comma."""
    match = re.match(r"-?\d{1,18}([.,]\d{1,9})?", text)
    if not match:
        raise ValueError
    return float(match[0].replace(",", "."))


def integer(text: str) -> int:
    """Parse the number that starts a text, and drop its fraction."""
    return int(_number(text))


def _milliwatts(watts: str) -> int:
    return round(_number(watts) * 1000)


def _bytes(mib: str) -> int:
    return integer(mib) << 20


def _hex(text: str) -> int:
    return int(text[:16], 16)


def _is_active(text: str) -> bool:
    return text.lower() == "active"


def _is_licensed(status: str) -> bool:
    return status.startswith("Licensed")


def _is_degraded(bandwidth: str) -> bool:
    return bandwidth != "Full"


def _fabric_state(text: str) -> str:
    """Turn Completed into auto, so that the state follows the fabric manager."""
    return "auto" if text == "Completed" else text


def _unix_microseconds(text: str) -> int:
    """Parse a timestamp as UTC, since a capture names no time zone."""
    moment = datetime.strptime(text, "%Y/%m/%d %H:%M:%S.%f").replace(tzinfo=timezone.utc)
    return round(moment.timestamp() * 1e6)


def _recovery_action(text: str) -> str:
    return {"reset": "gpu_reset", "reboot": "node_reboot"}.get(text.lower(), text)


def _atomics_mask(text: str) -> int:
    names = text.split()
    return sum(1 << bit for bit, name in enumerate(enums.PCIE_ATOMICS) if name in names)


def _throttle_reasons() -> dict[str, Origin]:
    origins = {}
    for reason in enums.THROTTLE_REASONS:
        tags = f"clocks_event_reason_{reason}|clocks_throttle_reason_{reason}"
        path = f"clocks_event_reasons|clocks_throttle_reasons/{tags}"
        origins[f"clocks_throttle_reasons.{reason}"] = Origin(_is_active, path)
    return origins


def _ecc_counters() -> dict[str, Origin]:
    """Return the ECC counters. Older GPUs count by location, and newer ones by SRAM and DRAM."""
    scopes = ["volatile", "aggregate"]
    sram_tags = {
        "correctable": "sram_correctable",
        "uncorrectable_parity": "sram_uncorrectable_parity",
        "uncorrectable_secded": "sram_uncorrectable_secded|sram_uncorrectable",
    }
    dram_tags = {"single_bit": "dram_correctable", "double_bit": "dram_uncorrectable"}
    location_tags = {
        "register_file": "register_file",
        "l1_cache": "l1_cache",
        "l2_cache": "l2_cache",
        "texture_memory": "texture_memory",
        "texture_shared": "texture_shm",
        "cbu": "cbu",
        "total": "total",
    }
    origins = {}
    for scope, key in product(scopes, sram_tags):
        origins[f"ecc.sram.{scope}.{key}"] = Origin(integer, f"ecc_errors/{scope}/{sram_tags[key]}")
    for scope, bits, key in product(scopes, dram_tags, location_tags):
        path = f"ecc_errors/{scope}/{bits}/{location_tags[key]}"
        origins[f"ecc.errors.{scope}.{bits}.{key}"] = Origin(integer, path)
    for scope, bits in product(scopes, dram_tags):
        newer_path = f"ecc_errors/{scope}/{dram_tags[bits]}"
        older_path = f"ecc_errors/{scope}/{bits}/device_memory"
        origins[f"ecc.errors.{scope}.{bits}.device_memory"] = Origin(
            integer, newer_path, older_path
        )
    return origins


_LINK = "pci/pci_gpu_link_info/*"
_LICENCE = "vgpu_software_licensed_product|grid_licensed_product"
_COUNTER = "clocks_event_reasons_counters/clocks_event_reasons_counters"
_HISTOGRAM = "remapped_rows/row_remapper_histogram/row_remapper_histogram"
_POWER = "gpu_power_readings|power_readings"
_MODULE = "module_power_readings"
_SRAM = "ecc_errors/aggregate_uncorrectable_sram_sources"

# By the field's path, in the order in which an imported profile has them.
ORIGINS = {
    "name": Origin(str, "product_name"),
    "brand": Origin(str, "product_brand"),
    "architecture": Origin(str, "product_architecture"),
    "persistence_mode": Origin(str, "persistence_mode"),
    "compute_mode": Origin(str, "compute_mode"),
    "addressing_mode": Origin(str, "addressing_mode"),
    "sparse_operation_mode": Origin(str, "sparse_operation_mode"),
    "vbios_version": Origin(str, "vbios_version"),
    "board_part_number": Origin(str, "board_part_number"),
    "gpu_part_number": Origin(str, "gpu_part_number"),
    "performance_state": Origin(str, "performance_state"),
    "egm": Origin(str, "capabilities/egm"),
    "display.active": Origin(str, "display_active"),
    "display.mode": Origin(str, "display_mode|display_attached"),
    "accounting.mode": Origin(str, "accounting_mode"),
    "gsp_firmware.version": Origin(str, "gsp_firmware_version"),
    "pci.bus_id": Origin(str, "pci/pci_bus_id"),
    "minor_number": Origin(integer, "minor_number"),
    "accounting.buffer_size": Origin(integer, "accounting_mode_buffer_size"),
    "multi_gpu_board": Origin(str, "multigpu_board"),
    "board_id": Origin(_hex, "board_id"),
    "recovery_action": Origin(_recovery_action, "gpu_recovery_action"),
    "virtualization.licensed_product": Origin(str, f"{_LICENCE}/licensed_product_name"),
    "virtualization.licensed": Origin(_is_licensed, f"{_LICENCE}/license_status"),
    "pci.base_class": Origin(_hex, "pci/pci_base_class"),
    "pci.sub_class": Origin(_hex, "pci/pci_sub_class"),
    "mig.mode_current": Origin(str, "mig_mode/current_mig"),
    "mig.mode_pending": Origin(str, "mig_mode/pending_mig"),
    "ecc.mode_current": Origin(str, "ecc_mode/current_ecc"),
    "ecc.mode_pending": Origin(str, "ecc_mode/pending_ecc"),
    "driver_model.current": Origin(str, "driver_model/current_dm"),
    "driver_model.pending": Origin(str, "driver_model/pending_dm"),
    "gpu_operation_mode.current": Origin(str, "gpu_operation_mode/current_gom"),
    "gpu_operation_mode.pending": Origin(str, "gpu_operation_mode/pending_gom"),
    "dram_encryption.mode_current": Origin(str, "dram_encryption_mode/current_dram_encryption"),
    "dram_encryption.mode_pending": Origin(str, "dram_encryption_mode/pending_dram_encryption"),
    "virtualization.mode": Origin(str, "gpu_virtualization_mode/virtualization_mode"),
    "virtualization.host_vgpu_mode": Origin(str, "gpu_virtualization_mode/host_vgpu_mode"),
    "inforom.image_version": Origin(str, "inforom_version/img_version"),
    "inforom.oem_object": Origin(str, "inforom_version/oem_object"),
    "inforom.ecc_object": Origin(str, "inforom_version/ecc_object"),
    "inforom.pwr_object": Origin(str, "inforom_version/pwr_object"),
    "inforom.bbx_flush_duration_us": Origin(integer, "inforom_bbx_flush/latest_duration"),
    "platform.slot_number": Origin(str, "platformInfo/slot_number"),
    "platform.tray_index": Origin(str, "platformInfo/tray_index"),
    "platform.host_id": Origin(str, "platformInfo/host_id"),
    "platform.peer_type": Origin(str, "platformInfo/peer_type"),
    "platform.module_id": Origin(integer, "gpu_module_id", "platformInfo/module_id"),
    "pci.device_id": Origin(_hex, "pci/pci_device_id"),
    "pci.subsystem_id": Origin(_hex, "pci/pci_sub_system_id"),
    "pcie.max_link_gen": Origin(integer, f"{_LINK}/max_link_gen"),
    "pcie.current_link_gen": Origin(integer, f"{_LINK}/current_link_gen"),
    "pcie.device_max_link_gen": Origin(integer, f"{_LINK}/max_device_link_gen"),
    "pcie.host_max_link_gen": Origin(integer, f"{_LINK}/max_host_link_gen"),
    "pcie.max_link_width": Origin(integer, f"{_LINK}/max_link_width"),
    "pcie.current_link_width": Origin(integer, f"{_LINK}/current_link_width"),
    "pcie.replay_counter": Origin(integer, "pci/replay_counter"),
    "pcie.replay_rollover_counter": Origin(integer, "pci/replay_rollover_counter"),
    "pcie.tx_throughput_kbps": Origin(integer, "pci/tx_util"),
    "pcie.rx_throughput_kbps": Origin(integer, "pci/rx_util"),
    "pcie.atomics_inbound": Origin(_atomics_mask, "pci/atomic_caps_inbound"),
    "pcie.atomics_outbound": Origin(_atomics_mask, "pci/atomic_caps_outbound"),
    "fan.speed_percent": Origin(integer, "fan_speed"),
    **_throttle_reasons(),
    "clocks_throttle_reasons.counters.sw_power_cap_us": Origin(integer, f"{_COUNTER}_sw_power_cap"),
    "clocks_throttle_reasons.counters.sync_boost_us": Origin(integer, f"{_COUNTER}_sync_boost"),
    "clocks_throttle_reasons.counters.sw_thermal_slowdown_us": Origin(
        integer, f"{_COUNTER}_sw_therm_slowdown"
    ),
    "clocks_throttle_reasons.counters.hw_thermal_slowdown_us": Origin(
        integer, f"{_COUNTER}_hw_therm_slowdown"
    ),
    "clocks_throttle_reasons.counters.hw_power_brake_slowdown_us": Origin(
        integer, f"{_COUNTER}_hw_power_brake"
    ),
    "memory.total_bytes": Origin(_bytes, "fb_memory_usage/total"),
    "memory.reserved_bytes": Origin(_bytes, "fb_memory_usage/reserved"),
    "memory.used_bytes": Origin(_bytes, "fb_memory_usage/used"),
    "memory.free_bytes": Origin(_bytes, "fb_memory_usage/free"),
    "bar1_memory.total_bytes": Origin(_bytes, "bar1_memory_usage/total"),
    "bar1_memory.used_bytes": Origin(_bytes, "bar1_memory_usage/used"),
    "bar1_memory.free_bytes": Origin(_bytes, "bar1_memory_usage/free"),
    "utilization.gpu": Origin(integer, "utilization/gpu_util"),
    "utilization.memory": Origin(integer, "utilization/memory_util"),
    "utilization.encoder": Origin(integer, "utilization/encoder_util"),
    "utilization.decoder": Origin(integer, "utilization/decoder_util"),
    "utilization.jpeg": Origin(integer, "utilization/jpeg_util"),
    "utilization.ofa": Origin(integer, "utilization/ofa_util"),
    "encoder_stats.session_count": Origin(integer, "encoder_stats/session_count"),
    "encoder_stats.average_fps": Origin(integer, "encoder_stats/average_fps"),
    "encoder_stats.average_latency_us": Origin(integer, "encoder_stats/average_latency"),
    "fbc_stats.session_count": Origin(integer, "fbc_stats/session_count"),
    "fbc_stats.average_fps": Origin(integer, "fbc_stats/average_fps"),
    "fbc_stats.average_latency_us": Origin(integer, "fbc_stats/average_latency"),
    **_ecc_counters(),
    "ecc.sram.threshold_exceeded": Origin(str, "ecc_errors/aggregate/sram_threshold_exceeded"),
    "ecc.sram.uncorrectable_sources.l2": Origin(integer, f"{_SRAM}/sram_l2"),
    "ecc.sram.uncorrectable_sources.sm": Origin(integer, f"{_SRAM}/sram_sm"),
    "ecc.sram.uncorrectable_sources.microcontroller": Origin(
        integer, f"{_SRAM}/sram_microcontroller"
    ),
    "ecc.sram.uncorrectable_sources.pcie": Origin(integer, f"{_SRAM}/sram_pcie"),
    "ecc.sram.uncorrectable_sources.other": Origin(integer, f"{_SRAM}/sram_other"),
    "ecc.channel_repair_pending": Origin(str, "ecc_errors/channel_repair_pending"),
    "ecc.tpc_repair_pending": Origin(str, "ecc_errors/tpc_repair_pending"),
    "ecc.unrepairable_memory": Origin(str, "ecc_errors/unrepairable_memory"),
    "retired_pages.single_bit_retirement.count": Origin(
        integer, "retired_pages/multiple_single_bit_retirement/retired_count"
    ),
    "retired_pages.double_bit_retirement.count": Origin(
        integer, "retired_pages/double_bit_retirement/retired_count"
    ),
    "retired_pages.pending_blacklist": Origin(str, "retired_pages/pending_blacklist"),
    "retired_pages.pending_retirement": Origin(str, "retired_pages/pending_retirement"),
    "remapped_rows.correctable": Origin(str, "remapped_rows/remapped_row_corr"),
    "remapped_rows.uncorrectable": Origin(str, "remapped_rows/remapped_row_unc"),
    "remapped_rows.pending": Origin(str, "remapped_rows/remapped_row_pending"),
    "remapped_rows.failure_occurred": Origin(str, "remapped_rows/remapped_row_failure"),
    "remapped_rows.correctable_inactive": Origin(str, "remapped_rows/remapped_row_corr_inactive"),
    "remapped_rows.uncorrectable_inactive": Origin(str, "remapped_rows/remapped_row_unc_inactive"),
    "remapped_rows.availability_histogram.max": Origin(integer, f"{_HISTOGRAM}_max"),
    "remapped_rows.availability_histogram.high": Origin(integer, f"{_HISTOGRAM}_high"),
    "remapped_rows.availability_histogram.partial": Origin(integer, f"{_HISTOGRAM}_partial"),
    "remapped_rows.availability_histogram.low": Origin(integer, f"{_HISTOGRAM}_low"),
    "remapped_rows.availability_histogram.none": Origin(integer, f"{_HISTOGRAM}_none"),
    "thermal.temperature_gpu_c": Origin(integer, "temperature/gpu_temp"),
    "thermal.temperature_memory_c": Origin(integer, "temperature/memory_temp"),
    "thermal.shutdown_threshold_c": Origin(integer, "temperature/gpu_temp_max_threshold"),
    "thermal.slowdown_threshold_c": Origin(integer, "temperature/gpu_temp_slow_threshold"),
    "thermal.max_operating_c": Origin(integer, "temperature/gpu_temp_max_gpu_threshold"),
    "thermal.max_memory_c": Origin(integer, "temperature/gpu_temp_max_mem_threshold"),
    "thermal.target_temperature_c": Origin(integer, "temperature/gpu_target_temperature"),
    "thermal.target_min_c": Origin(integer, "supported_gpu_target_temp/gpu_target_temp_min"),
    "thermal.target_max_c": Origin(integer, "supported_gpu_target_temp/gpu_target_temp_max"),
    "power.edpp_multiplier_percent": Origin(integer, "edpp_multiplier"),
    "clocks.customer_boost_max": Origin(integer, "max_customer_boost_clocks/graphics_clock"),
    "power.current_draw_mw": Origin(_milliwatts, f"{_POWER}/instant_power_draw|power_draw"),
    "power.average_draw_mw": Origin(_milliwatts, f"{_POWER}/average_power_draw"),
    "power.default_limit_mw": Origin(_milliwatts, f"{_POWER}/default_power_limit"),
    "power.min_limit_mw": Origin(_milliwatts, f"{_POWER}/min_power_limit"),
    "power.max_limit_mw": Origin(_milliwatts, f"{_POWER}/max_power_limit"),
    "power.enforced_limit_mw": Origin(_milliwatts, f"{_POWER}/current_power_limit|power_limit"),
    "power.module.draw_mw": Origin(_milliwatts, f"{_MODULE}/instant_power_draw|power_draw"),
    "power.module.average_draw_mw": Origin(_milliwatts, f"{_MODULE}/average_power_draw"),
    "power.module.default_limit_mw": Origin(_milliwatts, f"{_MODULE}/default_power_limit"),
    "power.module.min_limit_mw": Origin(_milliwatts, f"{_MODULE}/min_power_limit"),
    "power.module.max_limit_mw": Origin(_milliwatts, f"{_MODULE}/max_power_limit"),
    "power.module.enforced_limit_mw": Origin(
        _milliwatts, f"{_MODULE}/current_power_limit|power_limit"
    ),
    "power.memory_draw_mw": Origin(
        _milliwatts, "gpu_memory_power_readings/average_power_draw|power_draw"
    ),
    "clocks.graphics_current": Origin(integer, "clocks/graphics_clock"),
    "clocks.memory_current": Origin(integer, "clocks/mem_clock"),
    "clocks.sm_current": Origin(integer, "clocks/sm_clock"),
    "clocks.video_current": Origin(integer, "clocks/video_clock"),
    "clocks.graphics_max": Origin(integer, "max_clocks/graphics_clock"),
    "clocks.memory_max": Origin(integer, "max_clocks/mem_clock"),
    "clocks.sm_max": Origin(integer, "max_clocks/sm_clock"),
    "clocks.video_max": Origin(integer, "max_clocks/video_clock"),
    "clocks.graphics_app": Origin(integer, "applications_clocks/graphics_clock"),
    "clocks.memory_app": Origin(integer, "applications_clocks/mem_clock"),
    "clocks.graphics_app_default": Origin(integer, "default_applications_clocks/graphics_clock"),
    "clocks.memory_app_default": Origin(integer, "default_applications_clocks/mem_clock"),
    "clocks.auto_boost": Origin(str, "clock_policy/auto_boost"),
    "clocks.auto_boost_default": Origin(str, "clock_policy/auto_boost_default"),
    "fabric.state": Origin(_fabric_state, "fabric/state"),
    "fabric.status": Origin(str, "fabric/status"),
    "fabric.clique_id": Origin(integer, "fabric/cliqueId"),
    "fabric.health_summary": Origin(str, "fabric/health/summary"),
    "fabric.health.degraded_bandwidth": Origin(_is_degraded, "fabric/health/bandwidth"),
    "fabric.health.route_recovery": Origin(str, "fabric/health/route_recovery_in_progress"),
    "fabric.health.route_unhealthy": Origin(str, "fabric/health/route_unhealthy"),
    "fabric.health.access_timeout_recovery": Origin(str, "fabric/health/access_timeout_recovery"),
    "fabric.health.incorrect_configuration": Origin(str, "fabric/health/incorrect_configuration"),
    "fabric.health.partition_assigned": Origin(str, "fabric/health/partition_assigned"),
}
# What names one card or one site.
IDENTIFIERS = {
    "uuid": Origin(str, "uuid"),
    "serial": Origin(str, "serial"),
    "pdi": Origin(str, "pdi"),
    "platform.chassis_serial_number": Origin(str, "platformInfo/chassis_serial_number"),
    "platform.fabric_guid": Origin(str, "platformInfo/gpu_fabric_guid"),
    "fabric.cluster_uuid": Origin(str, "fabric/clusterUuid"),
    "inforom.bbx_flush_at_us": Origin(_unix_microseconds, "inforom_bbx_flush/latest_timestamp"),
}
# Fields that would get a value if they were left out, so that a capture's N/A is kept.
KEPT_ABSENT = re.compile(
    r"serial|pdi|platform\.module_id|pcie\.(replay|.x_throughput).*|clocks\.customer_boost_max"
    r"|clocks_throttle_reasons\..*|utilization\.(encoder|decoder|jpeg|ofa)|power\.average_draw_mw"
    r"|ecc\.(errors\..*|sram\..*|.*_pending|unrepairable_memory)|remapped_rows\.\w+"
    r"|fabric\.health\.(?!partition).*"
)


class IdRange(NamedTuple):
    """The PCI device ids from `first_id` to the next range's, and what such cards usually are."""

    first_id: int
    architecture: str
    compute_major: int
    compute_minor: int


ID_RANGES = (
    IdRange(0x0000, "kepler", 3, 5),
    IdRange(0x1340, "maxwell", 5, 2),
    IdRange(0x15F0, "pascal", 6, 0),
    IdRange(0x1617, "maxwell", 5, 2),
    IdRange(0x1B00, "pascal", 6, 1),
    IdRange(0x1D81, "volta", 7, 0),
    IdRange(0x1E00, "turing", 7, 5),
    IdRange(0x20B0, "ampere", 8, 0),
    IdRange(0x2180, "turing", 7, 5),
    IdRange(0x2200, "ampere", 8, 6),
    IdRange(0x2300, "hopper", 9, 0),
    IdRange(0x2400, "ampere", 8, 6),
    IdRange(0x2680, "ada", 8, 9),
    IdRange(0x2900, "blackwell", 10, 0),
    IdRange(0x2B00, "blackwell", 12, 0),
    IdRange(0x3180, "blackwell", 10, 3),
)
