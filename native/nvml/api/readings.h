/* Values that both a direct getter and a field value report, so that the two agree. */
#pragma once
#include "dynamic.h"

#define ECC_TOTAL NVML_MEMORY_LOCATION_COUNT
#define ALL_LINKS 0xFFFFFFFFu

#pragma GCC visibility push(hidden)
int64_t decaf_threshold(const struct view *view, unsigned threshold);
int64_t decaf_below_limit(gpu_t *gpu, int64_t celsius);
int64_t decaf_violation_ns(gpu_t *gpu, unsigned policy);
int64_t decaf_ecc_count(const struct view *view, unsigned uncorrected, unsigned aggregate,
                        unsigned location);
int64_t decaf_retired_count(const struct view *view, unsigned cause);
int64_t decaf_link_errors(link_t *link);
int64_t decaf_link_ber(const struct view *view, link_t *link);
int64_t decaf_link_fec_bin(const struct view *view, link_t *link, unsigned bin);
#pragma GCC visibility pop

/* Give the time for which a reason has held the clocks down. */
#define THROTTLED_NS(gpu, reason)                                                                  \
    saturating_multiply(saturating_add(gpu->clocks_throttle_reasons_counters_##reason##_us,        \
                                       counter_value(&gpu->reason##_us)),                          \
                        1000)

/* Return a limit, or ABSENT on a GPU with no power management. */
ALWAYS_INLINE int64_t power_limit(gpu_t *gpu, int64_t milliwatts) {
    return only_if(gpu->power_management_supported != 0, milliwatts);
}

ALWAYS_INLINE int64_t enforced_limit(gpu_t *gpu) {
    return power_limit(gpu, or_else(gpu->power_enforced_limit_mw, gpu->power_default_limit_mw));
}

ALWAYS_INLINE int64_t energy(gpu_t *gpu) {
    return saturating_add(gpu->power_total_energy_consumption_mj, counter_value(&gpu->energy_mj));
}

ALWAYS_INLINE int64_t replays(gpu_t *gpu) {
    return saturating_add(gpu->pcie_replay_counter, counter_value(&gpu->replays));
}

ALWAYS_INLINE int64_t retirement_pending(gpu_t *gpu) {
    return only_if(gpu->retired_pages_pending_retirement != ABSENT,
                   gpu->retired_pages_pending_retirement ||
                       gpu->retired_pages_pending_blacklist == 1);
}

/* Return how many remapped rows are not active yet, as they wait for a reset. */
ALWAYS_INLINE int64_t inactive_rows(const struct view *view, bool uncorrected) {
    gpu_t *gpu = view->gpu;
    bool is_pending = gpu->remapped_rows_pending == 1 && gpu->remapped_rows_uncorrectable > 0;
    return only_if(gpu->remapped_rows_correctable != ABSENT,
                   uncorrected ? SLOT_OR_IMPLIED(remapped_rows_uncorrectable_inactive, is_pending)
                               : SLOT_OR_IMPLIED(remapped_rows_correctable_inactive, 0));
}

typedef const volatile struct decaf_memory_clock memory_clock_t;

/* Choose a value by NVML's clock type. The graphics and SM domains are one clock, so either stands
 * in for the other. Only the chosen value is read. */
#define BY_TYPE(type, graphics, sm, memory, video)                                                 \
    ({                                                                                             \
        int64_t mhz_;                                                                              \
        if ((type) == NVML_CLOCK_GRAPHICS)                                                         \
            mhz_ = or_else(graphics, sm);                                                          \
        else if ((type) == NVML_CLOCK_SM)                                                          \
            mhz_ = or_else(sm, graphics);                                                          \
        else if ((type) == NVML_CLOCK_MEM)                                                         \
            mhz_ = (memory);                                                                       \
        else                                                                                       \
            mhz_ = (video);                                                                        \
        mhz_;                                                                                      \
    })

ALWAYS_INLINE int64_t max_clock(gpu_t *gpu, unsigned type) {
    return BY_TYPE(type, gpu->clocks_graphics_max, gpu->clocks_sm_max, gpu->clocks_memory_max,
                   gpu->clocks_video_max);
}

ALWAYS_INLINE struct list memory_clocks(const struct view *view) {
    return list_at(view, view->gpu->supported_clocks_memory_clocks, sizeof(memory_clock_t));
}

/* Return a current clock, held within the range that a setter has locked. */
ALWAYS_INLINE int64_t running_clock(gpu_t *gpu, unsigned type) {
    int64_t mhz = BY_TYPE(type, gpu->clocks_graphics_current, gpu->clocks_sm_current,
                          gpu->clocks_memory_current, gpu->clocks_video_current);
    if (mhz == ABSENT || type == NVML_CLOCK_VIDEO) return mhz;
    if (type == NVML_CLOCK_MEM)
        return clamp(mhz, gpu->clocks_memory_locked_min,
                     or_else(gpu->clocks_memory_locked_max, INT64_MAX));
    return clamp(mhz, gpu->clocks_graphics_locked_min,
                 or_else(gpu->clocks_graphics_locked_max, INT64_MAX));
}
