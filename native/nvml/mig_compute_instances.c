/* Compute instances, which share out a GPU instance's multiprocessors. */
#include "change.h"
#include "mig.h"

/* By profile, whose id is its number: the size, and a mask of where it may start. */
static const struct {
    unsigned slices, starts;
} SHAPES[] = {{1, 0x7F}, {2, 0x15}, {3, 0x11}, {4, 0x01}, {7, 0x01}};

/* Where a profile may start in an instance, away from the `used` slices. */
static unsigned starts_in(struct part instance, unsigned id, unsigned used) {
    unsigned starts = 0;
    if (id >= COUNT(SHAPES) || (SHAPES[id].slices == 3 && instance.profile->slices == 4)) return 0;
    for (unsigned start = 0; start < PLACES; start++)
        if (SHAPES[id].starts >> start & 1 &&
            start + SHAPES[id].slices <= instance.profile->slices &&
            !(used & run_of(start, SHAPES[id].slices)))
            starts |= 1 << start;
    return starts;
}

static unsigned free_starts(const struct view *view, struct part instance, unsigned id) {
    unsigned used = 0;
    for (unsigned n = 0; n < PLACES; n++) {
        struct part other = decaf_compute_in(view, instance, n);
        used |= run_of(other.compute_start, other.compute_slices);
    }
    return starts_in(instance, id, used);
}

/* The body of a call on the GPU instance `handle`. `answer` may use `instance` and `device`. */
#define ON_INSTANCE(answer)                                                                        \
    ({                                                                                             \
        struct part instance = decaf_instance_by_id(view, instance_id_in(handle));                 \
        CHECK(instance.profile) ?: (answer);                                                       \
    })
#define ON_PROFILE(answer) ON_INSTANCE(NEEDS(starts_in(instance, id, 0)) ?: (answer))
#define OWNER owner_of(GPU_INSTANCE, handle)

static nvmlReturn_t put_profile(const struct view *view, struct part instance, unsigned id,
                                nvmlComputeInstanceProfileInfo_t *out, char *name) {
    mig_profile_t *p = instance.profile;
    unsigned slices = SHAPES[id].slices;
    if (name) decaf_part_name(view, p, slices, name);
    return FILL(true, out, id, slices, __builtin_popcount(starts_in(instance, id, 0)),
                decaf_multiprocessors(view, p, slices), p->copy_engines, p->decoders, 0, p->jpegs,
                p->ofas);
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfo(nvmlGpuInstance_t handle, unsigned id,
                                                          unsigned engines,
                                                          nvmlComputeInstanceProfileInfo_t *out) {
    ANSWER(WHOLE, OWNER, out && !engines && id < NVML_COMPUTE_INSTANCE_PROFILE_COUNT,
           ON_PROFILE(put_profile(view, instance, id, out, NULL)))
}

/* Each version adds members at the end of the last. */
nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfoV(nvmlGpuInstance_t handle, unsigned id,
                                                           unsigned engines,
                                                           nvmlComputeInstanceProfileInfo_v2_t *out) {
    nvmlComputeInstanceProfileInfo_v3_t *third = (void *)out;
    bool is_third = out && out->version == VERSION_OF(*third, 3);
    ANSWER(WHOLE, OWNER, out && !engines && id < NVML_COMPUTE_INSTANCE_PROFILE_COUNT,
           !is_third && out->version != VERSION_OF(*out, 2)
               ? NVML_ERROR_ARGUMENT_VERSION_MISMATCH
               : ON_PROFILE(put_profile(view, instance, id, (void *)&out->id, out->name)
                                ?: is_third ? PUT(&third->capabilities, 0)
                                            : NVML_SUCCESS))
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceRemainingCapacity(nvmlGpuInstance_t handle,
                                                                unsigned id, unsigned *out) {
    ANSWER(WHOLE, OWNER, out,
           ON_PROFILE(PUT(out, __builtin_popcount(free_starts(view, instance, id)))))
}

static nvmlReturn_t put_placements(unsigned starts, unsigned size,
                                   nvmlComputeInstancePlacement_t *out, unsigned *count) {
    for (unsigned start = 0; out && start < PLACES; start++)
        if (starts >> start & 1) *out++ = (nvmlComputeInstancePlacement_t){start, size};
    return PUT(count, __builtin_popcount(starts));
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstancePossiblePlacements(
    nvmlGpuInstance_t handle, unsigned id, nvmlComputeInstancePlacement_t *out, unsigned *count) {
    ANSWER(WHOLE, OWNER, count,
           ON_PROFILE(put_placements(starts_in(instance, id, 0), SHAPES[id].slices, out, count)))
}

static nvmlReturn_t create(const struct view *view, nvmlDevice_t device, struct part part,
                           unsigned id, const nvmlComputeInstancePlacement_t *at,
                           nvmlComputeInstance_t *out) {
    unsigned starts = free_starts(view, part, id), slices = SHAPES[id].slices;
    if (at &&
        (at->start >= PLACES || !(starts_in(part, id, 0) >> at->start & 1) || at->size != slices))
        return NVML_ERROR_INVALID_ARGUMENT;
    if (at) starts &= 1 << at->start;
    if (!starts) return NVML_ERROR_INSUFFICIENT_RESOURCES;
    while (decaf_compute_in(view, part, part.compute_id).profile) part.compute_id++;
    volatile uint64_t *place =
        cell(view, touch(view, MIG)->mig_computes, part.start * PLACES + part.compute_id);
    if (place) *place = slices * PLACES + __builtin_ctz(starts);
    return FILL(place, out, part_handle(COMPUTE_INSTANCE, device, part));
}

nvmlReturn_t nvmlGpuInstanceCreateComputeInstance(nvmlGpuInstance_t handle, unsigned id,
                                                  nvmlComputeInstance_t *out) {
    CHANGE(OWNER, out, ON_PROFILE(create(view, OWNER, instance, id, NULL, out)))
}

nvmlReturn_t
nvmlGpuInstanceCreateComputeInstanceWithPlacement(nvmlGpuInstance_t handle, unsigned id,
                                                  const nvmlComputeInstancePlacement_t *at,
                                                  nvmlComputeInstance_t *out) {
    CHANGE(OWNER, at && out, ON_PROFILE(create(view, OWNER, instance, id, at, out)))
}

static nvmlReturn_t put_computes(const struct view *view, nvmlDevice_t device, struct part instance,
                                 unsigned id, nvmlComputeInstance_t *out, unsigned *count) {
    unsigned found = 0, most = __builtin_popcount(starts_in(instance, id, 0));
    for (unsigned n = 0; n < PLACES && found < most; n++) {
        struct part part = decaf_compute_in(view, instance, n);
        if (part.compute_slices == SHAPES[id].slices)
            out[found++] = part_handle(COMPUTE_INSTANCE, device, part);
    }
    return PUT(count, found);
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstances(nvmlGpuInstance_t handle, unsigned id,
                                                nvmlComputeInstance_t *out, unsigned *count) {
    ANSWER(WHOLE, OWNER, out && count,
           ON_PROFILE(put_computes(view, OWNER, instance, id, out, count)))
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceById(nvmlGpuInstance_t handle, unsigned id,
                                                   nvmlComputeInstance_t *out) {
    struct part part;
    ANSWER(WHOLE, OWNER, out,
           ON_INSTANCE((part = decaf_compute_in(view, instance, id)).profile
                           ? FILL(true, out, part_handle(COMPUTE_INSTANCE, OWNER, part))
                           : NVML_ERROR_NOT_FOUND))
}

static nvmlReturn_t destroy(const struct view *view, struct part part) {
    if (!part.profile) return NVML_ERROR_INVALID_ARGUMENT;
    if (decaf_runs_on(view, part.id, part.compute_id)) return NVML_ERROR_IN_USE;
    *cell(view, touch(view, MIG)->mig_computes, part.start * PLACES + part.compute_id) = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlComputeInstanceDestroy(nvmlComputeInstance_t handle) {
    nvmlDevice_t device = owner_of(COMPUTE_INSTANCE, handle);
    CHANGE(device, true, destroy(view, decaf_part_of(view, (nvmlDevice_t)handle)))
}

/* Version 1 ends before the placement. */
static nvmlReturn_t put_info(nvmlDevice_t device, struct part part, size_t size, void *out) {
    nvmlComputeInstanceInfo_t info = {
        device,
        part_handle(GPU_INSTANCE, device, (struct part){.id = part.id}),
        part.compute_id,
        part.compute_slices < 5 ? part.compute_slices - 1 : 4,
        {part.compute_start, part.compute_slices},
    };
    if (part.profile) memcpy(out, &info, size);
    return CHECK(part.profile);
}

#define INFO_GETTER(name, size)                                                                    \
    nvmlReturn_t name(nvmlComputeInstance_t handle, nvmlComputeInstanceInfo_t *out) {              \
        nvmlDevice_t device = owner_of(COMPUTE_INSTANCE, handle);                                  \
        ANSWER(WHOLE, device, out,                                                                 \
               put_info(device, decaf_part_of(view, (nvmlDevice_t)handle), size, out))             \
    }

INFO_GETTER(nvmlComputeInstanceGetInfo_v2, sizeof *out)
INFO_GETTER(nvmlComputeInstanceGetInfo, offsetof(nvmlComputeInstanceInfo_t, placement))
