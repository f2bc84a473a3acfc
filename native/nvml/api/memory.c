/* Frame buffer and BAR1 sizes. */
#include "processes.h"

GETTER(nvmlDeviceGetMemoryBusWidth, FACT, unsigned, gpu->memory_memory_bus_width)

/* Store a MIG device's memory, which is its GPU instance's. It takes a copy, so that the caller's
 * view can stay in registers. */
static nvmlReturn_t put_mig_memory(struct view copy, nvmlDevice_t device, nvmlMemory_t *out) {
    const struct view *view = &copy;
    mig_profile_t *profile = decaf_mig_device(view, device).profile;
    uint64_t total = profile ? (uint64_t)profile->memory_mib << 20 : 0;
    uint64_t idle_per_slice = or_else(OPTIONAL_SLOT(mig_idle_bytes_per_slice), 0);
    uint64_t idle = profile ? idle_per_slice * profile->slices : 0;
    uint64_t used = clamp(idle + decaf_instance_used_bytes(view, instance_id_in(device)), 0, total);
    return FILL(profile, out, total, total - used, used);
}

/* Version 1 has no `reserved`, and the driver counts that memory as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) {
    ANSWER(
        MIG_READING, device, out,
        !is_gpu_handle(device)
            ? put_mig_memory(*view, device, out)
            : FILL(gpu->memory_total_bytes != ABSENT, out, gpu->memory_total_bytes,
                   or_else(gpu->memory_free_bytes, 0),
                   saturating_add(or_else(gpu->memory_used_bytes, 0), gpu->memory_reserved_bytes)));
}

ALWAYS_INLINE nvmlReturn_t put_memory(const struct view *view, nvmlDevice_t device,
                                      nvmlMemory_v2_t *out) {
    gpu_t *gpu = view->gpu;
    nvmlMemory_t share;
    if (!is_gpu_handle(device))
        return FIRST_ERROR(put_mig_memory(*view, device, &share),
                           FILL(true, out, out->version, share.total, 0, share.free, share.used));
    return FILL(gpu->memory_total_bytes != ABSENT, out, out->version, gpu->memory_total_bytes,
                or_else(gpu->memory_reserved_bytes, 0), or_else(gpu->memory_free_bytes, 0),
                or_else(gpu->memory_used_bytes, 0));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
    ANSWER(MIG_READING, device, out, IF_VERSION(out, 2, put_memory(view, device, out)));
}

/* Store the BAR1 sizes. A MIG device has a share by its memory slices, in whole MiB. */
static nvmlReturn_t put_bar1(struct view copy, nvmlDevice_t device, nvmlBAR1Memory_t *out) {
    const struct view *view = &copy;
    gpu_t *gpu = view->gpu;
    mig_profile_t *profile = is_gpu_handle(device) ? NULL : decaf_mig_device(view, device).profile;
    int64_t total = gpu->bar1_memory_total_bytes;
    uint64_t shared = or_else(OPTIONAL_SLOT(mig_bar1_bytes), total);
    uint64_t share = profile ? shared / MIG_POSITIONS * profile->size >> 20 << 20 : 0;
    if (profile) return FILL(total != ABSENT, out, share, share, 0);
    return FILL(total != ABSENT, out, total, or_else(gpu->bar1_memory_free_bytes, 0),
                or_else(gpu->bar1_memory_used_bytes, 0));
}

nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t *out) {
    ANSWER(MIG_READING, device, out, put_bar1(*view, device, out));
}
