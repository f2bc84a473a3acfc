/* MIG's tables and handles. decaf_model/spec/mig.py and statefile/partitions.py have the same rules. */
#pragma once
#include "answer.h"

#define PLACES 8 /* Memory slices of a GPU, and compute instance ids of a GPU instance. */

typedef const volatile struct decaf_mig_profile mig_profile_t;

/* A GPU instance or, with `compute`, one of its compute instances. */
struct part {
    mig_profile_t *profile; /* Null if there is none. */
    unsigned start, id;
    unsigned compute_id, compute_slices, compute_start;
};

#pragma GCC visibility push(hidden)
struct part decaf_instance_at(const struct view *view, unsigned start);
struct part decaf_instance_by_id(const struct view *view, unsigned id);
struct part decaf_compute_in(const struct view *view, struct part instance, unsigned id);
struct part decaf_part_of(const struct view *view, nvmlDevice_t device);
void decaf_part_name(const struct view *view, mig_profile_t *profile, unsigned slices, char out[96]);
unsigned decaf_multiprocessors(const struct view *view, mig_profile_t *profile, unsigned slices);
bool decaf_runs_on(const struct view *view, int64_t instance, int64_t compute);
nvmlReturn_t decaf_find_mig_device(struct view *view, const char *uuid, nvmlDevice_t *out);
nvmlReturn_t decaf_put_mig_name(const struct view *view, nvmlDevice_t device, char *out,
                                unsigned size);
nvmlReturn_t decaf_put_mig_uuid(const struct view *view, nvmlDevice_t device, char *out,
                                unsigned size);
unsigned decaf_mig_index(const struct view *view, nvmlDevice_t device);
uint64_t decaf_instance_used_bytes(const struct view *view, unsigned id);
#pragma GCC visibility pop

ALWAYS_INLINE struct list mig_profiles(const struct view *view) {
    return list_at(view, view->gpu->mig_profiles, sizeof(mig_profile_t));
}

/* An entry of one of the two tables, or null. Only a setter's copy may be written. */
ALWAYS_INLINE volatile uint64_t *cell(const struct view *view, decaf_span table, unsigned place) {
    struct list cells = list_at(view, table, 8);
    return place < cells.count ? (volatile uint64_t *)entry(cells, place) : NULL;
}

ALWAYS_INLINE void *part_handle(enum part_kind kind, nvmlDevice_t gpu, struct part part) {
    return &decaf_parts[kind][gpu - decaf_handles][part.id % 16][part.compute_id % PLACES];
}

ALWAYS_INLINE unsigned instance_id_in(const void *handle) {
    return part_number(handle) / PLACES % 16;
}
ALWAYS_INLINE unsigned compute_id_in(const void *handle) { return part_number(handle) % PLACES; }

ALWAYS_INLINE unsigned run_of(unsigned start, unsigned size) {
    return ((1u << size % 16) - 1) << start % PLACES;
}
