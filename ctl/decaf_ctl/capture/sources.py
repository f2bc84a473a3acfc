"""Where a capture has each field of a GPU, in every version of nvidia-smi's schema."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timezone

from decaf_model.spec import enums

Convert = Callable[[str], object]


def number(text: str) -> float:
    """Such as 49.68 W or 16x. Some locales print a decimal comma."""
    found = re.match(r"-?\d{1,18}([.,]\d{1,9})?", text)
    if not found:
        raise ValueError
    return float(found[0].replace(",", "."))


def whole(text: str) -> int:
    return int(number(text))


def _milliwatts(text: str) -> int:
    return round(number(text) * 1000)


def _bytes(text: str) -> int:
    return whole(text) << 20


def _hex(text: str) -> int:
    return int(text[:16], 16)


def _active(text: str) -> bool:
    return text.lower() == "active"


def _microseconds(text: str) -> int:
    """A capture names no time zone, so its times are taken as UTC."""
    moment = datetime.strptime(text, "%Y/%m/%d %H:%M:%S.%f").replace(tzinfo=timezone.utc)
    return round(moment.timestamp() * 1e6)


def _action(text: str) -> str:
    return {"reset": "gpu_reset", "reboot": "node_reboot"}.get(text.lower(), text)


def _atomics(text: str) -> int:
    return sum(1 << bit for bit, name in enumerate(enums.PCIE_ATOMICS) if name in text.split())


def _under(
    field: str, element: str, convert: Convert, pairs: str
) -> dict[str, tuple[str, Convert]]:
    """`pairs` has key=element, or one word where the two are the same."""
    split = (pair.partition("=") for pair in pairs.split())
    return {field + key: (element + (tag or key), convert) for key, _, tag in split}


_LINK = "pci/pci_gpu_link_info/"
_LIMITS = "default_limit_mw=default_power_limit min_limit_mw=min_power_limit"
_LIMITS += " max_limit_mw=max_power_limit enforced_limit_mw=current_power_limit|power_limit"
_DRAW = "instant_power_draw|power_draw average_draw_mw=average_power_draw"
_LICENCE = "vgpu_software_licensed_product|grid_licensed_product/"
_SESSIONS = "session_count average_fps average_latency_us=average_latency"
_PLACES = "register_file l1_cache l2_cache texture_memory texture_shared=texture_shm cbu total"
_REASONS = "clocks_event_reasons|clocks_throttle_reasons"

SOURCES: dict[str, tuple[str, Convert]] = {
    **_under(
        "",
        "",
        str,
        "name=product_name brand=product_brand architecture=product_architecture persistence_mode"
        " compute_mode addressing_mode sparse_operation_mode vbios_version board_part_number"
        " gpu_part_number performance_state egm=capabilities/egm display.active=display_active"
        " display.mode=display_mode|display_attached accounting.mode=accounting_mode"
        " gsp_firmware.version=gsp_firmware_version pci.bus_id=pci/pci_bus_id",
    ),
    **_under("", "", whole, "minor_number accounting.buffer_size=accounting_mode_buffer_size"),
    **_under("", "", str, "multi_gpu_board=multigpu_board"),
    "board_id": ("board_id", _hex),
    "recovery_action": ("gpu_recovery_action", _action),
    "virtualization.licensed_product": (f"{_LICENCE}licensed_product_name", str),
    "virtualization.licensed": (f"{_LICENCE}license_status", lambda x: x.startswith("Licensed")),
    **_under("pci.", "pci/pci_", _hex, "base_class sub_class"),
    **_under("mig.", "mig_mode/", str, "mode_current=current_mig mode_pending=pending_mig"),
    **_under("ecc.", "ecc_mode/", str, "mode_current=current_ecc mode_pending=pending_ecc"),
    **_under("driver_model.", "driver_model/", str, "current=current_dm pending=pending_dm"),
    **_under(
        "gpu_operation_mode.", "gpu_operation_mode/", str, "current=current_gom pending=pending_gom"
    ),
    **_under(
        "dram_encryption.",
        "dram_encryption_mode/",
        str,
        "mode_current=current_dram_encryption mode_pending=pending_dram_encryption",
    ),
    **_under(
        "virtualization.",
        "gpu_virtualization_mode/",
        str,
        "mode=virtualization_mode host_vgpu_mode",
    ),
    **_under(
        "inforom.",
        "inforom_version/",
        str,
        "image_version=img_version oem_object ecc_object pwr_object",
    ),
    "inforom.bbx_flush_duration_us": ("inforom_bbx_flush/latest_duration", whole),
    **_under("platform.", "platformInfo/", str, "slot_number tray_index host_id peer_type"),
    "platform.module_id": ("gpu_module_id platformInfo/module_id", whole),
    **_under("pci.", "pci/", _hex, "device_id=pci_device_id subsystem_id=pci_sub_system_id"),
    **_under(
        "pcie.",
        f"{_LINK}*/",
        whole,
        "max_link_gen current_link_gen device_max_link_gen=max_device_link_gen"
        " host_max_link_gen=max_host_link_gen max_link_width current_link_width",
    ),
    **_under(
        "pcie.",
        "pci/",
        whole,
        "replay_counter replay_rollover_counter "
        "tx_throughput_kbps=tx_util rx_throughput_kbps=rx_util",
    ),
    **_under("pcie.atomics_", "pci/atomic_caps_", _atomics, "inbound outbound"),
    "fan.speed_percent": ("fan_speed", whole),
    **{
        f"clocks_throttle_reasons.{reason}": (
            f"{_REASONS}/clocks_event_reason_{reason}|clocks_throttle_reason_{reason}",
            _active,
        )
        for reason in enums.THROTTLE_REASONS
    },
    **_under(
        "clocks_throttle_reasons.counters.",
        "clocks_event_reasons_counters/clocks_event_reasons_counters_",
        whole,
        "sw_power_cap_us=sw_power_cap sync_boost_us=sync_boost"
        " sw_thermal_slowdown_us=sw_therm_slowdown hw_thermal_slowdown_us=hw_therm_slowdown"
        " hw_power_brake_slowdown_us=hw_power_brake",
    ),
    **_under(
        "memory.",
        "fb_memory_usage/",
        _bytes,
        "total_bytes=total reserved_bytes=reserved used_bytes=used free_bytes=free",
    ),
    **_under(
        "bar1_memory.",
        "bar1_memory_usage/",
        _bytes,
        "total_bytes=total used_bytes=used free_bytes=free",
    ),
    **{
        f"utilization.{unit}": (f"utilization/{unit}_util", whole)
        for unit in ("gpu", "memory", "encoder", "decoder", "jpeg", "ofa")
    },
    **_under("encoder_stats.", "encoder_stats/", whole, _SESSIONS),
    **_under("fbc_stats.", "fbc_stats/", whole, _SESSIONS),
    **{
        path: source
        for scope in ("volatile", "aggregate")
        for path, source in _under(
            "ecc.",
            f"ecc_errors/{scope}/",
            whole,
            f"sram.{scope}.correctable=sram_correctable"
            f" sram.{scope}.uncorrectable_parity=sram_uncorrectable_parity"
            f" sram.{scope}.uncorrectable_secded=sram_uncorrectable_secded|sram_uncorrectable",
        ).items()
    },
    **{
        path: source
        for scope in ("volatile", "aggregate")
        for bits in ("single_bit", "double_bit")
        for path, source in _under(
            f"ecc.errors.{scope}.{bits}.", f"ecc_errors/{scope}/{bits}/", whole, _PLACES
        ).items()
    },
    **{
        f"ecc.errors.{scope}.{bits}.device_memory": (
            f"ecc_errors/{scope}/dram_{kind} ecc_errors/{scope}/{bits}/device_memory",
            whole,
        )
        for scope in ("volatile", "aggregate")
        for bits, kind in (("single_bit", "correctable"), ("double_bit", "uncorrectable"))
    },
    "ecc.sram.threshold_exceeded": ("ecc_errors/aggregate/sram_threshold_exceeded", str),
    **_under(
        "ecc.sram.uncorrectable_sources.",
        "ecc_errors/aggregate_uncorrectable_sram_sources/sram_",
        whole,
        " ".join(enums.SRAM_SOURCES),
    ),
    **_under(
        "ecc.", "ecc_errors/", str, "channel_repair_pending tpc_repair_pending unrepairable_memory"
    ),
    "retired_pages.single_bit_retirement.count": (
        "retired_pages/multiple_single_bit_retirement/retired_count",
        whole,
    ),
    "retired_pages.double_bit_retirement.count": (
        "retired_pages/double_bit_retirement/retired_count",
        whole,
    ),
    **_under("retired_pages.", "retired_pages/", str, "pending_blacklist pending_retirement"),
    **_under(
        "remapped_rows.",
        "remapped_rows/remapped_row_",
        str,
        "correctable=corr uncorrectable=unc pending failure_occurred=failure"
        " correctable_inactive=corr_inactive uncorrectable_inactive=unc_inactive",
    ),
    **_under(
        "remapped_rows.availability_histogram.",
        "remapped_rows/row_remapper_histogram/row_remapper_histogram_",
        whole,
        "max high partial low none",
    ),
    **_under(
        "thermal.",
        "temperature/",
        whole,
        "temperature_gpu_c=gpu_temp temperature_memory_c=memory_temp"
        " shutdown_threshold_c=gpu_temp_max_threshold slowdown_threshold_c=gpu_temp_slow_threshold"
        " max_operating_c=gpu_temp_max_gpu_threshold max_memory_c=gpu_temp_max_mem_threshold"
        " target_temperature_c=gpu_target_temperature",
    ),
    **_under(
        "thermal.",
        "supported_gpu_target_temp/gpu_target_temp_",
        whole,
        "target_min_c=min target_max_c=max",
    ),
    "power.edpp_multiplier_percent": ("edpp_multiplier", whole),
    "clocks.customer_boost_max": ("max_customer_boost_clocks/graphics_clock", whole),
    **_under(
        "power.",
        "gpu_power_readings|power_readings/",
        _milliwatts,
        f"current_draw_mw={_DRAW} {_LIMITS}",
    ),
    **_under("power.module.", "module_power_readings/", _milliwatts, f"draw_mw={_DRAW} {_LIMITS}"),
    "power.memory_draw_mw": (
        "gpu_memory_power_readings/average_power_draw|power_draw",
        _milliwatts,
    ),
    **{
        f"clocks.{domain}_{which}": (f"{block}/{tag}_clock", whole)
        for which, block, count in (
            ("current", "clocks", 4),
            ("max", "max_clocks", 4),
            ("app", "applications_clocks", 2),
            ("app_default", "default_applications_clocks", 2),
        )
        for domain, tag in (
            ("graphics", "graphics"),
            ("memory", "mem"),
            ("sm", "sm"),
            ("video", "video"),
        )[:count]
    },
    **_under("clocks.", "clock_policy/", str, "auto_boost auto_boost_default"),
    "fabric.state": ("fabric/state", lambda text: "auto" if text == "Completed" else text),
    "fabric.status": ("fabric/status", str),
    "fabric.clique_id": ("fabric/cliqueId", whole),
    "fabric.health_summary": ("fabric/health/summary", str),
    "fabric.health.degraded_bandwidth": ("fabric/health/bandwidth", lambda text: text != "Full"),
    **_under(
        "fabric.health.",
        "fabric/health/",
        str,
        "route_recovery=route_recovery_in_progress route_unhealthy access_timeout_recovery"
        " incorrect_configuration partition_assigned",
    ),
}
# What names one card or one site.
IDENTIFIERS: dict[str, tuple[str, Convert]] = {
    **_under(
        "",
        "",
        str,
        "uuid serial pdi platform.chassis_serial_number=platformInfo/chassis_serial_number"
        " platform.fabric_guid=platformInfo/gpu_fabric_guid fabric.cluster_uuid=fabric/clusterUuid",
    ),
    "inforom.bbx_flush_at_us": ("inforom_bbx_flush/latest_timestamp", _microseconds),
}
# Fields that would get a value if they were left out, so that a capture's N/A is kept.
KEPT_ABSENT = re.compile(
    r"serial|pdi|platform\.module_id|pcie\.(replay|.x_throughput).*|clocks\.customer_boost_max"
    r"|clocks_throttle_reasons\..*|utilization\.(encoder|decoder|jpeg|ofa)|power\.average_draw_mw"
    r"|ecc\.(errors\..*|sram\..*|.*_pending|unrepairable_memory)|remapped_rows\.\w+"
    r"|fabric\.health\.(?!partition).*"
)
# The first PCI device id of each architecture's range, and its usual compute capability.
ARCHITECTURES = (
    (0x0000, "kepler", 3, 5),
    (0x1340, "maxwell", 5, 2),
    (0x15F0, "pascal", 6, 0),
    (0x1617, "maxwell", 5, 2),
    (0x1B00, "pascal", 6, 1),
    (0x1D81, "volta", 7, 0),
    (0x1E00, "turing", 7, 5),
    (0x20B0, "ampere", 8, 0),
    (0x2180, "turing", 7, 5),
    (0x2200, "ampere", 8, 6),
    (0x2300, "hopper", 9, 0),
    (0x2400, "ampere", 8, 6),
    (0x2680, "ada", 8, 9),
    (0x2900, "blackwell", 10, 0),
    (0x2B00, "blackwell", 12, 0),
    (0x3180, "blackwell", 10, 3),
)
