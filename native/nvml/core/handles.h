/* The handles that clients hold. Each is an address in a static array, so it can be checked. */
#pragma once
#include "state.h"

/* What a handle points to: this process's progress towards a failure that has a trigger. */
struct nvmlDevice_st {
    int64_t armed_fault, calls, tripped_fault;
    uint64_t rng_seed;
};

/* The handles of MIG point into one array, by kind, GPU, GPU instance id and compute instance id.
 */
enum mig_handle_kind { MIG_DEVICE, GPU_INSTANCE, COMPUTE_INSTANCE, MIG_HANDLE_KINDS };

#pragma GCC visibility push(hidden)
extern struct nvmlDevice_st decaf_handles[DECAF_MAX_GPUS];
extern uint64_t decaf_mig_handles[MIG_HANDLE_KINDS][DECAF_MAX_GPUS][16][8];
#pragma GCC visibility pop

ALWAYS_INLINE bool is_gpu_handle(nvmlDevice_t device) {
    uintptr_t offset = (uintptr_t)device - (uintptr_t)decaf_handles;
    return offset < sizeof decaf_handles && offset % sizeof *device == 0;
}

ALWAYS_INLINE size_t mig_handle_index(const void *handle) {
    return ((uintptr_t)handle - (uintptr_t)decaf_mig_handles) / sizeof(uint64_t);
}

/* Return the GPU of a MIG handle, or null if it is no handle of that kind. */
ALWAYS_INLINE nvmlDevice_t parent_gpu(enum mig_handle_kind kind, const void *handle) {
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)decaf_mig_handles[kind];
    bool valid = offset < sizeof *decaf_mig_handles && offset % sizeof(uint64_t) == 0;
    return valid ? &decaf_handles[offset / sizeof **decaf_mig_handles] : NULL;
}

/* Return a GPU's own handle, the GPU of a MIG device, or null for anything else. */
ALWAYS_INLINE nvmlDevice_t gpu_handle_of(nvmlDevice_t device) {
    return __builtin_expect(is_gpu_handle(device), 1) ? device : parent_gpu(MIG_DEVICE, device);
}

/* Return whether a handle is a GPU's or a MIG device's. */
ALWAYS_INLINE bool is_device(nvmlDevice_t device) { return gpu_handle_of(device); }
