/* Temperatures, their thresholds, and fans. */
#include "readings.h"

int64_t decaf_threshold(gpu_t *gpu, unsigned threshold) {
    switch (threshold) {
    case NVML_TEMPERATURE_THRESHOLD_SHUTDOWN: return gpu->thermal_shutdown_threshold_c;
    case NVML_TEMPERATURE_THRESHOLD_SLOWDOWN: return gpu->thermal_slowdown_threshold_c;
    case NVML_TEMPERATURE_THRESHOLD_MEM_MAX: return gpu->thermal_max_memory_c;
    case NVML_TEMPERATURE_THRESHOLD_GPU_MAX: return gpu->thermal_max_operating_c;
    case NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR: return gpu->thermal_target_temperature_c;
    default: return ABSENT;
    }
}

/* "T.Limit", from Ada on: how many degrees below the highest operating temperature. */
int64_t decaf_below_limit(gpu_t *gpu, int64_t celsius) {
    int64_t limit = gpu->thermal_max_operating_c;
    bool known = gpu->architecture >= DECAF_ARCHITECTURE_ADA && limit != ABSENT && celsius != ABSENT;
    return only_if(known, (uint8_t)limit - (uint8_t)celsius);
}

CHOICE_GETTER(nvmlDeviceGetTemperature, READING, choice == NVML_TEMPERATURE_GPU, temperature(view))
CHOICE_GETTER(nvmlDeviceGetTemperatureThreshold, FACT, choice < NVML_TEMPERATURE_THRESHOLD_COUNT,
              decaf_threshold(gpu, choice))

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_v1_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 1,
                      out->sensorType == NVML_TEMPERATURE_GPU
                          ? PUT(&out->temperature, temperature(view))
                          : NVML_ERROR_INVALID_ARGUMENT))
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_v1_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 1, PUT(&out->marginTemperature, decaf_below_limit(gpu, temperature(view)))))
}

GETTER(nvmlDeviceGetNumFans, FACT, unsigned, or_else(gpu->fan_count, 0))
GETTER(nvmlDeviceGetFanSpeed, READING, unsigned, only_if(gpu->fan_count > 0, gpu->fan_speed_percent))

#define FAN_GETTER(name, value)                                                                    \
    nvmlReturn_t name(nvmlDevice_t device, unsigned fan, unsigned *out) {                          \
        ANSWER(READING, device, out,                                                               \
               fan < gpu->fan_count ? PUT(out, value) : NVML_ERROR_INVALID_ARGUMENT)               \
    }

FAN_GETTER(nvmlDeviceGetFanSpeed_v2, gpu->fan_speed_percent)
FAN_GETTER(nvmlDeviceGetTargetFanSpeed, or_else(gpu->fan_target_speed_percent, gpu->fan_speed_percent))
