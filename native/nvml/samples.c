/* Recent readings. A reading is a function of its sample period, so no history is stored. */
#include "readings.h"

#define KEPT 120

static int64_t sampled(const struct view *view, unsigned type, uint32_t sample) {
    gpu_t *gpu = view->gpu;
    nvmlUtilization_t load;
    switch (type) {
    case NVML_TOTAL_POWER_SAMPLES:
        return power_at(view, sample);
    case NVML_GPU_UTILIZATION_SAMPLES:
        return put_load_at(view, sample, &load) ? ABSENT : load.gpu;
    case NVML_MEMORY_UTILIZATION_SAMPLES:
        return put_load_at(view, sample, &load) ? ABSENT : load.memory;
    case NVML_ENC_UTILIZATION_SAMPLES:
        return gpu->utilization_encoder;
    case NVML_DEC_UTILIZATION_SAMPLES:
        return gpu->utilization_decoder;
    case NVML_PROCESSOR_CLK_SAMPLES:
        return running_clock(gpu, NVML_CLOCK_SM);
    case NVML_MEMORY_CLK_SAMPLES:
        return running_clock(gpu, NVML_CLOCK_MEM);
    case NVML_MODULE_POWER_SAMPLES:
        return gpu->power_module_draw_mw;
    case NVML_JPG_UTILIZATION_SAMPLES:
        return gpu->utilization_jpeg;
    default:
        return gpu->utilization_ofa;
    }
}

/* The newest that fit, oldest first. Periods start on the wall clock's quarter seconds. */
static nvmlReturn_t put_samples(const struct view *view, unsigned type, uint64_t last_seen,
                                unsigned room, unsigned *count, nvmlSample_t *out) {
    uint64_t period = SAMPLE_NS / 1000, newest = wall_clock_us() / period;
    uint32_t now = sample_now(view);
    if (sampled(view, type, now) == ABSENT) return NVML_ERROR_NOT_SUPPORTED;
    if (type == NVML_TOTAL_POWER_SAMPLES && HAS(view->gpu, POWER_UNREADABLE))
        return NVML_ERROR_UNKNOWN;
    if (!out) return PUT(count, KEPT);
    if (newest <= last_seen / period) return NVML_ERROR_NOT_FOUND;
    unsigned found = clamp(clamp(newest - last_seen / period, 1, now + 1LL), 1, KEPT);
    if (!room) return put_count(count, found, room);
    if (found > room) found = room;
    for (unsigned age = 0; age < found; age++)
        out[found - 1 - age] = (nvmlSample_t){(newest - age) * period,
                                              {.ullVal = (unsigned)sampled(view, type, now - age)}};
    return PUT(count, found);
}

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, unsigned type, unsigned long long last_seen,
                                  unsigned *value_type, unsigned *count, nvmlSample_t *out) {
    unsigned room = room_in(count, out);
    ANSWER(READING, device, value_type && count && type < NVML_SAMPLINGTYPE_COUNT,
           put_samples(view, type, last_seen, room, count, out)
               ?: PUT(value_type, NVML_VALUE_TYPE_UNSIGNED_INT))
}
