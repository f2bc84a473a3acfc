/* How a GPU is configured. */
#include "../core/change.h"

GETTER(nvmlDeviceGetPersistenceMode, FACT, unsigned, gpu->persistence_mode)
GETTER(nvmlDeviceGetComputeMode, FACT, unsigned, gpu->compute_mode)
GETTER(nvmlDeviceGetDisplayMode, FACT, unsigned, gpu->display_mode)
GETTER(nvmlDeviceGetDisplayActive, FACT, unsigned, gpu->display_active)
GETTER(nvmlDeviceGetAccountingMode, FACT, unsigned, gpu->accounting_mode)
GETTER(nvmlDeviceGetAccountingBufferSize, FACT, unsigned, gpu->accounting_buffer_size)
GETTER(nvmlDeviceGetVirtualizationMode, FACT, unsigned, gpu->virtualization_mode)
GETTER(nvmlDeviceGetHostVgpuMode, FACT, unsigned, gpu->virtualization_host_vgpu_mode)

PAIR_GETTER(nvmlDeviceGetGpuOperationMode, FACT, unsigned, gpu->gpu_operation_mode_current,
            gpu->gpu_operation_mode_pending)

/* Either may be null. */
nvmlReturn_t nvmlDeviceGetDriverModel_v2(nvmlDevice_t device, unsigned *current,
                                         unsigned *pending) {
    unsigned unwanted;
    ANSWER(FACT, device, current || pending,
           FIRST_ERROR(PUT(current ?: &unwanted, gpu->driver_model_current),
                       PUT(pending ?: &unwanted,
                           or_else(gpu->driver_model_pending, gpu->driver_model_current))));
}
ALIAS(nvmlDeviceGetDriverModel, nvmlDeviceGetDriverModel_v2)

SETTER(nvmlDeviceSetPersistenceMode, persistence_mode, 1)

nvmlReturn_t nvmlDeviceSetComputeMode(nvmlDevice_t device, unsigned mode) {
    CHANGE(device, mode < NVML_COMPUTEMODE_COUNT,
           FIRST_ERROR(SUPPORTED_IF(mode != NVML_COMPUTEMODE_EXCLUSIVE_THREAD),
                       SET_IF_PRESENT(compute_mode, mode)));
}

nvmlReturn_t nvmlDeviceSetGpuOperationMode(nvmlDevice_t device, unsigned mode) {
    CHANGE(device, mode <= 2,
           FIRST_ERROR(SUPPORTED_IF(gpu->gpu_operation_mode_current != ABSENT),
                       SET(gpu_operation_mode_pending, mode)));
}

nvmlReturn_t nvmlDeviceGetAddressingMode(nvmlDevice_t device, nvmlDeviceAddressingMode_v1_t *out) {
    ANSWER(FACT, device, out, IF_VERSION(out, 1, PUT(&out->value, gpu->addressing_mode)));
}

nvmlReturn_t nvmlDeviceGetDramEncryptionMode(nvmlDevice_t device,
                                             nvmlDramEncryptionInfo_v1_t *current,
                                             nvmlDramEncryptionInfo_v1_t *pending) {
    ANSWER(FACT, device, current && pending,
           IF_VERSION(current, 1,
                      IF_VERSION(pending, 1,
                                 FIRST_ERROR(PUT(&current->encryptionState,
                                                 gpu->dram_encryption_mode_current),
                                             PUT(&pending->encryptionState,
                                                 or_else(gpu->dram_encryption_mode_pending,
                                                         current->encryptionState))))));
}

nvmlReturn_t nvmlDeviceSetDramEncryptionMode(nvmlDevice_t device,
                                             const nvmlDramEncryptionInfo_v1_t *mode) {
    CHANGE(device, mode,
           IF_VERSION(mode, 1,
                      FIRST_ERROR(VALID_IF(mode->encryptionState <= 1),
                                  SUPPORTED_IF(gpu->dram_encryption_mode_current != ABSENT),
                                  SET(dram_encryption_mode_pending, mode->encryptionState))));
}
