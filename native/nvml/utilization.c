/* How busy a GPU and its engines are. */
#include "dynamic.h"

#define ENGINE_PERIOD_US 100000

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) {
    ANSWER(READING, device, out, put_load(view, out))
}

#define ENGINE_GETTER(name, engine)                                                                \
    PAIR_GETTER(name, READING, unsigned, gpu->utilization_##engine, ENGINE_PERIOD_US)

ENGINE_GETTER(nvmlDeviceGetEncoderUtilization, encoder)
ENGINE_GETTER(nvmlDeviceGetDecoderUtilization, decoder)
ENGINE_GETTER(nvmlDeviceGetJpgUtilization, jpeg)
ENGINE_GETTER(nvmlDeviceGetOfaUtilization, ofa)

nvmlReturn_t nvmlDeviceGetEncoderStats(nvmlDevice_t device, unsigned *sessions, unsigned *fps,
                                       unsigned *latency) {
    ANSWER(READING, device, sessions && fps && latency,
           PUT(sessions, gpu->encoder_stats_session_count)
               ?: PUT(fps, or_else(gpu->encoder_stats_average_fps, 0))
               ?: PUT(latency, or_else(gpu->encoder_stats_average_latency_us, 0)))
}

nvmlReturn_t nvmlDeviceGetFBCStats(nvmlDevice_t device, nvmlFBCStats_t *out) {
    ANSWER(READING, device, out,
           FILL(gpu->fbc_stats_session_count != ABSENT, out, gpu->fbc_stats_session_count,
                or_else(gpu->fbc_stats_average_fps, 0), or_else(gpu->fbc_stats_average_latency_us, 0)))
}
