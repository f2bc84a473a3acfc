/* GPU instances: their profiles, where they may sit, and making and destroying them. */
#include "change.h"
#include "mig.h"

#define MOST_INSTANCES 7

static mig_profile_t *profile_with(const struct view *view, unsigned number, bool by_id) {
    struct list profiles = mig_profiles(view);
    for (unsigned n = 0; n < profiles.count; n++) {
        mig_profile_t *profile = entry(profiles, n);
        if ((by_id ? profile->id : profile->kind) == number) return profile;
    }
    return NULL;
}

#define ENGINES(p) (p)->multiprocessors, (p)->copy_engines, (p)->decoders, 0, (p)->jpegs, (p)->ofas

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t device, unsigned kind,
                                                 nvmlGpuInstanceProfileInfo_t *out) {
    mig_profile_t *p;
    ANSWER(WHOLE, device, out && kind < NVML_GPU_INSTANCE_PROFILE_COUNT,
           FILL(p = profile_with(view, kind, false), out, p->id, false, p->slices, p->most,
                ENGINES(p), p->memory_mib))
}

static nvmlReturn_t put_profile(const struct view *view, mig_profile_t *p,
                                nvmlGpuInstanceProfileInfo_v2_t *out) {
    nvmlGpuInstanceProfileInfo_v3_t *third = (void *)out;
    bool second = out->version == VERSION_OF(*out, 2);
    if (!second && out->version != VERSION_OF(*third, 3))
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t result = second ? FILL(p, out, out->version, p->id, false, p->slices, p->most,
                                        ENGINES(p), p->memory_mib, "")
                                 : FILL(p, third, out->version, p->id, p->slices, p->most,
                                        ENGINES(p), p->memory_mib, "", 0);
    if (!result) decaf_part_name(view, p, p->slices, second ? out->name : third->name);
    return result;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned kind,
                                                  nvmlGpuInstanceProfileInfo_v2_t *out) {
    ANSWER(WHOLE, device, out && kind < NVML_GPU_INSTANCE_PROFILE_COUNT,
           put_profile(view, profile_with(view, kind, false), out))
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoByIdV(nvmlDevice_t device, unsigned id,
                                                      nvmlGpuInstanceProfileInfo_v2_t *out) {
    ANSWER(WHOLE, device, out, put_profile(view, profile_with(view, id, true), out))
}

/* For the calls that take a profile's id. `answer` may use `profile`. */
#define WITH_PROFILE(needs_mig, answer)                                                            \
    ({                                                                                             \
        mig_profile_t *profile = profile_with(view, id, true);                                     \
        NEEDS(profile && (!(needs_mig) || gpu->mig_mode_current == 1)) ?: (answer);                \
    })

/* Callers size the array by the profile's instance count, or pass none to learn the number. */
static nvmlReturn_t put_placements(const struct view *view, mig_profile_t *profile,
                                   nvmlGpuInstancePlacement_t *out, unsigned *count) {
    unsigned starts = profile->starts, found = 0;
    for (unsigned start = 0; start < MOST_INSTANCES && settled(view); start++) {
        if (!(starts >> start & 1)) continue;
        if (out) out[found] = (nvmlGpuInstancePlacement_t){start, profile->size};
        found++;
    }
    return PUT(count, found);
}

nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(nvmlDevice_t device, unsigned id,
                                                           nvmlGpuInstancePlacement_t *out,
                                                           unsigned *count) {
    ANSWER(WHOLE, device, count, WITH_PROFILE(false, put_placements(view, profile, out, count)))
}
ALIAS(nvmlDeviceGetGpuInstancePossiblePlacements, nvmlDeviceGetGpuInstancePossiblePlacements_v2)

/* How many more fit, and a mask of where the next may start. */
static unsigned room_for(const struct view *view, mig_profile_t *profile, unsigned *starts) {
    unsigned used = 0, left = profile->most;
    for (unsigned start = 0; start < PLACES; start++) {
        mig_profile_t *other = decaf_instance_at(view, start).profile;
        if (other) used |= run_of(start, other->size);
        if (other == profile && left) left--;
    }
    *starts = 0;
    for (unsigned start = 0; left && start < PLACES; start++)
        if (profile->starts >> start & 1 && !(used & run_of(start, profile->size)))
            *starts |= 1 << start;
    unsigned places = __builtin_popcount(*starts);
    return places < left ? places : left;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceRemainingCapacity(nvmlDevice_t device, unsigned id,
                                                       unsigned *out) {
    unsigned starts;
    ANSWER(WHOLE, device, out, WITH_PROFILE(true, PUT(out, room_for(view, profile, &starts))))
}

/* As the driver does, it fills the GPU from its last slice down. */
static nvmlReturn_t create(const struct view *view, nvmlDevice_t device, mig_profile_t *profile,
                           const nvmlGpuInstancePlacement_t *at, nvmlGpuInstance_t *out) {
    unsigned starts;
    room_for(view, profile, &starts);
    if (at &&
        (at->start >= PLACES || !(profile->starts >> at->start & 1) || at->size != profile->size))
        return NVML_ERROR_INVALID_ARGUMENT;
    if (at) starts &= 1 << at->start;
    if (!starts) return NVML_ERROR_INSUFFICIENT_RESOURCES;
    unsigned start = 31 - __builtin_clz(starts);
    struct list profiles = mig_profiles(view);
    volatile uint64_t *place = cell(view, touch(view, MIG)->mig_instances, start);
    if (place) *place = 1 + ((const char *)profile - profiles.data) / profiles.stride;
    return FILL(place, out, part_handle(GPU_INSTANCE, device, decaf_instance_at(view, start)));
}

nvmlReturn_t nvmlDeviceCreateGpuInstance(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *out) {
    CHANGE(device, out, WITH_PROFILE(true, create(view, device, profile, NULL, out)))
}

nvmlReturn_t nvmlDeviceCreateGpuInstanceWithPlacement(nvmlDevice_t device, unsigned id,
                                                      const nvmlGpuInstancePlacement_t *at,
                                                      nvmlGpuInstance_t *out) {
    CHANGE(device, at && out, WITH_PROFILE(true, create(view, device, profile, at, out)))
}

static nvmlReturn_t destroy(const struct view *view, struct part instance) {
    if (!instance.profile) return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned id = 0; id < PLACES; id++)
        if (decaf_compute_in(view, instance, id).profile) return NVML_ERROR_IN_USE;
    *cell(view, touch(view, MIG)->mig_instances, instance.start) = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceDestroy(nvmlGpuInstance_t handle) {
    nvmlDevice_t device = owner_of(GPU_INSTANCE, handle);
    CHANGE(device, true, destroy(view, decaf_instance_by_id(view, instance_id_in(handle))))
}

static nvmlReturn_t put_instances(const struct view *view, nvmlDevice_t device,
                                  mig_profile_t *profile, nvmlGpuInstance_t *out, unsigned *count) {
    unsigned found = 0, most = profile->most;
    for (unsigned start = 0; start < MOST_INSTANCES && found < most && settled(view); start++) {
        struct part instance = decaf_instance_at(view, start);
        if (instance.profile == profile) out[found++] = part_handle(GPU_INSTANCE, device, instance);
    }
    return PUT(count, found);
}

nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *out,
                                       unsigned *count) {
    ANSWER(WHOLE, device, out && count,
           WITH_PROFILE(true, put_instances(view, device, profile, out, count)))
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *out) {
    struct part found;
    ANSWER(WHOLE, device, out,
           NEEDS(gpu->mig_mode_current == 1)
               ?: (found = decaf_instance_by_id(view, id)).profile
                  ? FILL(true, out, part_handle(GPU_INSTANCE, device, found))
                  : NVML_ERROR_NOT_FOUND)
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t handle, nvmlGpuInstanceInfo_t *out) {
    nvmlDevice_t device = owner_of(GPU_INSTANCE, handle);
    struct part it;
    ANSWER(WHOLE, device, out,
           CHECK((it = decaf_instance_by_id(view, instance_id_in(handle))).profile)
               ?: FILL(true, out, device, it.id, it.profile->id, {it.start, it.profile->size}))
}
