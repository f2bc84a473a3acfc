/* Application clocks, locked clocks, offsets, auto boost and performance levels. */
#include <stdio.h>

#include "../core/change.h"
#include "readings.h"

/* Return whether the GPU lists this pair of a memory clock and a graphics clock. */
static bool is_supported(const struct view *view, unsigned memory, unsigned graphics) {
    struct list clocks = memory_clocks(view);
    for (unsigned n = 0; n < clocks.count; n++) {
        memory_clock_t *clock = list_entry(clocks, n);
        struct list steps = list_at(view, clock->graphics_clocks, 8);
        for (unsigned step = 0; clock->freq_mhz == memory && step < steps.count; step++)
            if (*(const volatile int64_t *)list_entry(steps, step) == graphics) return true;
    }
    return false;
}

nvmlReturn_t nvmlDeviceSetApplicationsClocks(nvmlDevice_t device, unsigned memory,
                                             unsigned graphics) {
    CHANGE(
        device, true,
        FIRST_ERROR(SUPPORTED_IF(gpu->clocks_graphics_app != ABSENT && memory_clocks(view).count),
                    VALID_IF(is_supported(view, memory, graphics)), SET(clocks_memory_app, memory),
                    SET(clocks_graphics_app, graphics)));
}

nvmlReturn_t nvmlDeviceResetApplicationsClocks(nvmlDevice_t device) {
    CHANGE(device, true,
           FIRST_ERROR(SUPPORTED_IF(gpu->clocks_graphics_app_default != ABSENT),
                       SET(clocks_memory_app, gpu->clocks_memory_app_default),
                       SET(clocks_graphics_app, gpu->clocks_graphics_app_default)));
}

/* Return the lowest clock of a type, over every memory clock. */
static int64_t min_clock(const struct view *view, unsigned type) {
    struct list clocks = memory_clocks(view);
    int64_t minimum = max_clock(view->gpu, type);
    for (unsigned n = 0; n < clocks.count && type != NVML_CLOCK_VIDEO; n++) {
        memory_clock_t *clock = list_entry(clocks, n);
        if (type == NVML_CLOCK_MEM) {
            minimum = clamp(clock->freq_mhz, 0, minimum);
            continue;
        }
        struct list steps = list_at(view, clock->graphics_clocks, 8);
        for (unsigned step = 0; step < steps.count; step++)
            minimum = clamp(*(const volatile int64_t *)list_entry(steps, step), 0, minimum);
    }
    return minimum;
}

/* Return one end of a locked range. The driver takes any range, and moves its ends into what the
 * GPU can do. */
static int64_t locked_range_end(const struct view *view, unsigned type, unsigned mhz, bool upper) {
    int64_t minimum = min_clock(view, type);
    int64_t maximum = max_clock(view->gpu, type);
    if (mhz == NVML_CLOCK_LIMIT_ID_UNLIMITED) return upper ? maximum : minimum;
    if (mhz == NVML_CLOCK_LIMIT_ID_TDP)
        return or_else(view->gpu->clocks_graphics_app_default, maximum);
    return clamp(mhz, minimum, maximum);
}

#define CAN_LOCK(type)                                                                             \
    SUPPORTED_IF(gpu->architecture >= DECAF_ARCHITECTURE_VOLTA && max_clock(gpu, type) != ABSENT)
#define UNLOCK(domain)                                                                             \
    FIRST_ERROR(SET(clocks_##domain##_locked_min, ABSENT),                                         \
                SET(clocks_##domain##_locked_max, ABSENT))
/* Define the calls that lock and unlock the clocks of one domain. */
#define CLOCK_LOCK_CALLS(set, reset, domain, type)                                                 \
    nvmlReturn_t set(nvmlDevice_t device, unsigned minimum, unsigned maximum) {                    \
        bool is_named_limit = minimum >= NVML_CLOCK_LIMIT_ID_TDP;                                  \
        CHANGE(                                                                                    \
            device, is_named_limit ? maximum >= NVML_CLOCK_LIMIT_ID_TDP : minimum <= maximum,      \
            FIRST_ERROR(                                                                           \
                CAN_LOCK(type),                                                                    \
                SET(clocks_##domain##_locked_min, locked_range_end(view, type, minimum, false)),   \
                SET(clocks_##domain##_locked_max, locked_range_end(view, type, maximum, true))));  \
    }                                                                                              \
    nvmlReturn_t reset(nvmlDevice_t device) {                                                      \
        CHANGE(device, true, FIRST_ERROR(CAN_LOCK(type), UNLOCK(domain)));                         \
    }

CLOCK_LOCK_CALLS(nvmlDeviceSetGpuLockedClocks, nvmlDeviceResetGpuLockedClocks, graphics,
                 NVML_CLOCK_GRAPHICS)
CLOCK_LOCK_CALLS(nvmlDeviceSetMemoryLockedClocks, nvmlDeviceResetMemoryLockedClocks, memory,
                 NVML_CLOCK_MEM)

#define MAX_OFFSET only_if(gpu->clocks_max_offset != ABSENT, (int16_t)gpu->clocks_max_offset)
#define MIN_OFFSET only_if(gpu->clocks_max_offset != ABSENT, -(int16_t)gpu->clocks_max_offset)
/* Define the calls that get and set the offset of one clock. */
#define OFFSET_CALLS(name, field)                                                                  \
    GETTER(nvmlDeviceGet##name##VfOffset, FACT, int, gpu->field)                                   \
    PAIR_GETTER(nvmlDeviceGet##name##MinMaxVfOffset, FACT, int, MIN_OFFSET, MAX_OFFSET)            \
    nvmlReturn_t nvmlDeviceSet##name##VfOffset(nvmlDevice_t device, int mhz) {                     \
        CHANGE(device, true,                                                                       \
               FIRST_ERROR(SUPPORTED_IF(gpu->field != ABSENT),                                     \
                           VALID_IF(mhz >= MIN_OFFSET && mhz <= MAX_OFFSET), SET(field, mhz)));    \
    }

OFFSET_CALLS(GpcClk, clocks_graphics_offset)
OFFSET_CALLS(MemClk, clocks_memory_offset)

#define VALID_OFFSET(info) VALID_IF((info)->type <= NVML_CLOCK_MEM && (info)->pstate < 16)

nvmlReturn_t nvmlDeviceGetClockOffsets(nvmlDevice_t device, nvmlClockOffset_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1,
                      FIRST_ERROR(VALID_OFFSET(out),
                                  PUT(&out->clockOffsetMHz, out->type == NVML_CLOCK_MEM
                                                                ? gpu->clocks_memory_offset
                                                                : gpu->clocks_graphics_offset),
                                  PUT(&out->minClockOffsetMHz, MIN_OFFSET),
                                  PUT(&out->maxClockOffsetMHz, MAX_OFFSET))));
}

nvmlReturn_t nvmlDeviceSetClockOffsets(nvmlDevice_t device, nvmlClockOffset_v1_t *info) {
    /* The getter checks the arguments. */
    nvmlClockOffset_v1_t current = info ? *info : (nvmlClockOffset_v1_t){0};
    nvmlReturn_t result = nvmlDeviceGetClockOffsets(device, info ? &current : NULL);
    if (result) return result;
    if (info->type == NVML_CLOCK_MEM)
        return nvmlDeviceSetMemClkVfOffset(device, info->clockOffsetMHz);
    return nvmlDeviceSetGpcClkVfOffset(device, info->clockOffsetMHz);
}

PAIR_GETTER(nvmlDeviceGetAutoBoostedClocksEnabled, FACT, unsigned, gpu->clocks_auto_boost,
            gpu->clocks_auto_boost_default)
GETTER(nvmlDeviceGetAdaptiveClockInfoStatus, FACT, unsigned, gpu->clocks_adaptive)
SETTER(nvmlDeviceSetAutoBoostedClocksEnabled, clocks_auto_boost, 1)

nvmlReturn_t nvmlDeviceSetDefaultAutoBoostedClocksEnabled(nvmlDevice_t device, unsigned enabled,
                                                          unsigned flags) {
    (void)flags;
    CHANGE(device, enabled <= 1,
           FIRST_ERROR(SUPPORTED_IF(gpu->clocks_auto_boost != ABSENT),
                       SET(clocks_auto_boost_default, enabled)));
}

CHOICE_GETTER(nvmlDeviceGetAPIRestriction, FACT, choice <= 1,
              choice ? only_if(gpu->clocks_auto_boost != ABSENT, gpu->clocks_auto_boost_restricted)
                     : gpu->clocks_app_restricted)

/* Restrict application clocks, which are API 0, or auto boost. */
static nvmlReturn_t set_restriction(const struct view *view, struct decaf_gpu *gpu, unsigned api,
                                    unsigned restricted) {
    if (api == 0) return SET_IF_PRESENT(clocks_app_restricted, restricted);
    if (gpu->clocks_auto_boost == ABSENT) return NVML_ERROR_NOT_SUPPORTED;
    return SET(clocks_auto_boost_restricted, restricted);
}

nvmlReturn_t nvmlDeviceSetAPIRestriction(nvmlDevice_t device, unsigned api, unsigned restricted) {
    CHANGE(device, api <= 1 && restricted <= 1, set_restriction(view, gpu, api, restricted));
}

nvmlReturn_t nvmlDeviceGetMinMaxClockOfPState(nvmlDevice_t device, unsigned type, unsigned pstate,
                                              unsigned *minimum, unsigned *maximum) {
    ANSWER(FACT, device, minimum && maximum && type < NVML_CLOCK_COUNT && pstate < 16,
           FIRST_ERROR(PUT(maximum, max_clock(gpu, type)), PUT(minimum, min_clock(view, type))));
}

/* Store one state for each memory clock, the slowest first, down to P0 in steps of two. `size` is
 * in bytes. */
static nvmlReturn_t put_states(const struct view *view, unsigned *out, unsigned size) {
    unsigned count = clamp(memory_clocks(view).count, 1, 8);
    unsigned capacity = size / sizeof *out;
    if (capacity < count) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned n = 0; n < capacity && n < 16; n++)
        out[n] = n < count ? 2 * (count - 1 - n) : NVML_PSTATE_UNKNOWN;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSupportedPerformanceStates(nvmlDevice_t device, unsigned *out,
                                                     unsigned size) {
    ANSWER(
        FACT, device, out,
        FIRST_ERROR(SUPPORTED_IF(gpu->performance_state != ABSENT), put_states(view, out, size)));
}

/* Write a performance level in the driver's words, and return its length. */
static int format_level(const struct view *view, char *out, unsigned graphics, unsigned memory) {
    return sprintf(out,
                   "nvclock=%u, nvclockmin=%u, nvclockmax=%u, nvclockeditable=0, memclock=%u, "
                   "memclockmin=%u, memclockmax=%u, memclockeditable=0, memTransferRate=%u, "
                   "memTransferRatemin=%u, memTransferRatemax=%u, memTransferRateeditable=0",
                   graphics, (unsigned)min_clock(view, NVML_CLOCK_GRAPHICS),
                   (unsigned)max_clock(view->gpu, NVML_CLOCK_GRAPHICS), memory, memory, memory,
                   2 * memory, 2 * memory, 2 * memory);
}

static nvmlReturn_t put_modes(const struct view *view, char *out) {
    struct list clocks = memory_clocks(view);
    for (unsigned n = 0; n < clocks.count && n < 6; n++) { /* Six always fit. */
        memory_clock_t *clock = list_entry(clocks, clocks.count - 1 - n);
        out += sprintf(out, "%sperf=%u, ", n ? " ; " : "", n);
        out += format_level(view, out, min_clock(view, NVML_CLOCK_GRAPHICS), clock->freq_mhz);
    }
    return SUPPORTED_IF(clocks.count);
}

nvmlReturn_t nvmlDeviceGetPerformanceModes(nvmlDevice_t device, nvmlDevicePerfModes_v1_t *out) {
    ANSWER(FACT, device, out, IF_VERSION(out, 1, put_modes(view, out->str)));
}

nvmlReturn_t nvmlDeviceGetCurrentClockFreqs(nvmlDevice_t device,
                                            nvmlDeviceCurrentClockFreqs_v1_t *out) {
    unsigned graphics, memory;
    ANSWER(READING, device, out,
           IF_VERSION(out, 1,
                      FIRST_ERROR(PUT(&graphics, running_clock(gpu, NVML_CLOCK_GRAPHICS)),
                                  PUT(&memory, running_clock(gpu, NVML_CLOCK_MEM)),
                                  SUPPORTED_IF(format_level(view, out->str, graphics, memory)))));
}
