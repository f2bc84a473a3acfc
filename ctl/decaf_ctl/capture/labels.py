"""The XML element for each label of `nvidia-smi -q`, so that both forms give one tree."""

from __future__ import annotations

import re

from decaf_ctl.capture import sources


def _table(prefix: str, pairs: str) -> dict[str, str]:
    split = (pair.partition("=") for pair in pairs.split())
    return {label: prefix + (tag or label) for label, _, tag in split}


_CLOCKS = _table("", "graphics=graphics_clock sm=sm_clock memory=mem_clock video=video_clock")
_POWER = _table("", "instantaneous_power_draw=instant_power_draw")
_SESSIONS = _table("", "active_sessions=session_count")
_PLACES = _table("", "texture_shared=texture_shm")
_SRAM = _table("", "sram_uncorrectable_sec_ded=sram_uncorrectable_secded")

# By the element of the section that a label is in. Other labels are their element's name already.
_TAGS = {
    "gpu": _table(
        "",
        "serial_number=serial gpu_uuid=uuid gpu_pdi=pdi module_id=gpu_module_id"
        " mig_device=mig_devices/mig_device platform_info=platformInfo gpu_c2c_mode=c2c_mode"
        " inforom_bbx_object_flush=inforom_bbx_flush clocks_throttle_reasons=clocks_event_reasons"
        " grid_licensed_product=vgpu_software_licensed_product",
    ),
    "mig_device": _table(
        "", "shared_fb_memory_usage=fb_memory_usage shared_bar1_memory=bar1_memory_usage"
    )
    | {"bar1_memory": "bar1_memory_usage"},
    "vgpu_software_licensed_product": _table("", "product_name=licensed_product_name"),
    "inforom_version": _table("", "image_version=img_version power_management_object=pwr_object"),
    **{
        section: _table("", f"current=current_{word} pending=pending_{word}")
        for section, word in (
            ("mig_mode", "mig"),
            ("driver_model", "dm"),
            ("gpu_operation_mode", "gom"),
            ("dram_encryption_mode", "dram_encryption"),
            ("ecc_mode", "ecc"),
        )
    },
    "pci": _table(
        "pci_",
        "device_id bus_id sub_system_id gpu_link_info base_classcode=base_class"
        " sub_classcode=sub_class",
    )
    | _table(
        "",
        "replays_since_reset=replay_counter replay_number_rollovers=replay_rollover_counter"
        " tx_throughput=tx_util rx_throughput=rx_util",
    ),
    "pcie_generation": _table(
        "",
        "max=max_link_gen current=current_link_gen device_max=max_device_link_gen"
        " host_max=max_host_link_gen",
    ),
    "link_width": _table("", "max=max_link_width current=current_link_width"),
    "clocks_event_reasons": _table(
        "clocks_event_reason_",
        "idle=gpu_idle applications_clocks_setting sw_power_cap hw_slowdown hw_thermal_slowdown"
        " hw_power_brake_slowdown sync_boost sw_thermal_slowdown"
        " display_clock_setting=display_clocks_setting",
    ),
    "clocks_event_reasons_counters": _table(
        "clocks_event_reasons_counters_",
        "sw_power_capping=sw_power_cap sync_boost sw_thermal_slowdown=sw_therm_slowdown"
        " hw_thermal_slowdown=hw_therm_slowdown hw_power_braking=hw_power_brake",
    ),
    "utilization": {x: f"{x}_util" for x in ("gpu", "memory", "encoder", "decoder", "jpeg", "ofa")},
    **dict.fromkeys(("encoder_stats", "fbc_stats"), _SESSIONS),
    **dict.fromkeys(("volatile", "aggregate"), _SRAM),
    **dict.fromkeys(("single_bit", "double_bit"), _PLACES),
    "retired_pages": _table(
        "",
        "single_bit_ecc=multiple_single_bit_retirement/retired_count"
        " double_bit_ecc=double_bit_retirement/retired_count"
        " pending_page_blacklist=pending_retirement",
    ),
    "remapped_rows": _table(
        "remapped_row_",
        "correctable_error=corr uncorrectable_error=unc inactive_correctable_error=corr_inactive"
        " inactive_uncorrectable_error=unc_inactive pending remapping_failure_occurred=failure",
    )
    | {"bank_remap_availability_histogram": "row_remapper_histogram"},
    "row_remapper_histogram": _table("row_remapper_histogram_", "max high partial low none"),
    "temperature": _table(
        "gpu_temp_",
        "gpu_t_limit_temp=tlimit gpu_shutdown_temp=max_threshold gpu_slowdown_temp=slow_threshold"
        " gpu_max_operating_temp=max_gpu_threshold memory_max_operating_temp=max_mem_threshold"
        " gpu_shutdown_t_limit_temp=max_tlimit_threshold"
        " gpu_slowdown_t_limit_temp=slow_tlimit_threshold"
        " memory_max_operating_t_limit_temp=max_mem_tlimit_threshold",
    )
    | _table("", "gpu_current_temp=gpu_temp memory_current_temp=memory_temp"),
    **dict.fromkeys(("gpu_power_readings", "module_power_readings"), _POWER),
    **dict.fromkeys(("clocks", "max_clocks", "max_customer_boost_clocks"), _CLOCKS),
    **dict.fromkeys(("applications_clocks", "default_applications_clocks"), _CLOCKS),
    "fabric": _table("", "cliqueid=cliqueId clusteruuid=clusterUuid"),
}


_READ = {
    (section, tag)
    for where, _ in sources.SOURCES.values()
    for path in where.split()
    for above, below in zip(path.split("/"), path.split("/")[1:])
    for section in above.split("|")
    for tag in below.split("|")
}


def belongs_in(section: str, label: str) -> bool:
    """Whether a profile takes a value from that label of that section."""
    return _name(label) in _TAGS.get(section, ()) or (section, _name(label)) in _READ


def path_of(section: str, label: str) -> str:
    """The element under `section`'s, which may be two levels down, such as a/b."""
    return _TAGS.get(section, {}).get(_name(label), _name(label))


def _name(label: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", label.lower())
