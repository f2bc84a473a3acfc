/* Readings that move. Each is a function of the state and the clock, so all processes agree. */
#pragma once
#include "../core/answer.h"

#define SAMPLES_A_SECOND 4
#define SAMPLE_NS (1000000000 / SAMPLES_A_SECOND)

enum signal { TEMPERATURE, POWER, GPU_LOAD, MEMORY_LOAD };

/* Return which sample period this is, counted from the driver's start. */
ALWAYS_INLINE uint32_t sample_now(const struct view *view) {
    return (uint64_t)ns_since(view->node->origin) / SAMPLE_NS;
}

/* Return a number from 0 to `maximum` that holds for one sample period. */
ALWAYS_INLINE int64_t noise(gpu_t *gpu, uint32_t sample, enum signal signal, uint64_t maximum) {
    uint64_t key = (uint64_t)gpu->noise_key << 32 | sample;
    return (unsigned __int128)hash64(key + signal * 0x9E3779B97F4A7C15u) * (maximum + 1) >> 64;
}

/* Return (1 + sin(2 pi turn)) / 2 to within 0.001, from two parabolas: the library links no libm.
 */
ALWAYS_INLINE float wave(float turn) {
    float phase = 1 - 2 * turn;
    float parabola = 4 * phase * (1 - __builtin_fabsf(phase));
    return 0.5f + 0.5f * parabola * (0.775f + 0.225f * __builtin_fabsf(parabola));
}

ALWAYS_INLINE uint32_t period_in_samples(uint32_t seconds, uint32_t fallback) {
    return seconds * SAMPLES_A_SECOND ?: fallback * SAMPLES_A_SECOND;
}

/* Return the GPU's temperature: the fixed one, or a base with a slow ramp and noise. */
ALWAYS_INLINE int64_t temperature(const struct view *view) {
    gpu_t *gpu = view->gpu;
    int64_t base = gpu->dynamic_metrics_temperature_base_c;
    if (base == ABSENT) return gpu->thermal_temperature_gpu_c;
    int64_t celsius = (uint8_t)base;
    int64_t shutdown = gpu->thermal_shutdown_threshold_c;
    uint8_t variance = gpu->dynamic_metrics_temperature_variance_c;
    uint8_t ramp = gpu->dynamic_metrics_temperature_ramp_c;
    if (variance || ramp) {
        /* The one division does not wait for the clock. */
        double step =
            1.0 / period_in_samples(gpu->dynamic_metrics_temperature_ramp_period_sec, 120);
        uint32_t sample = sample_now(view);
        double turns = sample * step;
        celsius += (int)(ramp * wave(turns - (int64_t)turns) + 0.5f);
        celsius += noise(gpu, sample, TEMPERATURE, 2 * variance) - variance;
    }
    if (shutdown > 0 && celsius > shutdown) return shutdown;
    return celsius < 0 ? 0 : celsius;
}

/* Hold a draw below the limit that a setter made, if there is one. */
ALWAYS_INLINE int64_t capped(gpu_t *gpu, int64_t draw) {
    return clamp(draw, ABSENT, or_else(gpu->set_power_enforced_limit_mw, INT64_MAX));
}

/* Hold a draw within the profile's range, and below a setter's limit. */
ALWAYS_INLINE int64_t within_limits(gpu_t *gpu, int64_t draw) {
    return capped(gpu, clamp(draw, or_else(gpu->power_min_limit_mw, 0),
                             or_else(gpu->power_max_limit_mw, 0) ?: UINT32_MAX));
}

#define NOW (-1)
/* Give a sample period's number. For NOW it reads the clock, which is put off until it is needed.
 */
#define SAMPLE(sample) ((sample) == NOW ? sample_now(view) : (uint32_t)(sample))

/* Return the power draw in a sample period, or NOW. */
ALWAYS_INLINE int64_t power_at(const struct view *view, int64_t sample) {
    gpu_t *gpu = view->gpu;
    int64_t base = gpu->dynamic_metrics_power_base_mw;
    if (base == ABSENT) return capped(gpu, gpu->power_current_draw_mw);
    int64_t draw = (uint32_t)base;
    int64_t variance = (uint32_t)gpu->dynamic_metrics_power_variance_mw;
    if (variance) draw += noise(gpu, SAMPLE(sample), POWER, 2 * variance) - variance;
    return within_limits(gpu, draw);
}

ALWAYS_INLINE int64_t power_draw(const struct view *view) { return power_at(view, NOW); }

/* Return a load from `low` to `high`: in the lowest quarter when idle, and the highest when busy.
 */
ALWAYS_INLINE unsigned load_in_band(gpu_t *gpu, uint32_t sample, enum signal signal,
                                    int64_t pattern, uint8_t low, uint8_t high) {
    if (!high) high = 100;
    if (low > high) low = high;
    uint8_t quarter = (high - low) / 4;
    if (pattern == DECAF_PATTERN_IDLE) high = low + quarter;
    if (pattern == DECAF_PATTERN_BUSY) low = high - quarter;
    return low + noise(gpu, sample, signal, high - low);
}

/* Store the utilization in a sample period, or NOW. */
ALWAYS_INLINE nvmlReturn_t put_load_at(const struct view *view, int64_t when,
                                       nvmlUtilization_t *out) {
    gpu_t *gpu = view->gpu;
    int64_t pattern = gpu->dynamic_metrics_utilization_pattern;
    if (pattern == ABSENT)
        return FILL(gpu->utilization_gpu != ABSENT, out, gpu->utilization_gpu,
                    or_else(gpu->utilization_memory, 0));
    uint32_t sample = SAMPLE(when);
    if (pattern == DECAF_PATTERN_BURST) {
        uint32_t period = period_in_samples(gpu->dynamic_metrics_utilization_burst_period_sec, 30);
        pattern = sample / period % 2 ? DECAF_PATTERN_BUSY : DECAF_PATTERN_IDLE;
    }
    out->gpu =
        load_in_band(gpu, sample, GPU_LOAD, pattern, gpu->dynamic_metrics_utilization_gpu_min,
                     gpu->dynamic_metrics_utilization_gpu_max);
    out->memory =
        load_in_band(gpu, sample, MEMORY_LOAD, pattern, gpu->dynamic_metrics_utilization_memory_min,
                     gpu->dynamic_metrics_utilization_memory_max);
    return NVML_SUCCESS;
}
