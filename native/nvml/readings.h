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
nvmlReturn_t decaf_put_processes(const struct view *view, nvmlDevice_t device, int64_t type,
                                 size_t size, unsigned room, unsigned *count, void *out);
nvmlReturn_t decaf_put_process_name(const struct view *view, unsigned pid, char *out, unsigned size);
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

ALWAYS_INLINE int64_t replays(gpu_t *gpu) {
    return add(gpu->pcie_replay_counter, accrued(&gpu->replays));
}

ALWAYS_INLINE int64_t retirement_pending(gpu_t *gpu) {
    return only_if(gpu->retired_pages_pending_retirement != ABSENT,
                   gpu->retired_pages_pending_retirement ||
                       gpu->retired_pages_pending_blacklist == 1);
}

/* A remapping that waits for a reset is not active yet. */
ALWAYS_INLINE int64_t inactive_rows(const struct view *view, bool uncorrected) {
    gpu_t *gpu = view->gpu;
    bool waits = gpu->remapped_rows_pending == 1 && gpu->remapped_rows_uncorrectable > 0;
    return only_if(gpu->remapped_rows_correctable != ABSENT,
                   uncorrected ? GIVEN_OR(remapped_rows_uncorrectable_inactive, waits)
                               : GIVEN_OR(remapped_rows_correctable_inactive, 0));
}

ALWAYS_INLINE struct list links_of(const struct view *view) {
    return list_at(view, view->gpu->links, sizeof(link_t));
}

typedef const volatile struct decaf_memory_clock memory_clock_t;

/* The graphics and SM domains are one clock, so either stands in for the other. */
#define BY_TYPE(type, graphics, sm, memory, video)                                                 \
    ((type) == NVML_CLOCK_GRAPHICS ? or_else(graphics, sm)                                         \
     : (type) == NVML_CLOCK_SM     ? or_else(sm, graphics)                                         \
     : (type) == NVML_CLOCK_MEM    ? (memory)                                                      \
                                   : (video))

ALWAYS_INLINE int64_t highest(gpu_t *gpu, unsigned type) {
    return BY_TYPE(type, gpu->clocks_graphics_max, gpu->clocks_sm_max, gpu->clocks_memory_max,
                   gpu->clocks_video_max);
}

ALWAYS_INLINE struct list memory_clocks(const struct view *view) {
    return list_at(view, view->gpu->supported_clocks_memory_clocks, sizeof(memory_clock_t));
}

ALWAYS_INLINE int64_t running_clock(gpu_t *gpu, unsigned type) {
    int64_t mhz = BY_TYPE(type, gpu->clocks_graphics_current, gpu->clocks_sm_current,
                          gpu->clocks_memory_current, gpu->clocks_video_current);
    if (mhz == ABSENT || type == NVML_CLOCK_VIDEO) return mhz;
    return type == NVML_CLOCK_MEM ? clamp(mhz, gpu->clocks_memory_locked_min,
                                          or_else(gpu->clocks_memory_locked_max, INT64_MAX))
                                  : clamp(mhz, gpu->clocks_graphics_locked_min,
                                          or_else(gpu->clocks_graphics_locked_max, INT64_MAX));
}

typedef const volatile struct decaf_process process_t;

ALWAYS_INLINE struct list processes_of(const struct view *view, gpu_t *gpu) {
    return list_at(view, gpu->processes, sizeof(process_t));
}
