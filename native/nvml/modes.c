/* How a GPU is configured. */
#include "answer.h"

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
PAIR_GETTER(nvmlDeviceGetDriverModel_v2, FACT, unsigned, gpu->driver_model_current,
            gpu->driver_model_pending)
ALIAS(nvmlDeviceGetDriverModel, nvmlDeviceGetDriverModel_v2)
