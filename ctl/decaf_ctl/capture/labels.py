"""The XML element for each label of `nvidia-smi -q`, so that both forms give one tree."""

from __future__ import annotations

import re
from itertools import product

from decaf_ctl.capture import sources

_CLOCKS = {
    "graphics": "graphics_clock",
    "sm": "sm_clock",
    "memory": "mem_clock",
    "video": "video_clock",
}
_POWER = {"instantaneous_power_draw": "instant_power_draw"}
_SESSIONS = {"active_sessions": "session_count"}
_ECC_LOCATIONS = {"texture_shared": "texture_shm"}
_SRAM = {"sram_uncorrectable_sec_ded": "sram_uncorrectable_secded"}

# By the element of the section that a label is in. Other labels are their element's name already.
_TAGS = {
    "gpu": {
        "serial_number": "serial",
        "gpu_uuid": "uuid",
        "gpu_pdi": "pdi",
        "module_id": "gpu_module_id",
        "mig_device": "mig_devices/mig_device",
        "platform_info": "platformInfo",
        "gpu_c2c_mode": "c2c_mode",
        "inforom_bbx_object_flush": "inforom_bbx_flush",
        "clocks_throttle_reasons": "clocks_event_reasons",
        "grid_licensed_product": "vgpu_software_licensed_product",
    },
    "mig_device": {
        "shared_fb_memory_usage": "fb_memory_usage",
        "shared_bar1_memory": "bar1_memory_usage",
        "bar1_memory": "bar1_memory_usage",
    },
    "vgpu_software_licensed_product": {"product_name": "licensed_product_name"},
    "inforom_version": {"image_version": "img_version", "power_management_object": "pwr_object"},
    "mig_mode": {"current": "current_mig", "pending": "pending_mig"},
    "driver_model": {"current": "current_dm", "pending": "pending_dm"},
    "gpu_operation_mode": {"current": "current_gom", "pending": "pending_gom"},
    "dram_encryption_mode": {
        "current": "current_dram_encryption",
        "pending": "pending_dram_encryption",
    },
    "ecc_mode": {"current": "current_ecc", "pending": "pending_ecc"},
    "pci": {
        "device_id": "pci_device_id",
        "bus_id": "pci_bus_id",
        "sub_system_id": "pci_sub_system_id",
        "gpu_link_info": "pci_gpu_link_info",
        "base_classcode": "pci_base_class",
        "sub_classcode": "pci_sub_class",
        "replays_since_reset": "replay_counter",
        "replay_number_rollovers": "replay_rollover_counter",
        "tx_throughput": "tx_util",
        "rx_throughput": "rx_util",
    },
    "pcie_generation": {
        "max": "max_link_gen",
        "current": "current_link_gen",
        "device_max": "max_device_link_gen",
        "host_max": "max_host_link_gen",
    },
    "link_width": {"max": "max_link_width", "current": "current_link_width"},
    "clocks_event_reasons": {
        "idle": "clocks_event_reason_gpu_idle",
        "applications_clocks_setting": "clocks_event_reason_applications_clocks_setting",
        "sw_power_cap": "clocks_event_reason_sw_power_cap",
        "hw_slowdown": "clocks_event_reason_hw_slowdown",
        "hw_thermal_slowdown": "clocks_event_reason_hw_thermal_slowdown",
        "hw_power_brake_slowdown": "clocks_event_reason_hw_power_brake_slowdown",
        "sync_boost": "clocks_event_reason_sync_boost",
        "sw_thermal_slowdown": "clocks_event_reason_sw_thermal_slowdown",
        "display_clock_setting": "clocks_event_reason_display_clocks_setting",
    },
    "clocks_event_reasons_counters": {
        "sw_power_capping": "clocks_event_reasons_counters_sw_power_cap",
        "sync_boost": "clocks_event_reasons_counters_sync_boost",
        "sw_thermal_slowdown": "clocks_event_reasons_counters_sw_therm_slowdown",
        "hw_thermal_slowdown": "clocks_event_reasons_counters_hw_therm_slowdown",
        "hw_power_braking": "clocks_event_reasons_counters_hw_power_brake",
    },
    "utilization": {
        "gpu": "gpu_util",
        "memory": "memory_util",
        "encoder": "encoder_util",
        "decoder": "decoder_util",
        "jpeg": "jpeg_util",
        "ofa": "ofa_util",
    },
    "encoder_stats": _SESSIONS,
    "fbc_stats": _SESSIONS,
    "volatile": _SRAM,
    "aggregate": _SRAM,
    "single_bit": _ECC_LOCATIONS,
    "double_bit": _ECC_LOCATIONS,
    "retired_pages": {
        "single_bit_ecc": "multiple_single_bit_retirement/retired_count",
        "double_bit_ecc": "double_bit_retirement/retired_count",
        "pending_page_blacklist": "pending_retirement",
    },
    "remapped_rows": {
        "correctable_error": "remapped_row_corr",
        "uncorrectable_error": "remapped_row_unc",
        "inactive_correctable_error": "remapped_row_corr_inactive",
        "inactive_uncorrectable_error": "remapped_row_unc_inactive",
        "pending": "remapped_row_pending",
        "remapping_failure_occurred": "remapped_row_failure",
        "bank_remap_availability_histogram": "row_remapper_histogram",
    },
    "row_remapper_histogram": {
        "max": "row_remapper_histogram_max",
        "high": "row_remapper_histogram_high",
        "partial": "row_remapper_histogram_partial",
        "low": "row_remapper_histogram_low",
        "none": "row_remapper_histogram_none",
    },
    "temperature": {
        "gpu_t_limit_temp": "gpu_temp_tlimit",
        "gpu_shutdown_temp": "gpu_temp_max_threshold",
        "gpu_slowdown_temp": "gpu_temp_slow_threshold",
        "gpu_max_operating_temp": "gpu_temp_max_gpu_threshold",
        "memory_max_operating_temp": "gpu_temp_max_mem_threshold",
        "gpu_shutdown_t_limit_temp": "gpu_temp_max_tlimit_threshold",
        "gpu_slowdown_t_limit_temp": "gpu_temp_slow_tlimit_threshold",
        "memory_max_operating_t_limit_temp": "gpu_temp_max_mem_tlimit_threshold",
        "gpu_current_temp": "gpu_temp",
        "memory_current_temp": "memory_temp",
    },
    "gpu_power_readings": _POWER,
    "module_power_readings": _POWER,
    "clocks": _CLOCKS,
    "max_clocks": _CLOCKS,
    "max_customer_boost_clocks": _CLOCKS,
    "applications_clocks": _CLOCKS,
    "default_applications_clocks": _CLOCKS,
    "fabric": {"cliqueid": "cliqueId", "clusteruuid": "clusterUuid"},
}


def _parents_and_children() -> set[tuple[str, str]]:
    """Return each pair of a tag and its child's that is on the way to a field of a profile."""
    pairs: set[tuple[str, str]] = set()
    for origin in sources.ORIGINS.values():
        for path in origin.paths:
            steps = path.split("/")
            for parent, child in zip(steps, steps[1:]):
                pairs.update(product(parent.split("|"), child.split("|")))
    return pairs


_IMPORTED = _parents_and_children()


def belongs_in(section: str, label: str) -> bool:
    """Return whether a profile takes a value from that label of that section."""
    name = _snake_case(label)
    return name in _TAGS.get(section, {}) or (section, name) in _IMPORTED


def path_of(section: str, label: str) -> str:
    """Return a label's element under `section`'s. It may be two levels down, such as a/b."""
    name = _snake_case(label)
    return _TAGS.get(section, {}).get(name, name)


def _snake_case(label: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", label.lower())
