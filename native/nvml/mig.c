/* The MIG mode. A GPU has no instances, so every slot is empty and every handle is a whole GPU. */
#include "answer.h"

PAIR_GETTER(nvmlDeviceGetMigMode, FACT, unsigned, gpu->mig_mode_current, gpu->mig_mode_pending)
GETTER(nvmlDeviceGetMaxMigDeviceCount, FACT, unsigned,
       gpu->mig_mode_current == 1 ? or_else(gpu->mig_max_gpu_instances, 0) : 0)
GETTER(nvmlDeviceIsMigDeviceHandle, FACT, unsigned, false)

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *out) {
    (void)index;
    ANSWER(FACT, device, out,
           gpu->mig_mode_current == ABSENT ? NVML_ERROR_NOT_SUPPORTED : NVML_ERROR_NOT_FOUND)
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t device, nvmlDevice_t *out) {
    ANSWER(FACT, device, out, NVML_ERROR_INVALID_ARGUMENT)
}
