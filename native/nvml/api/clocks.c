/* Clocks, and what holds them down. */
#include "readings.h"

#define EVERY_THROTTLE_REASON 0x1FF

/* Return a clock by NVML's type and id. */
ALWAYS_INLINE int64_t clock_mhz(const struct view *view, unsigned type, unsigned id) {
    gpu_t *gpu = view->gpu;
    switch (id) {
    case NVML_CLOCK_ID_CURRENT:
        return running_clock(gpu, type);
    case NVML_CLOCK_ID_APP_CLOCK_TARGET:
        return BY_TYPE(type, gpu->clocks_graphics_app, ABSENT, gpu->clocks_memory_app, ABSENT);
    case NVML_CLOCK_ID_APP_CLOCK_DEFAULT:
        return BY_TYPE(type, gpu->clocks_graphics_app_default, ABSENT,
                       gpu->clocks_memory_app_default, ABSENT);
    default:
        return only_if(type <= NVML_CLOCK_SM,
                       SLOT_OR_IMPLIED(clocks_customer_boost_max, max_clock(gpu, type)));
    }
}

#define CLOCK_GETTER(name, access, id)                                                             \
    CHOICE_GETTER(name, access, choice < NVML_CLOCK_COUNT, clock_mhz(view, choice, id))

CLOCK_GETTER(nvmlDeviceGetClockInfo, READING, NVML_CLOCK_ID_CURRENT)
CLOCK_GETTER(nvmlDeviceGetApplicationsClock, FACT, NVML_CLOCK_ID_APP_CLOCK_TARGET)
CLOCK_GETTER(nvmlDeviceGetDefaultApplicationsClock, FACT, NVML_CLOCK_ID_APP_CLOCK_DEFAULT)
CLOCK_GETTER(nvmlDeviceGetMaxCustomerBoostClock, FACT, NVML_CLOCK_ID_CUSTOMER_BOOST_MAX)
CHOICE_GETTER(nvmlDeviceGetMaxClockInfo, FACT, choice < NVML_CLOCK_COUNT, max_clock(gpu, choice))

nvmlReturn_t nvmlDeviceGetClock(nvmlDevice_t device, unsigned type, unsigned id, unsigned *out) {
    ANSWER(id == NVML_CLOCK_ID_CURRENT ? READING : FACT, device,
           out && type < NVML_CLOCK_COUNT && id < NVML_CLOCK_ID_COUNT,
           PUT(out, clock_mhz(view, type, id)));
}

/* Store the frequency that each entry of a list starts with, if all fit. */
static nvmlReturn_t put_frequencies(struct list list, unsigned capacity, unsigned *count,
                                    unsigned *out) {
    if (!list.count) return NVML_ERROR_NOT_SUPPORTED;
    for (unsigned n = 0; n < list.count && list.count <= capacity; n++)
        out[n] = *(const volatile int64_t *)list_entry(list, n);
    return put_count(count, list.count, capacity);
}

nvmlReturn_t nvmlDeviceGetSupportedMemoryClocks(nvmlDevice_t device, unsigned *count,
                                                unsigned *out) {
    unsigned capacity = capacity_of(count, out);
    ANSWER(FACT, device, count, put_frequencies(memory_clocks(view), capacity, count, out));
}

static nvmlReturn_t put_graphics_clocks(const struct view *view, unsigned memory_mhz,
                                        unsigned capacity, unsigned *count, unsigned *out) {
    struct list clocks = memory_clocks(view);
    for (unsigned n = 0; n < clocks.count; n++) {
        memory_clock_t *clock = list_entry(clocks, n);
        if (clock->freq_mhz == memory_mhz)
            return put_frequencies(list_at(view, clock->graphics_clocks, 8), capacity, count, out);
    }
    return clocks.count ? NVML_ERROR_NOT_FOUND : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetSupportedGraphicsClocks(nvmlDevice_t device, unsigned memory_mhz,
                                                  unsigned *count, unsigned *out) {
    unsigned capacity = capacity_of(count, out);
    ANSWER(FACT, device, count, put_graphics_clocks(view, memory_mhz, capacity, count, out));
}

GETTER(nvmlDeviceGetCurrentClocksEventReasons, READING, unsigned long long, gpu->throttle_reasons)
GETTER(nvmlDeviceGetSupportedClocksEventReasons, FACT, unsigned long long,
       only_if(gpu->throttle_reasons != ABSENT, EVERY_THROTTLE_REASON))
ALIAS(nvmlDeviceGetCurrentClocksThrottleReasons, nvmlDeviceGetCurrentClocksEventReasons)
ALIAS(nvmlDeviceGetSupportedClocksThrottleReasons, nvmlDeviceGetSupportedClocksEventReasons)

/* Return the time for which a policy has held the clocks down. */
int64_t decaf_violation_ns(gpu_t *gpu, unsigned policy) {
    switch (policy) {
    case NVML_PERF_POLICY_POWER:
        return THROTTLED_NS(gpu, sw_power_cap);
    case NVML_PERF_POLICY_THERMAL:
        return saturating_add(THROTTLED_NS(gpu, sw_thermal_slowdown),
                              THROTTLED_NS(gpu, hw_thermal_slowdown));
    case NVML_PERF_POLICY_SYNC_BOOST:
        return THROTTLED_NS(gpu, sync_boost);
    case NVML_PERF_POLICY_BOARD_LIMIT:
        return THROTTLED_NS(gpu, hw_power_brake_slowdown);
    case NVML_PERF_POLICY_TOTAL_APP_CLOCKS:
    case NVML_PERF_POLICY_TOTAL_BASE_CLOCKS: {
        int64_t total = only_if(gpu->throttle_reasons != ABSENT, 0);
        for (unsigned summed_policy = 0; summed_policy <= NVML_PERF_POLICY_BOARD_LIMIT;
             summed_policy++)
            total = saturating_add(total, decaf_violation_ns(gpu, summed_policy));
        return total;
    }
    default:
        return only_if(gpu->throttle_reasons != ABSENT, 0);
    }
}

nvmlReturn_t nvmlDeviceGetViolationStatus(nvmlDevice_t device, unsigned policy,
                                          nvmlViolationTime_t *out) {
    bool known = policy <= NVML_PERF_POLICY_RELIABILITY ||
                 policy == NVML_PERF_POLICY_TOTAL_APP_CLOCKS ||
                 policy == NVML_PERF_POLICY_TOTAL_BASE_CLOCKS;
    ANSWER(READING, device, out && known,
           FIRST_ERROR(PUT(&out->violationTime, decaf_violation_ns(gpu, policy)),
                       PUT(&out->referenceTime, wall_clock_us())));
}
