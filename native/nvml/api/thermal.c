/* Temperatures and their thresholds. */
#include "../core/change.h"
#include "readings.h"

int64_t decaf_threshold(const struct view *view, unsigned threshold) {
    gpu_t *gpu = view->gpu;
    switch (threshold) {
    case NVML_TEMPERATURE_THRESHOLD_SHUTDOWN:
        return gpu->thermal_shutdown_threshold_c;
    case NVML_TEMPERATURE_THRESHOLD_SLOWDOWN:
        return gpu->thermal_slowdown_threshold_c;
    case NVML_TEMPERATURE_THRESHOLD_MEM_MAX:
        return gpu->thermal_max_memory_c;
    case NVML_TEMPERATURE_THRESHOLD_GPU_MAX:
        return gpu->thermal_max_operating_c;
    case NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR:
        return gpu->thermal_target_temperature_c;
    case NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_MIN:
        return OPTIONAL_SLOT(thermal_target_min_c);
    case NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_MAX:
        return OPTIONAL_SLOT(thermal_target_max_c);
    default:
        return ABSENT;
    }
}

/* Return "T.Limit", which GPUs have from Ada on: how many degrees below the highest operating
 * temperature. */
int64_t decaf_below_limit(gpu_t *gpu, int64_t celsius) {
    int64_t limit = gpu->thermal_max_operating_c;
    bool known =
        gpu->architecture >= DECAF_ARCHITECTURE_ADA && limit != ABSENT && celsius != ABSENT;
    return only_if(known, (uint8_t)limit - (uint8_t)celsius);
}

CHOICE_GETTER(nvmlDeviceGetTemperature, READING, choice == NVML_TEMPERATURE_GPU, temperature(view))
CHOICE_GETTER(nvmlDeviceGetTemperatureThreshold, FACT, choice < NVML_TEMPERATURE_THRESHOLD_COUNT,
              decaf_threshold(view, choice))

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_v1_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 1,
                      out->sensorType == NVML_TEMPERATURE_GPU
                          ? PUT(&out->temperature, temperature(view))
                          : NVML_ERROR_INVALID_ARGUMENT));
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_v1_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 1,
                      PUT(&out->marginTemperature, decaf_below_limit(gpu, temperature(view)))));
}

nvmlReturn_t nvmlDeviceGetThermalSettings(nvmlDevice_t device, unsigned sensor,
                                          nvmlGpuThermalSettings_t *out) {
    int celsius;
    ANSWER(READING, device, out && (!sensor || sensor == NVML_THERMAL_TARGET_ALL),
           FIRST_ERROR(PUT(&celsius, temperature(view)),
                       FILL(true, out, 1,
                            {{NVML_THERMAL_CONTROLLER_GPU_INTERNAL, 0,
                              or_else(gpu->thermal_shutdown_threshold_c, 0), celsius,
                              NVML_THERMAL_TARGET_GPU}})));
}

/* Only the target temperature can be set. */
nvmlReturn_t nvmlDeviceSetTemperatureThreshold(nvmlDevice_t device, unsigned threshold,
                                               int *celsius) {
    CHANGE(device, celsius && threshold < NVML_TEMPERATURE_THRESHOLD_COUNT,
           FIRST_ERROR(
               SUPPORTED_IF(threshold == NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR &&
                            gpu->thermal_target_temperature_c != ABSENT),
               VALID_IF(*celsius > 0 && *celsius <= or_else(gpu->thermal_max_operating_c, 200)),
               SET(thermal_target_temperature_c, *celsius)));
}
