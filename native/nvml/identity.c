/* What a GPU is. */
#include "answer.h"

#define GSP_VERSION_SIZE 64

TEXT_GETTER(nvmlDeviceGetName, gpu->name)
TEXT_GETTER(nvmlDeviceGetUUID, gpu->uuid)
TEXT_GETTER(nvmlDeviceGetSerial, gpu->serial)
TEXT_GETTER(nvmlDeviceGetBoardPartNumber, gpu->board_part_number)
TEXT_GETTER(nvmlDeviceGetVbiosVersion, gpu->vbios_version)
TEXT_GETTER(nvmlDeviceGetInforomImageVersion, gpu->inforom_image_version)

GETTER(nvmlDeviceGetBrand, FACT, unsigned, gpu->brand)
GETTER(nvmlDeviceGetArchitecture, FACT, unsigned, gpu->architecture)
GETTER(nvmlDeviceGetMinorNumber, FACT, unsigned, gpu->minor_number)
GETTER(nvmlDeviceGetNumGpuCores, FACT, unsigned, gpu->num_gpu_cores)
GETTER(nvmlDeviceGetModuleId, FACT, unsigned, gpu->platform_module_id)
GETTER(nvmlDeviceGetMultiGpuBoard, FACT, unsigned, false)
GETTER(nvmlDeviceGetBoardId, FACT, unsigned,
       (unsigned)gpu->pci_domain << 16 | (unsigned)gpu->pci_bus << 8 | (unsigned)gpu->pci_slot)

PAIR_GETTER(nvmlDeviceGetCudaComputeCapability, FACT, int, gpu->compute_capability_major,
            gpu->compute_capability_minor)
PAIR_GETTER(nvmlDeviceGetGspFirmwareMode, FACT, unsigned, gpu->gsp_firmware_mode, ABSENT)

nvmlReturn_t nvmlDeviceGetGspFirmwareVersion(nvmlDevice_t device, char *out) {
    ANSWER(FACT, device, out, put_text(view, gpu->gsp_firmware_version, out, GSP_VERSION_SIZE))
}

static decaf_span inforom(gpu_t *gpu, unsigned object) {
    switch (object) {
    case NVML_INFOROM_OEM: return gpu->inforom_oem_object;
    case NVML_INFOROM_ECC: return gpu->inforom_ecc_object;
    case NVML_INFOROM_POWER: return gpu->inforom_pwr_object;
    default: return 0;
    }
}

nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t device, unsigned object, char *out,
                                         unsigned size) {
    ANSWER(FACT, device, out && object < NVML_INFOROM_COUNT,
           put_text(view, inforom(gpu, object), out, size))
}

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
    bool described = gpu->platform_chassis_serial_number || gpu->platform_slot_number != ABSENT ||
                     gpu->platform_tray_index != ABSENT || gpu->platform_host_id != ABSENT ||
                     gpu->platform_peer_type != ABSENT;
    if (!described && gpu->architecture < DECAF_ARCHITECTURE_HOPPER) return NVML_ERROR_NOT_SUPPORTED;
    put_text(view, gpu->platform_chassis_serial_number, (char *)platform.chassisSerialNumber,
             sizeof platform.chassisSerialNumber);
    *out = platform;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPlatformInfo(nvmlDevice_t device, nvmlPlatformInfo_v2_t *out) {
    ANSWER(FACT, device, out, put_platform(view, out))
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *out) {
    ANSWER(FACT, device, out,
           out->version != 1
               ? NVML_ERROR_ARGUMENT_VERSION_MISMATCH
               : PUT(&out->isSupportedDevice,
                     or_else(gpu->gpm_supported, gpu->architecture >= DECAF_ARCHITECTURE_HOPPER)))
}
