/* How busy a GPU and its engines are. */
#include "dynamic.h"

#define ENGINE_PERIOD_US 100000

/* As in the driver, a GPU under MIG has none. */
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) {
    ANSWER(READING, device, out,
           FIRST_ERROR(SUPPORTED_IF(gpu->mig_mode_current != 1), put_load_at(view, NOW, out)));
}

#define ENGINE_GETTER(name, engine)                                                                \
    PAIR_GETTER(name, READING, unsigned,                                                           \
                only_if(gpu->mig_mode_current != 1, gpu->utilization_##engine), ENGINE_PERIOD_US)

ENGINE_GETTER(nvmlDeviceGetEncoderUtilization, encoder)
ENGINE_GETTER(nvmlDeviceGetDecoderUtilization, decoder)
ENGINE_GETTER(nvmlDeviceGetJpgUtilization, jpeg)
ENGINE_GETTER(nvmlDeviceGetOfaUtilization, ofa)

nvmlReturn_t nvmlDeviceGetEncoderStats(nvmlDevice_t device, unsigned *sessions, unsigned *fps,
                                       unsigned *latency) {
    ANSWER(READING, device, sessions && fps && latency,
           FIRST_ERROR(PUT(sessions, gpu->encoder_stats_session_count),
                       PUT(fps, or_else(gpu->encoder_stats_average_fps, 0)),
                       PUT(latency, or_else(gpu->encoder_stats_average_latency_us, 0))));
}

nvmlReturn_t nvmlDeviceGetFBCStats(nvmlDevice_t device, nvmlFBCStats_t *out) {
    ANSWER(READING, device, out,
           FILL(gpu->fbc_stats_session_count != ABSENT, out, gpu->fbc_stats_session_count,
                or_else(gpu->fbc_stats_average_fps, 0),
                or_else(gpu->fbc_stats_average_latency_us, 0)));
}

nvmlReturn_t nvmlDeviceGetDynamicPstatesInfo(nvmlDevice_t device,
                                             nvmlGpuDynamicPstatesInfo_t *out) {
    nvmlUtilization_t load;
    ANSWER(READING, device, out,
           FIRST_ERROR(put_load_at(view, NOW, &load),
                       FILL(true, out, 0,
                            {{true, load.gpu, 0, 0},
                             {true, load.memory, 0, 0},
                             {true, or_else(gpu->utilization_decoder, 0), 0, 0},
                             {true, 0, 0, 0}})));
}

CHOICE_GETTER(nvmlDeviceGetEncoderCapacity, READING, choice <= 2,
              only_if(gpu->utilization_encoder != ABSENT, 100 - (uint8_t)gpu->utilization_encoder))

/* The model counts sessions and no more, so each is a 1080p one with the mean figures. */
#define SESSION_GETTER(name, record, stats, fps)                                                   \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, record *out) {                         \
        unsigned capacity = capacity_of(count, out);                                               \
        unsigned total = 0;                                                                        \
        ANSWER(READING, device, count,                                                             \
               FIRST_ERROR(PUT(&total, gpu->stats##_session_count), ({                             \
                               for (unsigned n = 0; n < total && total <= capacity; n++)           \
                                   out[n] = (record){.sessionId = n + 1,                           \
                                                     .hResolution = 1920,                          \
                                                     .vResolution = 1080,                          \
                                                     .fps = gpu->stats##_average_fps,              \
                                                     .averageLatency =                             \
                                                         gpu->stats##_average_latency_us};         \
                               put_count(count, total, capacity ?: total);                         \
                           })));                                                                   \
    }

SESSION_GETTER(nvmlDeviceGetEncoderSessions, nvmlEncoderSessionInfo_t, encoder_stats, averageFps)
SESSION_GETTER(nvmlDeviceGetFBCSessions, nvmlFBCSessionInfo_t, fbc_stats, averageFPS)
