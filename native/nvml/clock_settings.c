/* Application clocks, locked clocks, offsets, auto boost and performance levels. */
#include <stdio.h>

#include "change.h"
#include "readings.h"

static bool is_supported(const struct view *view, unsigned memory, unsigned graphics) {
    struct list clocks = memory_clocks(view);
    for (unsigned n = 0; n < clocks.count; n++) {
        memory_clock_t *clock = entry(clocks, n);
        struct list steps = list_at(view, clock->graphics_clocks, 8);
        for (unsigned step = 0; clock->freq_mhz == memory && step < steps.count; step++)
            if (*(const volatile int64_t *)entry(steps, step) == graphics) return true;
    }
    return false;
}

nvmlReturn_t nvmlDeviceSetApplicationsClocks(nvmlDevice_t device, unsigned memory,
                                             unsigned graphics) {
    CHANGE(device, true,
           NEEDS(gpu->clocks_graphics_app != ABSENT && memory_clocks(view).count)
               ?: CHECK(is_supported(view, memory, graphics))
               ?: SET(clocks_memory_app, memory) ?: SET(clocks_graphics_app, graphics))
}

nvmlReturn_t nvmlDeviceResetApplicationsClocks(nvmlDevice_t device) {
    CHANGE(device, true,
           NEEDS(gpu->clocks_graphics_app_default != ABSENT)
               ?: SET(clocks_memory_app, gpu->clocks_memory_app_default)
               ?: SET(clocks_graphics_app, gpu->clocks_graphics_app_default))
}

/* The lowest clock of a type, over every memory clock. */
static int64_t lowest(const struct view *view, unsigned type) {
    struct list clocks = memory_clocks(view);
    int64_t least = highest(view->gpu, type);
    for (unsigned n = 0; n < clocks.count && type != NVML_CLOCK_VIDEO; n++) {
        memory_clock_t *clock = entry(clocks, n);
        struct list steps = type == NVML_CLOCK_MEM ? (struct list){(const char *)clock, 1, 8}
                                                   : list_at(view, clock->graphics_clocks, 8);
        for (unsigned step = 0; step < steps.count; step++)
            least = clamp(*(const volatile int64_t *)entry(steps, step), 0, least);
    }
    return least;
}

/* The driver takes any range, and moves its ends into what the GPU can do. */
static int64_t lock_point(const struct view *view, unsigned type, unsigned mhz, bool upper) {
    int64_t least = lowest(view, type), most = highest(view->gpu, type);
    if (mhz == NVML_CLOCK_LIMIT_ID_UNLIMITED) return upper ? most : least;
    if (mhz == NVML_CLOCK_LIMIT_ID_TDP)
        return or_else(view->gpu->clocks_graphics_app_default, most);
    return clamp(mhz, least, most);
}

#define CAN_LOCK(type)                                                                             \
    NEEDS(gpu->architecture >= DECAF_ARCHITECTURE_VOLTA && highest(gpu, type) != ABSENT)
#define UNLOCK(domain)                                                                             \
    (SET(clocks_##domain##_locked_min, ABSENT) ?: SET(clocks_##domain##_locked_max, ABSENT))
#define LOCKERS(set, reset, domain, type)                                                            \
    nvmlReturn_t set(nvmlDevice_t device, unsigned least, unsigned most) {                           \
        bool named = least >= NVML_CLOCK_LIMIT_ID_TDP;                                               \
        CHANGE(device, named ? most >= NVML_CLOCK_LIMIT_ID_TDP : least <= most,                    \
               CAN_LOCK(type)                                                                      \
                   ?: SET(clocks_##domain##_locked_min, lock_point(view, type, least, false))      \
                   ?: SET(clocks_##domain##_locked_max, lock_point(view, type, most, true))) \
    }                                                                                                \
    nvmlReturn_t reset(nvmlDevice_t device) {                                                        \
        CHANGE(device, true, CAN_LOCK(type) ?: UNLOCK(domain))                                       \
    }

LOCKERS(nvmlDeviceSetGpuLockedClocks, nvmlDeviceResetGpuLockedClocks, graphics, NVML_CLOCK_GRAPHICS)
LOCKERS(nvmlDeviceSetMemoryLockedClocks, nvmlDeviceResetMemoryLockedClocks, memory, NVML_CLOCK_MEM)

#define MAX_OFFSET only_if(gpu->clocks_max_offset != ABSENT, (int16_t)gpu->clocks_max_offset)
#define MIN_OFFSET only_if(gpu->clocks_max_offset != ABSENT, -(int16_t)gpu->clocks_max_offset)
#define OFFSET_CALLS(name, field)                                                                    \
    GETTER(nvmlDeviceGet##name##VfOffset, FACT, int, gpu->field)                                     \
    PAIR_GETTER(nvmlDeviceGet##name##MinMaxVfOffset, FACT, int, MIN_OFFSET, MAX_OFFSET)              \
    nvmlReturn_t nvmlDeviceSet##name##VfOffset(nvmlDevice_t device, int mhz) {                       \
        CHANGE(device, true,                                                                       \
               NEEDS(gpu->field != ABSENT) ?: CHECK(mhz >= MIN_OFFSET && mhz <= MAX_OFFSET)        \
                   ?: SET(field, mhz)) \
    }

OFFSET_CALLS(GpcClk, clocks_graphics_offset)
OFFSET_CALLS(MemClk, clocks_memory_offset)

#define IS_OFFSET(info) CHECK((info)->type <= NVML_CLOCK_MEM && (info)->pstate < 16)

nvmlReturn_t nvmlDeviceGetClockOffsets(nvmlDevice_t device, nvmlClockOffset_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1,
                      IS_OFFSET(out)
                          ?: PUT(&out->clockOffsetMHz, out->type == NVML_CLOCK_MEM
                                                           ? gpu->clocks_memory_offset
                                                           : gpu->clocks_graphics_offset)
                          ?: PUT(&out->minClockOffsetMHz, MIN_OFFSET)
                          ?: PUT(&out->maxClockOffsetMHz, MAX_OFFSET)))
}

nvmlReturn_t nvmlDeviceSetClockOffsets(nvmlDevice_t device, nvmlClockOffset_v1_t *info) {
    nvmlClockOffset_v1_t present = info ? *info : (nvmlClockOffset_v1_t){0};
    return nvmlDeviceGetClockOffsets(device, info ? &present : NULL)
               ?: (info->type == NVML_CLOCK_MEM
                       ? nvmlDeviceSetMemClkVfOffset
                       : nvmlDeviceSetGpcClkVfOffset)(device, info->clockOffsetMHz);
}

PAIR_GETTER(nvmlDeviceGetAutoBoostedClocksEnabled, FACT, unsigned, gpu->clocks_auto_boost,
            gpu->clocks_auto_boost_default)
GETTER(nvmlDeviceGetAdaptiveClockInfoStatus, FACT, unsigned, gpu->clocks_adaptive)
SETTER(nvmlDeviceSetAutoBoostedClocksEnabled, clocks_auto_boost, 1)

nvmlReturn_t nvmlDeviceSetDefaultAutoBoostedClocksEnabled(nvmlDevice_t device, unsigned enabled,
                                                          unsigned flags) {
    (void)flags;
    CHANGE(device, enabled <= 1,
           NEEDS(gpu->clocks_auto_boost != ABSENT) ?: SET(clocks_auto_boost_default, enabled))
}

CHOICE_GETTER(nvmlDeviceGetAPIRestriction, FACT, choice <= 1,
              choice ? only_if(gpu->clocks_auto_boost != ABSENT, gpu->clocks_auto_boost_restricted)
                     : gpu->clocks_app_restricted)

nvmlReturn_t nvmlDeviceSetAPIRestriction(nvmlDevice_t device, unsigned api, unsigned restricted) {
    CHANGE(device, api <= 1 && restricted <= 1,
           api ? NEEDS(gpu->clocks_auto_boost != ABSENT)
                     ?: SET(clocks_auto_boost_restricted, restricted)
               : SET_IF_PRESENT(clocks_app_restricted, restricted))
}

nvmlReturn_t nvmlDeviceGetMinMaxClockOfPState(nvmlDevice_t device, unsigned type, unsigned pstate,
                                              unsigned *least, unsigned *most) {
    ANSWER(FACT, device, least && most && type < NVML_CLOCK_COUNT && pstate < 16,
           PUT(most, highest(gpu, type)) ?: PUT(least, lowest(view, type)))
}

/* One state for each memory clock, the slowest first: P0, P2, P4 and so on. `size` is in bytes. */
static nvmlReturn_t put_states(const struct view *view, unsigned *out, unsigned size) {
    unsigned count = clamp(memory_clocks(view).count, 1, 8), room = size / sizeof *out;
    if (room < count) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned n = 0; n < room && n < 16; n++)
        out[n] = n < count ? 2 * (count - 1 - n) : NVML_PSTATE_UNKNOWN;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSupportedPerformanceStates(nvmlDevice_t device, unsigned *out,
                                                     unsigned size) {
    ANSWER(FACT, device, out,
           NEEDS(gpu->performance_state != ABSENT) ?: put_states(view, out, size))
}

static int describe(const struct view *view, char *out, unsigned graphics, unsigned memory) {
    return sprintf(out,
                   "nvclock=%u, nvclockmin=%u, nvclockmax=%u, nvclockeditable=0, memclock=%u, "
                   "memclockmin=%u, memclockmax=%u, memclockeditable=0, memTransferRate=%u, "
                   "memTransferRatemin=%u, memTransferRatemax=%u, memTransferRateeditable=0",
                   graphics, (unsigned)lowest(view, NVML_CLOCK_GRAPHICS),
                   (unsigned)highest(view->gpu, NVML_CLOCK_GRAPHICS), memory, memory, memory,
                   2 * memory, 2 * memory, 2 * memory);
}

static nvmlReturn_t put_modes(const struct view *view, char *out) {
    struct list clocks = memory_clocks(view);
    for (unsigned n = 0; n < clocks.count && n < 6; n++) { /* Six always fit. */
        memory_clock_t *clock = entry(clocks, clocks.count - 1 - n);
        out += sprintf(out, "%sperf=%u, ", n ? " ; " : "", n);
        out += describe(view, out, lowest(view, NVML_CLOCK_GRAPHICS), clock->freq_mhz);
    }
    return NEEDS(clocks.count);
}

nvmlReturn_t nvmlDeviceGetPerformanceModes(nvmlDevice_t device, nvmlDevicePerfModes_v1_t *out) {
    ANSWER(FACT, device, out, IF_VERSION(out, 1, put_modes(view, out->str)))
}

nvmlReturn_t nvmlDeviceGetCurrentClockFreqs(nvmlDevice_t device,
                                            nvmlDeviceCurrentClockFreqs_v1_t *out) {
    unsigned graphics, memory;
    ANSWER(READING, device, out,
           IF_VERSION(out, 1,
                      PUT(&graphics, running_clock(gpu, NVML_CLOCK_GRAPHICS))
                          ?: PUT(&memory, running_clock(gpu, NVML_CLOCK_MEM))
                          ?: NEEDS(describe(view, out->str, graphics, memory))))
}
