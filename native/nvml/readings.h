/* Values that both a direct getter and a field value report, so that the two agree. */
#pragma once
#include "dynamic.h"

#define ECC_TOTAL NVML_MEMORY_LOCATION_COUNT
#define ALL_LINKS 0xFFFFFFFFu

#pragma GCC visibility push(hidden)
int64_t decaf_threshold(gpu_t *gpu, unsigned threshold);
int64_t decaf_below_limit(gpu_t *gpu, int64_t celsius);
int64_t decaf_violation_ns(gpu_t *gpu, unsigned policy);
int64_t decaf_ecc_count(const struct view *view, unsigned uncorrected, unsigned aggregate,
                        unsigned location);
int64_t decaf_retired_count(const struct view *view, unsigned cause);
int64_t decaf_link_errors(link_t *link);
#pragma GCC visibility pop

#define THROTTLED_NS(gpu, reason)                                                                  \
    scale(add(gpu->clocks_throttle_reasons_counters_##reason##_us, accrued(&gpu->reason##_us)), 1000)

ALWAYS_INLINE int64_t power_limit(gpu_t *gpu, int64_t milliwatts) {
    return only_if(gpu->power_management_supported != 0, milliwatts);
}

ALWAYS_INLINE int64_t enforced_limit(gpu_t *gpu) {
    return power_limit(gpu, or_else(gpu->power_enforced_limit_mw, gpu->power_default_limit_mw));
}

ALWAYS_INLINE int64_t energy(gpu_t *gpu) {
    return add(gpu->power_total_energy_consumption_mj, accrued(&gpu->energy_mj));
}

ALWAYS_INLINE int64_t retirement_pending(gpu_t *gpu) {
    return only_if(gpu->retired_pages_pending_retirement != ABSENT,
                   gpu->retired_pages_pending_retirement || gpu->retired_pages_pending_blacklist == 1);
}

ALWAYS_INLINE struct list links_of(const struct view *view) {
    return list_at(view, view->gpu->links, sizeof(link_t));
}
