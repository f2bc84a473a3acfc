/* What the other areas need of MIG devices. */
#pragma once
#include "../core/answer.h"

#pragma GCC visibility push(hidden)
void decaf_mig_profile_name(const struct view *view, mig_profile_t *profile, unsigned slices,
                            char out[96]);
unsigned decaf_multiprocessors(const struct view *view, mig_profile_t *profile, unsigned slices);
nvmlReturn_t decaf_find_mig_device(struct view *view, const char *uuid, nvmlDevice_t *out);
nvmlReturn_t decaf_put_mig_name(const struct view *view, nvmlDevice_t device, char *out,
                                unsigned size);
nvmlReturn_t decaf_put_mig_uuid(const struct view *view, nvmlDevice_t device, char *out,
                                unsigned size);
unsigned decaf_mig_index(const struct view *view, nvmlDevice_t device);
#pragma GCC visibility pop
