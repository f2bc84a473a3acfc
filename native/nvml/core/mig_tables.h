/* MIG's tables and handles. decaf_model/spec/mig.py and statefile/partitions.py have the same
 * rules. */
#pragma once
#include "handles.h"

#define MIG_POSITIONS 8 /* Memory slices of a GPU, and compute instance ids of a GPU instance. */

typedef const volatile struct decaf_mig_profile mig_profile_t;

/* A GPU instance or, if it has `compute_slices`, one of its compute instances. */
struct mig_part {
    mig_profile_t *profile; /* Null if there is none. */
    unsigned start, id;
    unsigned compute_id, compute_slices, compute_start;
};

#pragma GCC visibility push(hidden)
struct mig_part decaf_instance_at(const struct view *view, unsigned start);
struct mig_part decaf_instance_by_id(const struct view *view, unsigned id);
struct mig_part decaf_compute_instance(const struct view *view, struct mig_part instance,
                                       unsigned id);
struct mig_part decaf_mig_device(const struct view *view, nvmlDevice_t device);
bool decaf_mig_device_exists(struct view view, nvmlDevice_t device);
#pragma GCC visibility pop

ALWAYS_INLINE struct list mig_profiles(const struct view *view) {
    return list_at(view, view->gpu->mig_profiles, sizeof(mig_profile_t));
}

/* Return an entry of one of the two tables, or null. Only a setter's copy may be written. */
ALWAYS_INLINE volatile uint64_t *mig_table_entry(const struct view *view, decaf_span table,
                                                 unsigned index) {
    struct list entries = list_at(view, table, 8);
    return index < entries.count ? (volatile uint64_t *)list_entry(entries, index) : NULL;
}

ALWAYS_INLINE void *mig_handle(enum mig_handle_kind kind, nvmlDevice_t gpu,
                               struct mig_part mig_part) {
    return &decaf_mig_handles[kind][gpu - decaf_handles][mig_part.id % 16]
                             [mig_part.compute_id % MIG_POSITIONS];
}

ALWAYS_INLINE unsigned instance_id_in(const void *handle) {
    return mig_handle_index(handle) / MIG_POSITIONS % 16;
}

ALWAYS_INLINE unsigned compute_id_in(const void *handle) {
    return mig_handle_index(handle) % MIG_POSITIONS;
}

/* Return a mask of `size` slices from `start`. */
ALWAYS_INLINE unsigned slice_mask(unsigned start, unsigned size) {
    return ((1u << size % 16) - 1) << start % MIG_POSITIONS;
}
/* Set every entry of a table to 0, in a setter's copy. */
static inline void clear_mig_table(const struct view *view, decaf_span table) {
    struct list entries = list_at(view, table, 8);
    for (unsigned n = 0; n < entries.count; n++) *(volatile uint64_t *)list_entry(entries, n) = 0;
}
