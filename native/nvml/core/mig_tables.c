/* Read GPU instances and compute instances from a GPU's two tables. */
#include "mig_tables.h"

/* Return a GPU instance's id. Ids number a binary tree over the slices, from the whole GPU down. */
static unsigned instance_id(int64_t size, unsigned start) {
    if (size == 8) return 0;
    if (size == 4) return 1 + start / 4;
    if (size == 2) return 3 + start / 2;
    return 7 + start;
}

static unsigned first_slice(unsigned id) {
    if (id == 0) return 0;
    if (id < 3) return (id - 1) * 4;
    if (id < 7) return (id - 3) * 2;
    return id - 7;
}

/* Return the GPU instance that starts at a slice. Its table entry is its profile's index plus 1. */
struct mig_part decaf_instance_at(const struct view *view, unsigned start) {
    struct list profiles = mig_profiles(view);
    volatile uint64_t *table_entry = mig_table_entry(view, view->gpu->mig_instances, start);
    uint64_t number = table_entry && view->gpu->mig_mode_current == 1 ? *table_entry : 0;
    if (!number || number > profiles.count) return (struct mig_part){0};
    mig_profile_t *profile = list_entry(profiles, number - 1);
    return (struct mig_part){
        .profile = profile, .start = start, .id = instance_id(profile->size, start)};
}

struct mig_part decaf_instance_by_id(const struct view *view, unsigned id) {
    struct mig_part instance = decaf_instance_at(view, first_slice(id));
    return instance.id == id ? instance : (struct mig_part){0};
}

/* Return a GPU instance's compute instance `id`. Its table entry is 8 times its slices plus its
 * start. */
struct mig_part decaf_compute_instance(const struct view *view, struct mig_part mig_part,
                                       unsigned id) {
    volatile uint64_t *table_entry =
        mig_table_entry(view, view->gpu->mig_computes, mig_part.start * MIG_POSITIONS + id);
    uint64_t code = mig_part.profile && id < MIG_POSITIONS && table_entry ? *table_entry % 64 : 0;
    if (!code) return (struct mig_part){0};
    mig_part.compute_id = id;
    mig_part.compute_slices = code / MIG_POSITIONS;
    mig_part.compute_start = code % MIG_POSITIONS;
    return mig_part;
}

/* Return the compute instance that a MIG device or a compute instance's handle stands for. */
struct mig_part decaf_mig_device(const struct view *view, nvmlDevice_t device) {
    return decaf_compute_instance(view, decaf_instance_by_id(view, instance_id_in(device)),
                                  compute_id_in(device));
}

/* Return whether a MIG device still exists. It takes a copy, so that the caller's view can stay in
 * registers. */
bool decaf_mig_device_exists(struct view view, nvmlDevice_t device) {
    return decaf_mig_device(&view, device).profile;
}
