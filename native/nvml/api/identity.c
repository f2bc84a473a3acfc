/* What a GPU is. */
#include "dynamic.h"
#include "mig.h"

#define FIRST_IRQ 128 /* As in decaf_agent/simulators/procfs.py. */
#define GSP_VERSION_SIZE 64

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *out, unsigned size) {
    ANSWER(FACT, device, out,
           is_gpu_handle(device) ? put_text(view, gpu->name, out, size)
                                 : decaf_put_mig_name(view, device, out, size));
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *out, unsigned size) {
    ANSWER(FACT, device, out,
           is_gpu_handle(device) ? put_text(view, gpu->uuid, out, size)
                                 : decaf_put_mig_uuid(view, device, out, size));
}

TEXT_GETTER(nvmlDeviceGetSerial, gpu->serial)
TEXT_GETTER(nvmlDeviceGetBoardPartNumber, gpu->board_part_number)
TEXT_GETTER(nvmlDeviceGetVbiosVersion, gpu->vbios_version)
TEXT_GETTER(nvmlDeviceGetInforomImageVersion, gpu->inforom_image_version)

GETTER(nvmlDeviceGetBrand, FACT, unsigned, gpu->brand)
GETTER(nvmlDeviceGetArchitecture, FACT, unsigned, gpu->architecture)
GETTER(nvmlDeviceGetMinorNumber, FACT, unsigned, gpu->minor_number)
GETTER(nvmlDeviceGetNumGpuCores, FACT, unsigned, gpu->num_gpu_cores)
GETTER(nvmlDeviceGetModuleId, FACT, unsigned, gpu->platform_module_id)
GETTER(nvmlDeviceGetMultiGpuBoard, FACT, unsigned, SLOT_OR_IMPLIED(multi_gpu_board, false))
GETTER(nvmlDeviceGetBoardId, FACT, unsigned,
       SLOT_OR_IMPLIED(board_id, (unsigned)gpu->pci_domain << 16 | (unsigned)gpu->pci_bus << 8 |
                                     (unsigned)gpu->pci_slot))

PAIR_GETTER(nvmlDeviceGetCudaComputeCapability, FACT, int, gpu->compute_capability_major,
            gpu->compute_capability_minor)
PAIR_GETTER(nvmlDeviceGetGspFirmwareMode, FACT, unsigned, gpu->gsp_firmware_mode, ABSENT)

nvmlReturn_t nvmlDeviceGetGspFirmwareVersion(nvmlDevice_t device, char *out) {
    ANSWER(FACT, device, out, put_text(view, gpu->gsp_firmware_version, out, GSP_VERSION_SIZE));
}

static decaf_span inforom(gpu_t *gpu, unsigned object) {
    switch (object) {
    case NVML_INFOROM_OEM:
        return gpu->inforom_oem_object;
    case NVML_INFOROM_ECC:
        return gpu->inforom_ecc_object;
    case NVML_INFOROM_POWER:
        return gpu->inforom_pwr_object;
    default:
        return 0;
    }
}

nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t device, unsigned object, char *out,
                                         unsigned size) {
    ANSWER(FACT, device, out && object < NVML_INFOROM_COUNT,
           put_text(view, inforom(gpu, object), out, size));
}

/* Store the GPU's place in its chassis. Older GPUs have one only if the profile describes it. */
static nvmlReturn_t put_platform(const struct view *view, nvmlPlatformInfo_v2_t *out) {
    gpu_t *gpu = view->gpu;
    nvmlPlatformInfo_v2_t platform = {
        .version = out->version,
        .slotNumber = or_else(gpu->platform_slot_number, 0),
        .trayIndex = or_else(gpu->platform_tray_index, 0),
        .hostId = or_else(gpu->platform_host_id, 1),
        .peerType = or_else(gpu->platform_peer_type, 0),
        .moduleId = or_else(gpu->platform_module_id, 0),
    };
    /* Version 1 has the same members under other names. */
    if (out->version != VERSION_OF(*out, 1) && out->version != VERSION_OF(*out, 2))
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    bool is_described = gpu->platform_chassis_serial_number ||
                        gpu->platform_slot_number != ABSENT || gpu->platform_tray_index != ABSENT ||
                        gpu->platform_host_id != ABSENT || gpu->platform_peer_type != ABSENT;
    int64_t guid = OPTIONAL_SLOT(platform_fabric_guid);
    bool always_has_platform =
        gpu->architecture >= DECAF_ARCHITECTURE_HOPPER ||
        (gpu->architecture == DECAF_ARCHITECTURE_ADA && gpu->platform_module_id != ABSENT);
    if (!is_described && !always_has_platform && guid == ABSENT) return NVML_ERROR_NOT_SUPPORTED;
    if (guid != ABSENT) memcpy(platform.ibGuid, &guid, sizeof guid);
    put_text(view, gpu->platform_chassis_serial_number, (char *)platform.chassisSerialNumber,
             sizeof platform.chassisSerialNumber);
    *out = platform;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPlatformInfo(nvmlDevice_t device, nvmlPlatformInfo_v2_t *out) {
    ANSWER(FACT, device, out, put_platform(view, out));
}

nvmlReturn_t nvmlDeviceGetHostname_v1(nvmlDevice_t device, nvmlHostname_v1_t *out) {
    ANSWER(FACT, device, out,
           put_text(view, OPTIONAL_SLOT_OR(platform_hostname, 0), out->value, sizeof out->value));
}

GETTER(nvmlDeviceGetIrqNum, FACT, unsigned, FIRST_IRQ + (gpu_handle_of(device) - decaf_handles))
GETTER(nvmlDeviceGetInforomConfigurationChecksum, FACT, unsigned, gpu->inforom_checksum)

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) {
    ANSWER(FACT, device, true,
           gpu->inforom_corrupted == 1 ? NVML_ERROR_CORRUPTED_INFOROM
                                       : SUPPORTED_IF(gpu->inforom_corrupted != ABSENT));
}

#define UPTIME_NS ns_since(view->node->origin)

nvmlReturn_t nvmlDeviceGetLastBBXFlushTime(nvmlDevice_t device, unsigned long long *when,
                                           unsigned long *duration) {
    ANSWER(FACT, device, when && duration,
           FIRST_ERROR(PUT(duration, gpu->inforom_bbx_flush_duration_us),
                       PUT(when, or_else(OPTIONAL_SLOT(inforom_bbx_flush_at_us),
                                         view->node->origin_wall_us))));
}

nvmlReturn_t nvmlDeviceGetBBXTimeData_v1(nvmlDevice_t device, nvmlBBXTimeData_v1_t *out) {
    ANSWER(
        FACT, device, out,
        PUT(&out->timeRun, saturating_add(gpu->inforom_bbx_run_seconds, UPTIME_NS / 1000000000)));
}

nvmlReturn_t nvmlDeviceGetGpuUptime_v1(nvmlDevice_t device, nvmlGpuUptime_v1_t *out) {
    ANSWER(FACT, device, out, PUT(&out->uptime, UPTIME_NS / 1000000000));
}

nvmlReturn_t nvmlDeviceGetPdi(nvmlDevice_t device, nvmlPdi_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1, PUT(&out->value, SLOT_OR_IMPLIED(pdi, hash64(gpu->uuid_key)))));
}

nvmlReturn_t nvmlDeviceGetCapabilities(nvmlDevice_t device, nvmlDeviceCapabilities_v1_t *out) {
    ANSWER(FACT, device, out, IF_VERSION(out, 1, PUT(&out->capMask, gpu->egm)));
}
