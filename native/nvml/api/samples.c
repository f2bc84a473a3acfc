/* Recent readings. A reading is a function of its sample period, so no history is stored. */
#include "readings.h"

#define KEPT_SAMPLES 120

/* Return a type of reading as it was in a sample period. */
static int64_t reading_at(const struct view *view, unsigned type, uint32_t sample) {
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

/* Store the newest samples that fit, oldest first. Periods start on the wall clock's quarter
 * seconds. */
static nvmlReturn_t put_samples(const struct view *view, unsigned type, uint64_t last_seen,
                                unsigned capacity, unsigned *count, nvmlSample_t *out) {
    uint64_t period = SAMPLE_NS / 1000;
    uint64_t newest = wall_clock_us() / period;
    uint32_t now = sample_now(view);
    if (reading_at(view, type, now) == ABSENT) return NVML_ERROR_NOT_SUPPORTED;
    if (type == NVML_TOTAL_POWER_SAMPLES && HAS(view->gpu, POWER_UNREADABLE))
        return NVML_ERROR_UNKNOWN;
    if (!out) return PUT(count, KEPT_SAMPLES);
    if (newest <= last_seen / period) return NVML_ERROR_NOT_FOUND;
    unsigned total = clamp(clamp(newest - last_seen / period, 1, now + 1LL), 1, KEPT_SAMPLES);
    if (!capacity) return put_count(count, total, capacity);
    if (total > capacity) total = capacity;
    for (unsigned age = 0; age < total; age++)
        out[total - 1 - age] = (nvmlSample_t){
            (newest - age) * period, {.ullVal = (unsigned)reading_at(view, type, now - age)}};
    return PUT(count, total);
}

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, unsigned type, unsigned long long last_seen,
                                  unsigned *value_type, unsigned *count, nvmlSample_t *out) {
    unsigned capacity = capacity_of(count, out);
    ANSWER(READING, device, value_type && count && type < NVML_SAMPLINGTYPE_COUNT,
           FIRST_ERROR(put_samples(view, type, last_seen, capacity, count, out),
                       PUT(value_type, NVML_VALUE_TYPE_UNSIGNED_INT)));
}
