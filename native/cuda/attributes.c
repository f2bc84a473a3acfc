/* cuDeviceGetAttribute: what the profile says, and what follows from the compute capability. */
#include "../nvml/api/mig.h"
#include "cuda_calls.h"

#define KIB 1024

enum attribute {
    MAX_THREADS_PER_BLOCK = 1,
    MAX_BLOCK_DIM_X = 2,
    MAX_BLOCK_DIM_Y = 3,
    MAX_BLOCK_DIM_Z = 4,
    MAX_GRID_DIM_X = 5,
    MAX_GRID_DIM_Y = 6,
    MAX_GRID_DIM_Z = 7,
    MAX_SHARED_MEMORY_PER_BLOCK = 8,
    TOTAL_CONSTANT_MEMORY = 9,
    WARP_SIZE = 10,
    MAX_PITCH = 11,
    MAX_REGISTERS_PER_BLOCK = 12,
    CLOCK_RATE = 13,
    TEXTURE_ALIGNMENT = 14,
    GPU_OVERLAP = 15,
    MULTIPROCESSOR_COUNT = 16,
    KERNEL_EXEC_TIMEOUT = 17,
    INTEGRATED = 18,
    CAN_MAP_HOST_MEMORY = 19,
    COMPUTE_MODE = 20,
    CONCURRENT_KERNELS = 31,
    ECC_ENABLED = 32,
    PCI_BUS_ID = 33,
    PCI_DEVICE_ID = 34,
    TCC_DRIVER = 35,
    MEMORY_CLOCK_RATE = 36,
    GLOBAL_MEMORY_BUS_WIDTH = 37,
    MAX_THREADS_PER_MULTIPROCESSOR = 39,
    UNIFIED_ADDRESSING = 41,
    PCI_DOMAIN_ID = 50,
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76,
    STREAM_PRIORITIES_SUPPORTED = 78,
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
    MANAGED_MEMORY = 83,
    MULTI_GPU_BOARD = 84,
    HOST_NATIVE_ATOMIC_SUPPORTED = 86,
    SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
    CONCURRENT_MANAGED_ACCESS = 89,
    COMPUTE_PREEMPTION_SUPPORTED = 90,
    COOPERATIVE_LAUNCH = 95,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    MAX_BLOCKS_PER_MULTIPROCESSOR = 106,
    RESERVED_SHARED_MEMORY_PER_BLOCK = 111,
    CLUSTER_LAUNCH = 120,
    MPS_ENABLED = 133,
    HOST_NUMA_ID = 134,
    GPU_PCI_DEVICE_ID = 139,
    GPU_PCI_SUBSYSTEM_ID = 140,
    LAST_ATTRIBUTE = 161,
};

/* One multiprocessor of each compute capability. */
static const struct generation {
    int major, minor, cores, threads, blocks, shared_kib, single_to_double;
} GENERATIONS[] = {
    {7, 0, 64, 2048, 32, 96, 2},     {7, 5, 64, 1024, 16, 64, 32},
    {8, 0, 64, 2048, 32, 164, 2},    {8, 6, 128, 1536, 16, 100, 64},
    {8, 9, 128, 1536, 24, 100, 64},  {9, 0, 128, 2048, 32, 228, 2},
    {10, 0, 128, 2048, 32, 228, 2},  {10, 3, 128, 2048, 32, 228, 64},
    {12, 0, 128, 1536, 24, 100, 64},
};

static const struct generation *find_generation(gpu_t *gpu) {
    for (unsigned n = 0; n < COUNT(GENERATIONS); n++)
        if (GENERATIONS[n].major == gpu->compute_capability_major &&
            GENERATIONS[n].minor == gpu->compute_capability_minor)
            return &GENERATIONS[n];
    return NULL;
}

/* Return an attribute that follows from the compute capability, or ABSENT. */
static int64_t generation_attribute(const struct view *view, nvmlDevice_t device,
                                    enum attribute attribute) {
    gpu_t *gpu = view->gpu;
    const struct generation *generation = find_generation(gpu);
    if (!generation) return ABSENT;
    int reserved = generation->major >= 8 ? KIB : 0;
    switch (attribute) {
    case MULTIPROCESSOR_COUNT:
        if (!is_gpu_handle(device)) {
            struct mig_part mig_part = decaf_mig_device(view, device);
            return mig_part.profile
                       ? decaf_multiprocessors(view, mig_part.profile, mig_part.compute_slices)
                       : ABSENT;
        }
        return only_if(gpu->num_gpu_cores != ABSENT, gpu->num_gpu_cores / generation->cores);
    case MAX_THREADS_PER_MULTIPROCESSOR:
        return generation->threads;
    case MAX_BLOCKS_PER_MULTIPROCESSOR:
        return generation->blocks;
    case MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return generation->shared_kib * KIB;
    case MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return generation->shared_kib * KIB - reserved;
    case RESERVED_SHARED_MEMORY_PER_BLOCK:
        return reserved;
    case SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
        return generation->single_to_double;
    case CLUSTER_LAUNCH:
        return generation->major >= 9;
    default:
        return ABSENT;
    }
}

static int64_t attribute_value(const struct view *view, nvmlDevice_t device,
                               enum attribute attribute) {
    gpu_t *gpu = view->gpu;
    switch (attribute) {
    case MAX_THREADS_PER_BLOCK:
    case MAX_BLOCK_DIM_X:
    case MAX_BLOCK_DIM_Y:
        return 1024;
    case MAX_BLOCK_DIM_Z:
        return 64;
    case MAX_GRID_DIM_X:
    case MAX_PITCH:
        return INT32_MAX;
    case MAX_GRID_DIM_Y:
    case MAX_GRID_DIM_Z:
        return UINT16_MAX;
    case MAX_SHARED_MEMORY_PER_BLOCK:
        return 48 * KIB;
    case TOTAL_CONSTANT_MEMORY:
    case MAX_REGISTERS_PER_BLOCK:
    case MAX_REGISTERS_PER_MULTIPROCESSOR:
        return 64 * KIB;
    case WARP_SIZE:
        return 32;
    case TEXTURE_ALIGNMENT:
        return 512;
    case GPU_OVERLAP:
    case CAN_MAP_HOST_MEMORY:
    case CONCURRENT_KERNELS:
    case UNIFIED_ADDRESSING:
    case STREAM_PRIORITIES_SUPPORTED:
    case MANAGED_MEMORY:
    case CONCURRENT_MANAGED_ACCESS:
    case COMPUTE_PREEMPTION_SUPPORTED:
    case COOPERATIVE_LAUNCH:
        return true;
    case INTEGRATED:
    case TCC_DRIVER:
    case MPS_ENABLED:
        return false;
    case KERNEL_EXEC_TIMEOUT:
        return gpu->display_active == 1;
    case CLOCK_RATE:
        return saturating_multiply(or_else(gpu->clocks_sm_max, gpu->clocks_graphics_max), 1000);
    case MEMORY_CLOCK_RATE:
        return saturating_multiply(gpu->clocks_memory_max, 1000);
    case GLOBAL_MEMORY_BUS_WIDTH:
        return gpu->memory_memory_bus_width;
    case COMPUTE_MODE: /* NVML has the same numbers. */
        return or_else(gpu->compute_mode, 0);
    case ECC_ENABLED:
        return gpu->ecc_mode_current == 1;
    case PCI_DOMAIN_ID:
        return gpu->pci_domain;
    case PCI_BUS_ID:
        return gpu->pci_bus;
    case PCI_DEVICE_ID:
        return gpu->pci_slot;
    case GPU_PCI_DEVICE_ID:
        return gpu->pci_device_id;
    case GPU_PCI_SUBSYSTEM_ID:
        return gpu->pci_subsystem_id;
    case COMPUTE_CAPABILITY_MAJOR:
        return gpu->compute_capability_major;
    case COMPUTE_CAPABILITY_MINOR:
        return gpu->compute_capability_minor;
    case MULTI_GPU_BOARD:
        return SLOT_OR_IMPLIED(multi_gpu_board, false);
    case HOST_NATIVE_ATOMIC_SUPPORTED:
        return view->node->c2c_enabled == 1;
    case HOST_NUMA_ID:
        return gpu->numa_node;
    default:
        return generation_attribute(view, device, attribute);
    }
}

static nvmlReturn_t read_attribute(nvmlDevice_t device, enum attribute attribute, int *out) {
    ANSWER(FACT, device, true, PUT(out, attribute_value(view, device, attribute)));
}

CUresult cuDeviceGetAttribute(int *out, int attribute, CUdevice ordinal) {
    struct device device;
    return FIRST_ERROR(
        decaf_cuda_device(ordinal, out && attribute > 0 && attribute <= LAST_ATTRIBUTE, &device),
        decaf_cuda_result(read_attribute(device.handle, attribute, out)));
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice ordinal) {
    return FIRST_ERROR(cuDeviceGetAttribute(major, COMPUTE_CAPABILITY_MAJOR, ordinal),
                       cuDeviceGetAttribute(minor, COMPUTE_CAPABILITY_MINOR, ordinal));
}
