/* Compute instances, which share out a GPU instance's multiprocessors. */
#include "../core/change.h"
#include "mig.h"
#include "processes.h"

/* By profile, whose id is its number: the size, and a mask of where it may start. */
static const struct {
    unsigned slices, starts;
} SHAPES[] = {{1, 0x7F}, {2, 0x15}, {3, 0x11}, {4, 0x01}, {7, 0x01}};

/* Return a mask of where profile `id` may start in a GPU instance, away from the `used` slices. */
static unsigned possible_starts(struct mig_part instance, unsigned id, unsigned used) {
    if (id >= COUNT(SHAPES)) return 0;
    unsigned slices = SHAPES[id].slices;
    if (slices == 3 && instance.profile->slices == 4) return 0;
    unsigned starts = 0;
    for (unsigned start = 0; start < MIG_POSITIONS; start++) {
        bool is_allowed = SHAPES[id].starts >> start & 1;
        bool fits = start + slices <= instance.profile->slices;
        if (is_allowed && fits && !(used & slice_mask(start, slices))) starts |= 1 << start;
    }
    return starts;
}

/* Return a mask of where another compute instance of profile `id` may start. */
static unsigned free_starts(const struct view *view, struct mig_part instance, unsigned id) {
    unsigned used = 0;
    for (unsigned n = 0; n < MIG_POSITIONS; n++) {
        struct mig_part other = decaf_compute_instance(view, instance, n);
        used |= slice_mask(other.compute_start, other.compute_slices);
    }
    return possible_starts(instance, id, used);
}

/* Give `answer` if the GPU instance `handle` exists. It may use `instance`. */
#define ON_INSTANCE(answer)                                                                        \
    ({                                                                                             \
        struct mig_part instance = decaf_instance_by_id(view, instance_id_in(handle));             \
        FIRST_ERROR(VALID_IF(instance.profile), (answer));                                         \
    })
/* The same, if the compute profile `id` fits into it too. */
#define ON_PROFILE(answer)                                                                         \
    ON_INSTANCE(FIRST_ERROR(SUPPORTED_IF(possible_starts(instance, id, 0)), (answer)))
#define PARENT_GPU parent_gpu(GPU_INSTANCE, handle)

static nvmlReturn_t put_profile(const struct view *view, struct mig_part instance, unsigned id,
                                nvmlComputeInstanceProfileInfo_t *out, char *name) {
    mig_profile_t *profile = instance.profile;
    unsigned slices = SHAPES[id].slices;
    if (name) decaf_mig_profile_name(view, profile, slices, name);
    return FILL(true, out, id, slices, __builtin_popcount(possible_starts(instance, id, 0)),
                decaf_multiprocessors(view, profile, slices), profile->copy_engines,
                profile->decoders, 0, profile->jpegs, profile->ofas);
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfo(nvmlGpuInstance_t handle, unsigned id,
                                                          unsigned engines,
                                                          nvmlComputeInstanceProfileInfo_t *out) {
    ANSWER(GPU_FACT, PARENT_GPU, out && !engines && id < NVML_COMPUTE_INSTANCE_PROFILE_COUNT,
           ON_PROFILE(put_profile(view, instance, id, out, NULL)));
}

/* Store version 2 or 3. Each adds members at the end of the last. */
static nvmlReturn_t put_versioned_profile(const struct view *view, nvmlGpuInstance_t handle,
                                          unsigned id, nvmlComputeInstanceProfileInfo_v2_t *out) {
    nvmlComputeInstanceProfileInfo_v3_t *out_v3 = (void *)out;
    bool is_v3 = out->version == VERSION_OF(*out_v3, 3);
    if (!is_v3 && out->version != VERSION_OF(*out, 2)) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t result = ON_PROFILE(put_profile(view, instance, id, (void *)&out->id, out->name));
    if (!result && is_v3) out_v3->capabilities = 0;
    return result;
}

nvmlReturn_t
nvmlGpuInstanceGetComputeInstanceProfileInfoV(nvmlGpuInstance_t handle, unsigned id,
                                              unsigned engines,
                                              nvmlComputeInstanceProfileInfo_v2_t *out) {
    ANSWER(GPU_FACT, PARENT_GPU, out && !engines && id < NVML_COMPUTE_INSTANCE_PROFILE_COUNT,
           put_versioned_profile(view, handle, id, out));
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceRemainingCapacity(nvmlGpuInstance_t handle,
                                                                unsigned id, unsigned *out) {
    ANSWER(GPU_FACT, PARENT_GPU, out,
           ON_PROFILE(PUT(out, __builtin_popcount(free_starts(view, instance, id)))));
}

static nvmlReturn_t put_placements(unsigned starts, unsigned size,
                                   nvmlComputeInstancePlacement_t *out, unsigned *count) {
    for (unsigned start = 0; out && start < MIG_POSITIONS; start++)
        if (starts >> start & 1) *out++ = (nvmlComputeInstancePlacement_t){start, size};
    return PUT(count, __builtin_popcount(starts));
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstancePossiblePlacements(
    nvmlGpuInstance_t handle, unsigned id, nvmlComputeInstancePlacement_t *out, unsigned *count) {
    ANSWER(GPU_FACT, PARENT_GPU, count,
           ON_PROFILE(
               put_placements(possible_starts(instance, id, 0), SHAPES[id].slices, out, count)));
}

/* Make a compute instance at a placement or, with none, at the first that is free. */
static nvmlReturn_t create(const struct view *view, nvmlDevice_t device, struct mig_part mig_part,
                           unsigned id, const nvmlComputeInstancePlacement_t *placement,
                           nvmlComputeInstance_t *out) {
    unsigned starts = free_starts(view, mig_part, id);
    unsigned slices = SHAPES[id].slices;
    if (placement) {
        bool is_possible = placement->start < MIG_POSITIONS &&
                           possible_starts(mig_part, id, 0) >> placement->start & 1;
        if (!is_possible || placement->size != slices) return NVML_ERROR_INVALID_ARGUMENT;
        starts &= 1 << placement->start;
    }
    if (!starts) return NVML_ERROR_INSUFFICIENT_RESOURCES;
    while (decaf_compute_instance(view, mig_part, mig_part.compute_id).profile)
        mig_part.compute_id++;
    volatile uint64_t *table_entry =
        mig_table_entry(view, edit_gpu(view, MIG)->mig_computes,
                        mig_part.start * MIG_POSITIONS + mig_part.compute_id);
    if (table_entry) *table_entry = slices * MIG_POSITIONS + __builtin_ctz(starts);
    return FILL(table_entry, out, mig_handle(COMPUTE_INSTANCE, device, mig_part));
}

nvmlReturn_t nvmlGpuInstanceCreateComputeInstance(nvmlGpuInstance_t handle, unsigned id,
                                                  nvmlComputeInstance_t *out) {
    CHANGE(PARENT_GPU, out, ON_PROFILE(create(view, PARENT_GPU, instance, id, NULL, out)));
}

nvmlReturn_t
nvmlGpuInstanceCreateComputeInstanceWithPlacement(nvmlGpuInstance_t handle, unsigned id,
                                                  const nvmlComputeInstancePlacement_t *placement,
                                                  nvmlComputeInstance_t *out) {
    CHANGE(PARENT_GPU, placement && out,
           ON_PROFILE(create(view, PARENT_GPU, instance, id, placement, out)));
}

static nvmlReturn_t put_computes(const struct view *view, nvmlDevice_t device,
                                 struct mig_part instance, unsigned id, nvmlComputeInstance_t *out,
                                 unsigned *count) {
    unsigned total = 0;
    unsigned maximum = __builtin_popcount(possible_starts(instance, id, 0));
    for (unsigned n = 0; n < MIG_POSITIONS && total < maximum; n++) {
        struct mig_part mig_part = decaf_compute_instance(view, instance, n);
        if (mig_part.compute_slices == SHAPES[id].slices)
            out[total++] = mig_handle(COMPUTE_INSTANCE, device, mig_part);
    }
    return PUT(count, total);
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstances(nvmlGpuInstance_t handle, unsigned id,
                                                nvmlComputeInstance_t *out, unsigned *count) {
    ANSWER(GPU_FACT, PARENT_GPU, out && count,
           ON_PROFILE(put_computes(view, PARENT_GPU, instance, id, out, count)));
}

static nvmlReturn_t put_handle(nvmlDevice_t device, struct mig_part compute,
                               nvmlComputeInstance_t *out) {
    if (!compute.profile) return NVML_ERROR_NOT_FOUND;
    *out = mig_handle(COMPUTE_INSTANCE, device, compute);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstanceById(nvmlGpuInstance_t handle, unsigned id,
                                                   nvmlComputeInstance_t *out) {
    ANSWER(GPU_FACT, PARENT_GPU, out,
           ON_INSTANCE(put_handle(PARENT_GPU, decaf_compute_instance(view, instance, id), out)));
}

static nvmlReturn_t destroy(const struct view *view, struct mig_part mig_part) {
    if (!mig_part.profile) return NVML_ERROR_INVALID_ARGUMENT;
    if (decaf_has_processes(view, mig_part.id, mig_part.compute_id)) return NVML_ERROR_IN_USE;
    *mig_table_entry(view, edit_gpu(view, MIG)->mig_computes,
                     mig_part.start * MIG_POSITIONS + mig_part.compute_id) = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlComputeInstanceDestroy(nvmlComputeInstance_t handle) {
    nvmlDevice_t device = parent_gpu(COMPUTE_INSTANCE, handle);
    CHANGE(device, true, destroy(view, decaf_mig_device(view, (nvmlDevice_t)handle)));
}

/* Store the first `size` bytes of a compute instance's description, as version 1 ends before the
 * placement. */
static nvmlReturn_t put_info(nvmlDevice_t device, struct mig_part mig_part, size_t size,
                             void *out) {
    nvmlComputeInstanceInfo_t info = {
        device,
        mig_handle(GPU_INSTANCE, device, (struct mig_part){.id = mig_part.id}),
        mig_part.compute_id,
        mig_part.compute_slices < 5 ? mig_part.compute_slices - 1 : 4,
        {mig_part.compute_start, mig_part.compute_slices},
    };
    if (mig_part.profile) memcpy(out, &info, size);
    return VALID_IF(mig_part.profile);
}

#define INFO_GETTER(name, size)                                                                    \
    nvmlReturn_t name(nvmlComputeInstance_t handle, nvmlComputeInstanceInfo_t *out) {              \
        nvmlDevice_t device = parent_gpu(COMPUTE_INSTANCE, handle);                                \
        ANSWER(GPU_FACT, device, out,                                                              \
               put_info(device, decaf_mig_device(view, (nvmlDevice_t)handle), size, out));         \
    }

INFO_GETTER(nvmlComputeInstanceGetInfo_v2, sizeof *out)
INFO_GETTER(nvmlComputeInstanceGetInfo, offsetof(nvmlComputeInstanceInfo_t, placement))
