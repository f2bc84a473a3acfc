/* GPU instances: their profiles, where they may sit, and making and destroying them. */
#include "../core/change.h"
#include "mig.h"

#define MAX_INSTANCES 7

/* Return the profile with an id or, unless `by_id`, with one of NVML's profile numbers. Null if
 * there is none. */
static mig_profile_t *find_profile(const struct view *view, unsigned number, bool by_id) {
    struct list profiles = mig_profiles(view);
    for (unsigned n = 0; n < profiles.count; n++) {
        mig_profile_t *profile = list_entry(profiles, n);
        if ((by_id ? profile->id : profile->kind) == number) return profile;
    }
    return NULL;
}

#define ENGINES(profile)                                                                           \
    (profile)->multiprocessors, (profile)->copy_engines, (profile)->decoders, 0, (profile)->jpegs, \
        (profile)->ofas

static nvmlReturn_t put_profile_v1(mig_profile_t *profile, nvmlGpuInstanceProfileInfo_t *out) {
    return FILL(profile, out, profile->id, false, profile->slices, profile->most, ENGINES(profile),
                profile->memory_mib);
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t device, unsigned kind,
                                                 nvmlGpuInstanceProfileInfo_t *out) {
    ANSWER(GPU_FACT, device, out && kind < NVML_GPU_INSTANCE_PROFILE_COUNT,
           put_profile_v1(find_profile(view, kind, false), out));
}

/* Store version 2 or 3, as the caller's struct says. */
static nvmlReturn_t put_profile(const struct view *view, mig_profile_t *profile,
                                nvmlGpuInstanceProfileInfo_v2_t *out) {
    nvmlGpuInstanceProfileInfo_v3_t *out_v3 = (void *)out;
    bool is_v2 = out->version == VERSION_OF(*out, 2);
    if (!is_v2 && out->version != VERSION_OF(*out_v3, 3))
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t result =
        is_v2 ? FILL(profile, out, out->version, profile->id, false, profile->slices, profile->most,
                     ENGINES(profile), profile->memory_mib, "")
              : FILL(profile, out_v3, out->version, profile->id, profile->slices, profile->most,
                     ENGINES(profile), profile->memory_mib, "", 0);
    if (!result)
        decaf_mig_profile_name(view, profile, profile->slices, is_v2 ? out->name : out_v3->name);
    return result;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned kind,
                                                  nvmlGpuInstanceProfileInfo_v2_t *out) {
    ANSWER(GPU_FACT, device, out && kind < NVML_GPU_INSTANCE_PROFILE_COUNT,
           put_profile(view, find_profile(view, kind, false), out));
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoByIdV(nvmlDevice_t device, unsigned id,
                                                      nvmlGpuInstanceProfileInfo_v2_t *out) {
    ANSWER(GPU_FACT, device, out, put_profile(view, find_profile(view, id, true), out));
}

/* For the calls that take a profile's id. `answer` may use `profile`. */
#define WITH_PROFILE(needs_mig, answer)                                                            \
    ({                                                                                             \
        mig_profile_t *profile = find_profile(view, id, true);                                     \
        FIRST_ERROR(SUPPORTED_IF(profile && (!(needs_mig) || gpu->mig_mode_current == 1)),         \
                    (answer));                                                                     \
    })

/* Store where a profile may sit. Callers size the array by its instance count, or pass none to
 * learn the number. */
static nvmlReturn_t put_placements(const struct view *view, mig_profile_t *profile,
                                   nvmlGpuInstancePlacement_t *out, unsigned *count) {
    unsigned starts = profile->starts;
    unsigned total = 0;
    for (unsigned start = 0; start < MAX_INSTANCES && is_consistent(view); start++) {
        if (!(starts >> start & 1)) continue;
        if (out) out[total] = (nvmlGpuInstancePlacement_t){start, profile->size};
        total++;
    }
    return PUT(count, total);
}

nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(nvmlDevice_t device, unsigned id,
                                                           nvmlGpuInstancePlacement_t *out,
                                                           unsigned *count) {
    ANSWER(GPU_FACT, device, count, WITH_PROFILE(false, put_placements(view, profile, out, count)));
}
ALIAS(nvmlDeviceGetGpuInstancePossiblePlacements, nvmlDeviceGetGpuInstancePossiblePlacements_v2)

/* Return how many more instances of a profile fit, and store a mask of where the next may start. */
static unsigned remaining_capacity(const struct view *view, mig_profile_t *profile,
                                   unsigned *starts) {
    unsigned used = 0;
    unsigned left = profile->most;
    for (unsigned start = 0; start < MIG_POSITIONS; start++) {
        mig_profile_t *other = decaf_instance_at(view, start).profile;
        if (other) used |= slice_mask(start, other->size);
        if (other == profile && left) left--;
    }
    *starts = 0;
    for (unsigned start = 0; left && start < MIG_POSITIONS; start++)
        if (profile->starts >> start & 1 && !(used & slice_mask(start, profile->size)))
            *starts |= 1 << start;
    unsigned free_starts = __builtin_popcount(*starts);
    return free_starts < left ? free_starts : left;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceRemainingCapacity(nvmlDevice_t device, unsigned id,
                                                       unsigned *out) {
    unsigned starts;
    ANSWER(GPU_FACT, device, out,
           WITH_PROFILE(true, PUT(out, remaining_capacity(view, profile, &starts))));
}

/* Make a GPU instance at a placement. With none it fills the GPU from its last slice down, as the
 * driver does. */
static nvmlReturn_t create(const struct view *view, nvmlDevice_t device, mig_profile_t *profile,
                           const nvmlGpuInstancePlacement_t *placement, nvmlGpuInstance_t *out) {
    unsigned starts;
    remaining_capacity(view, profile, &starts);
    if (placement) {
        bool is_possible =
            placement->start < MIG_POSITIONS && profile->starts >> placement->start & 1;
        if (!is_possible || placement->size != profile->size) return NVML_ERROR_INVALID_ARGUMENT;
        starts &= 1 << placement->start;
    }
    if (!starts) return NVML_ERROR_INSUFFICIENT_RESOURCES;
    unsigned start = 31 - __builtin_clz(starts);
    struct list profiles = mig_profiles(view);
    volatile uint64_t *table_entry =
        mig_table_entry(view, edit_gpu(view, MIG)->mig_instances, start);
    if (table_entry) *table_entry = 1 + ((const char *)profile - profiles.data) / profiles.stride;
    return FILL(table_entry, out, mig_handle(GPU_INSTANCE, device, decaf_instance_at(view, start)));
}

nvmlReturn_t nvmlDeviceCreateGpuInstance(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *out) {
    CHANGE(device, out, WITH_PROFILE(true, create(view, device, profile, NULL, out)));
}

nvmlReturn_t nvmlDeviceCreateGpuInstanceWithPlacement(nvmlDevice_t device, unsigned id,
                                                      const nvmlGpuInstancePlacement_t *placement,
                                                      nvmlGpuInstance_t *out) {
    CHANGE(device, placement && out,
           WITH_PROFILE(true, create(view, device, profile, placement, out)));
}

static nvmlReturn_t destroy(const struct view *view, struct mig_part instance) {
    if (!instance.profile) return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned id = 0; id < MIG_POSITIONS; id++)
        if (decaf_compute_instance(view, instance, id).profile) return NVML_ERROR_IN_USE;
    *mig_table_entry(view, edit_gpu(view, MIG)->mig_instances, instance.start) = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceDestroy(nvmlGpuInstance_t handle) {
    nvmlDevice_t device = parent_gpu(GPU_INSTANCE, handle);
    CHANGE(device, true, destroy(view, decaf_instance_by_id(view, instance_id_in(handle))));
}

static nvmlReturn_t put_instances(const struct view *view, nvmlDevice_t device,
                                  mig_profile_t *profile, nvmlGpuInstance_t *out, unsigned *count) {
    unsigned total = 0;
    unsigned maximum = profile->most;
    for (unsigned start = 0; start < MAX_INSTANCES && total < maximum && is_consistent(view);
         start++) {
        struct mig_part instance = decaf_instance_at(view, start);
        if (instance.profile == profile) out[total++] = mig_handle(GPU_INSTANCE, device, instance);
    }
    return PUT(count, total);
}

nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *out,
                                       unsigned *count) {
    ANSWER(GPU_FACT, device, out && count,
           WITH_PROFILE(true, put_instances(view, device, profile, out, count)));
}

static nvmlReturn_t put_handle(nvmlDevice_t device, struct mig_part instance,
                               nvmlGpuInstance_t *out) {
    if (!instance.profile) return NVML_ERROR_NOT_FOUND;
    *out = mig_handle(GPU_INSTANCE, device, instance);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t device, unsigned id,
                                          nvmlGpuInstance_t *out) {
    ANSWER(GPU_FACT, device, out,
           FIRST_ERROR(SUPPORTED_IF(gpu->mig_mode_current == 1),
                       put_handle(device, decaf_instance_by_id(view, id), out)));
}

static nvmlReturn_t put_info(nvmlDevice_t device, struct mig_part instance,
                             nvmlGpuInstanceInfo_t *out) {
    mig_profile_t *profile = instance.profile;
    if (!profile) return NVML_ERROR_INVALID_ARGUMENT;
    *out =
        (nvmlGpuInstanceInfo_t){device, instance.id, profile->id, {instance.start, profile->size}};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t handle, nvmlGpuInstanceInfo_t *out) {
    nvmlDevice_t device = parent_gpu(GPU_INSTANCE, handle);
    ANSWER(GPU_FACT, device, out,
           put_info(device, decaf_instance_by_id(view, instance_id_in(handle)), out));
}
