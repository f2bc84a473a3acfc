/* The fields of --query-gpu, with NVIDIA's names, aliases and units. */
#include "fields.h"

#define TEXT NULL
#define FORMAT(text) (&(const struct style){.format = text})
#define UNIT(name) (&(const struct style){.format = "%lld", .unit = name})
#define WORDS(list) (&(const struct style){.words = list})
#define NUMBER FORMAT("%lld")
#define MASK FORMAT("0x%016llX")
#define MODE WORDS("Disabled|Enabled")
#define YES_NO WORDS("No|Yes")
#define CONDITION WORDS("N/A|True|False")
#define WATTS (&(const struct style){.format = "%.2f", .unit = "W", .divisor = 1000})

#define ROW(names, style, how, getter, ...)                                                        \
    {names, style, read_##how, "nvmlDeviceGet" #getter, __VA_ARGS__}
#define OWN(names, style, how, ...) {names, style, read_##how, NULL, __VA_ARGS__}

#define PCI(name, format, member)                                                                  \
    OWN("pci." name, FORMAT(format), pci, offsetof(nvmlPciInfoExt_v1_t, member))
#define MEMORY(member) OWN("memory." #member, UNIT("MiB"), memory, offsetof(nvmlMemory_v2_t, member))
#define REASONS(name) "clocks_event_reasons." name " clocks_throttle_reasons." name
#define REASON(name, number)                                                                       \
    ROW(REASONS(name), WORDS("Not Active|Active"), bit, CurrentClocksEventReasons, number)
#define THROTTLED(name, id)                                                                        \
    OWN("clocks_event_reasons_counters." name,                                                     \
        (&(const struct style){.format = "%.0f", .unit = "us", .divisor = 1000}), by_id,           \
        NVML_FI_DEV_##id)
#define ECC(prefix, type, scope, name, location)                                                   \
    OWN("ecc.errors." prefix "." name, NUMBER, ecc, NVML_MEMORY_ERROR_TYPE_##type,                 \
        NVML_##scope##_ECC, NVML_MEMORY_LOCATION_##location)
#define ECC_COUNTERS(...)                                                                          \
    ECC(__VA_ARGS__, "device_memory", DRAM), ECC(__VA_ARGS__, "dram", DRAM),                       \
        ECC(__VA_ARGS__, "register_file", REGISTER_FILE), ECC(__VA_ARGS__, "l1_cache", L1_CACHE),  \
        ECC(__VA_ARGS__, "l2_cache", L2_CACHE), ECC(__VA_ARGS__, "texture_memory", TEXTURE_MEMORY),\
        ECC(__VA_ARGS__, "cbu", CBU), ECC(__VA_ARGS__, "sram", SRAM), ECC(__VA_ARGS__, "total", COUNT)
#define SRAM(name, member)                                                                         \
    OWN("ecc.errors.uncorrected." name, NUMBER, sram, offsetof(nvmlEccSramErrorStatus_v1_t, member))
#define BANKS(name, place)                                                                         \
    ROW("remapped_rows.histogram." name, NUMBER, member, RowRemapperHistogram, place)
#define CLOCK(names, getter, type) ROW(names, UNIT("MHz"), choice, getter, NVML_CLOCK_##type)
#define FABRIC(name, style, member)                                                                \
    OWN("fabric." name, style, fabric, offsetof(nvmlGpuFabricInfo_v3_t, member),                   \
        sizeof((nvmlGpuFabricInfo_v3_t *)0)->member)
#define PLATFORM(name, style, member)                                                              \
    OWN("platform." name, style, platform, offsetof(nvmlPlatformInfo_v2_t, member))

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
const struct field GPU_FIELDS[] = {
    OWN("timestamp", TEXT, timestamp),
    OWN("driver_version", TEXT, driver_version),
    OWN("count", NUMBER, count),
    ROW("name gpu_name", TEXT, text, Name),
    ROW("serial gpu_serial", TEXT, text, Serial),
    ROW("uuid gpu_uuid", TEXT, text, UUID),
    ROW("index", NUMBER, number, Index),
    OWN("compute_cap", TEXT, capability),
    ROW("vbios_version", TEXT, text, VbiosVersion),
    ROW("inforom.img inforom.image", TEXT, text, InforomImageVersion),
    OWN("inforom.oem", TEXT, inforom, NVML_INFOROM_OEM),
    OWN("inforom.ecc", TEXT, inforom, NVML_INFOROM_ECC),
    OWN("inforom.pwr inforom.power", TEXT, inforom, NVML_INFOROM_POWER),

    OWN("pci.bus_id gpu_bus_id", TEXT, pci),
    PCI("domain", "0x%04llX", domain),
    PCI("bus", "0x%02llX", bus),
    PCI("device", "0x%02llX", device),
    PCI("baseClass", "0x%llX", baseClass),
    PCI("subClass", "0x%llX", subClass),
    PCI("device_id", "0x%08llX", pciDeviceId),
    PCI("sub_device_id", "0x%08llX", pciSubSystemId),
    ROW("pcie.link.gen.current", NUMBER, number, CurrPcieLinkGeneration),
    ROW("pcie.link.gen.gpucurrent", NUMBER, number, CurrPcieLinkGeneration),
    ROW("pcie.link.gen.max", NUMBER, number, MaxPcieLinkGeneration),
    ROW("pcie.link.gen.gpumax", NUMBER, number, GpuMaxPcieLinkGeneration),
    ROW("pcie.link.gen.hostmax", NUMBER, number, MaxPcieLinkGeneration),
    ROW("pcie.link.width.current", NUMBER, number, CurrPcieLinkWidth),
    ROW("pcie.link.width.max", NUMBER, number, MaxPcieLinkWidth),

    ROW("display_mode", MODE, number, DisplayMode),
    ROW("display_attached", YES_NO, number, DisplayMode),
    ROW("display_active", MODE, number, DisplayActive),
    ROW("persistence_mode", MODE, number, PersistenceMode),
    ROW("compute_mode", WORDS("Default|Exclusive_Thread|Prohibited|Exclusive_Process"), number,
        ComputeMode),
    ROW("accounting.mode", MODE, number, AccountingMode),
    ROW("accounting.buffer_size", NUMBER, number, AccountingBufferSize),
    ROW("driver_model.current", WORDS("WDDM|TCC|MCDM"), pair, DriverModel, 0),
    ROW("driver_model.pending", WORDS("WDDM|TCC|MCDM"), pair, DriverModel, 1),
    ROW("gom.current gpu_operation_mode.current", WORDS("All On|Compute|Low Double Precision"), pair,
        GpuOperationMode, 0),
    ROW("gom.pending gpu_operation_mode.pending", WORDS("All On|Compute|Low Double Precision"), pair,
        GpuOperationMode, 1),
    ROW("mig.mode.current", MODE, pair, MigMode, 0),
    ROW("mig.mode.pending", MODE, pair, MigMode, 1),
    ROW("gsp.mode.current", MODE, pair, GspFirmwareMode, 0),
    ROW("gsp.mode.default", MODE, pair, GspFirmwareMode, 1),
    ROW("c2c.mode", MODE, member, C2cModeInfoV, 0),

    ROW("fan.speed", UNIT("%"), number, FanSpeed),
    ROW("pstate", FORMAT("P%lld"), number, PerformanceState),
    ROW(REASONS("supported"), MASK, mask, SupportedClocksEventReasons),
    ROW(REASONS("active"), MASK, mask, CurrentClocksEventReasons),
    REASON("gpu_idle", 0),
    REASON("applications_clocks_setting", 1),
    REASON("sw_power_cap", 2),
    REASON("hw_slowdown", 3),
    REASON("sync_boost", 4),
    REASON("sw_thermal_slowdown", 5),
    REASON("hw_thermal_slowdown", 6),
    REASON("hw_power_brake_slowdown", 7),
    THROTTLED("sw_power_cap", PERF_POLICY_POWER),
    THROTTLED("sync_boost", PERF_POLICY_SYNC_BOOST),
    THROTTLED("sw_thermal_slowdown", CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN),
    THROTTLED("hw_thermal_slowdown", CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN),
    THROTTLED("hw_power_brake_slowdown", CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN),

    MEMORY(total),
    MEMORY(reserved),
    MEMORY(used),
    MEMORY(free),
    ROW("utilization.gpu", UNIT("%"), member, UtilizationRates, 0),
    ROW("utilization.memory", UNIT("%"), member, UtilizationRates, 1),
    ROW("utilization.encoder", UNIT("%"), pair, EncoderUtilization, 0),
    ROW("utilization.decoder", UNIT("%"), pair, DecoderUtilization, 0),
    ROW("utilization.jpeg", UNIT("%"), pair, JpgUtilization, 0),
    ROW("utilization.ofa", UNIT("%"), pair, OfaUtilization, 0),
    OWN("encoder.stats.sessionCount", NUMBER, encoder, 0),
    OWN("encoder.stats.averageFps", NUMBER, encoder, 1),
    OWN("encoder.stats.averageLatency", NUMBER, encoder, 2),

    ROW("ecc.mode.current", MODE, pair, EccMode, 0),
    ROW("ecc.mode.pending", MODE, pair, EccMode, 1),
    ECC_COUNTERS("corrected.volatile", CORRECTED, VOLATILE),
    ECC_COUNTERS("corrected.aggregate", CORRECTED, AGGREGATE),
    ECC_COUNTERS("uncorrected.volatile", UNCORRECTED, VOLATILE),
    ECC_COUNTERS("uncorrected.aggregate", UNCORRECTED, AGGREGATE),
    SRAM("volatile.sram.parity", volatileUncParity),
    SRAM("volatile.sram.secded", volatileUncSecDed),
    SRAM("aggregate.sram.parity", aggregateUncParity),
    SRAM("aggregate.sram.secded", aggregateUncSecDed),
    OWN("ecc.errors.uncorrected.aggregate.sram.thresholdExceeded", YES_NO, sram),
    SRAM("aggregate.sram.l2", aggregateUncBucketL2),
    SRAM("aggregate.sram.sm", aggregateUncBucketSm),
    SRAM("aggregate.sram.mcu", aggregateUncBucketMcu),
    SRAM("aggregate.sram.pcie", aggregateUncBucketPcie),
    SRAM("aggregate.sram.other", aggregateUncBucketOther),
    OWN("retired_pages.single_bit_ecc.count retired_pages.sbe", NUMBER, by_id, NVML_FI_DEV_RETIRED_SBE),
    OWN("retired_pages.double_bit.count retired_pages.dbe", NUMBER, by_id, NVML_FI_DEV_RETIRED_DBE),
    ROW("retired_pages.pending", YES_NO, number, RetiredPagesPendingStatus),
    OWN("remapped_rows.correctable remapped_rows.sbe", NUMBER, by_id, NVML_FI_DEV_REMAPPED_COR),
    OWN("remapped_rows.uncorrectable remapped_rows.dbe", NUMBER, by_id, NVML_FI_DEV_REMAPPED_UNC),
    OWN("remapped_rows.pending", YES_NO, by_id, NVML_FI_DEV_REMAPPED_PENDING),
    OWN("remapped_rows.failure", YES_NO, by_id, NVML_FI_DEV_REMAPPED_FAILURE),
    OWN("gpu_recovery_action", WORDS("None|Reset|Reboot|Drain P2P|Drain and Reset"), by_id,
        NVML_FI_DEV_GET_GPU_RECOVERY_ACTION),
    BANKS("max", 0),
    BANKS("high", 1),
    BANKS("partial", 2),
    BANKS("low", 3),
    BANKS("none", 4),

    ROW("temperature.gpu", NUMBER, choice, Temperature, NVML_TEMPERATURE_GPU),
    OWN("temperature.gpu.tlimit", NUMBER, margin),
    OWN("temperature.memory", NUMBER, by_id, NVML_FI_DEV_MEMORY_TEMP),
    ROW("power.management", MODE, number, PowerManagementMode),
    ROW("power.draw", WATTS, number, PowerUsage),
    OWN("power.draw.average gpu.power.draw.average", WATTS, by_id, NVML_FI_DEV_POWER_AVERAGE),
    OWN("power.draw.instant gpu.power.draw.instant", WATTS, by_id, NVML_FI_DEV_POWER_INSTANT),
    ROW("power.limit gpu.power.requested_limit", WATTS, number, PowerManagementLimit),
    ROW("enforced.power.limit gpu.power.current_limit", WATTS, number, EnforcedPowerLimit),
    ROW("power.default_limit gpu.power.default_limit", WATTS, number, PowerManagementDefaultLimit),
    ROW("power.min_limit gpu.power.min_limit", WATTS, pair, PowerManagementLimitConstraints, 0),
    ROW("power.max_limit gpu.power.max_limit", WATTS, pair, PowerManagementLimitConstraints, 1),

    CLOCK("clocks.current.graphics clocks.gr", ClockInfo, GRAPHICS),
    CLOCK("clocks.current.sm clocks.sm", ClockInfo, SM),
    CLOCK("clocks.current.memory clocks.mem", ClockInfo, MEM),
    CLOCK("clocks.current.video clocks.video", ClockInfo, VIDEO),
    CLOCK("clocks.applications.graphics clocks.applications.gr", ApplicationsClock, GRAPHICS),
    CLOCK("clocks.applications.memory clocks.applications.mem", ApplicationsClock, MEM),
    CLOCK("clocks.default_applications.graphics clocks.default_applications.gr",
          DefaultApplicationsClock, GRAPHICS),
    CLOCK("clocks.default_applications.memory clocks.default_applications.mem",
          DefaultApplicationsClock, MEM),
    CLOCK("clocks.max.graphics clocks.max.gr", MaxClockInfo, GRAPHICS),
    CLOCK("clocks.max.sm", MaxClockInfo, SM),
    CLOCK("clocks.max.memory clocks.max.mem", MaxClockInfo, MEM),

    FABRIC("state", WORDS("N/A|Not Started|In Progress|Completed"), state),
    FABRIC("status", WORDS("Success"), status),
    FABRIC("cliqueId", NUMBER, cliqueId),
    OWN("fabric.clusterUuid", TEXT, cluster),
    FABRIC("health.summary", WORDS("N/A|Healthy|Unhealthy|Limited Capacity"), healthSummary),
    OWN("fabric.health.bandwidth", WORDS("N/A|Degraded|Full"), fabric_health, 0, 3),
    OWN("fabric.health.route_recovery_in_progress", CONDITION, fabric_health, 2, 3),
    OWN("fabric.health.route_unhealthy", CONDITION, fabric_health, 4, 3),
    OWN("fabric.health.access_timeout_recovery", CONDITION, fabric_health, 6, 3),
    OWN("fabric.health.incorrect_configuration",
        WORDS("N/A|None|Incorrect SystemGuid|Incorrect Chassis Serial Number|No Partition|"
              "Insufficient NVLink Resources|Incompatible GPU Firmware|Invalid Location|"
              "GPU State Invalid"),
        fabric_health, 8, 15),
    OWN("platform.chassis_serial_number", TEXT, platform),
    PLATFORM("slot_number", NUMBER, slotNumber),
    PLATFORM("tray_index", NUMBER, trayIndex),
    PLATFORM("host_id", NUMBER, hostId),
    PLATFORM("peer_type", WORDS("Direct Connected|Switch Connected"), peerType),
    PLATFORM("module_id", NUMBER, moduleId),
    {NULL},
};
