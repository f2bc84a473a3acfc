/* Fans. All of a GPU's fans run at one speed. */
#include "../core/change.h"

/* Return the fans' speed in percent: the target under manual control, or else the profile's. */
ALWAYS_INLINE int64_t fan_speed(gpu_t *gpu) {
    return gpu->fan_manual == 1 ? or_else(gpu->fan_target_speed_percent, gpu->fan_speed_percent)
                                : gpu->fan_speed_percent;
}

#define VALID_FAN(fan) VALID_IF((fan) < gpu->fan_count)

GETTER(nvmlDeviceGetNumFans, FACT, unsigned, or_else(gpu->fan_count, 0))

nvmlReturn_t nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned *out) {
    ANSWER(READING, device, out,
           FIRST_ERROR(SUPPORTED_IF(gpu->fan_count > 0), READABLE(FAN), PUT(out, fan_speed(gpu))));
}

nvmlReturn_t nvmlDeviceGetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned *out) {
    ANSWER(READING, device, out,
           FIRST_ERROR(VALID_FAN(fan), READABLE(FAN), PUT(out, fan_speed(gpu))));
}

#define FAN_GETTER(name, value)                                                                    \
    nvmlReturn_t name(nvmlDevice_t device, unsigned fan, unsigned *out) {                          \
        ANSWER(READING, device, out, FIRST_ERROR(VALID_FAN(fan), PUT(out, value)));                \
    }

FAN_GETTER(nvmlDeviceGetTargetFanSpeed,
           or_else(gpu->fan_target_speed_percent, gpu->fan_speed_percent))
FAN_GETTER(nvmlDeviceGetFanControlPolicy_v2, gpu->fan_manual)

nvmlReturn_t nvmlDeviceGetMinMaxFanSpeed(nvmlDevice_t device, unsigned *minimum,
                                         unsigned *maximum) {
    ANSWER(FACT, device, minimum && maximum,
           FIRST_ERROR(VALID_FAN(0), PUT(minimum, gpu->fan_min_percent), PUT(maximum, 100)));
}

nvmlReturn_t nvmlDeviceGetFanSpeedRPM(nvmlDevice_t device, nvmlFanSpeedInfo_v1_t *out) {
    ANSWER(
        READING, device, out,
        IF_VERSION(out, 1,
                   FIRST_ERROR(VALID_FAN(out->fan), READABLE(FAN),
                               SUPPORTED_IF(fan_speed(gpu) != ABSENT && gpu->fan_max_rpm != ABSENT),
                               PUT(&out->speed,
                                   saturating_multiply(fan_speed(gpu), gpu->fan_max_rpm) / 100))));
}

nvmlReturn_t nvmlDeviceGetCoolerInfo(nvmlDevice_t device, nvmlCoolerInfo_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1,
                      FIRST_ERROR(SUPPORTED_IF(gpu->fan_count > 0), VALID_FAN(out->index),
                                  FILL(true, out, out->version, out->index,
                                       NVML_THERMAL_COOLER_SIGNAL_VARIABLE,
                                       NVML_THERMAL_COOLER_TARGET_GPU_RELATED))));
}

nvmlReturn_t nvmlDeviceSetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned percent) {
    CHANGE(device, percent <= 100,
           FIRST_ERROR(VALID_FAN(fan), VALID_IF(percent >= gpu->fan_min_percent),
                       SET(fan_manual, true), SET(fan_target_speed_percent, percent)));
}

nvmlReturn_t nvmlDeviceSetFanControlPolicy(nvmlDevice_t device, unsigned fan, unsigned manual) {
    CHANGE(device, manual <= 1,
           FIRST_ERROR(VALID_FAN(fan),
                       SET(fan_target_speed_percent, only_if(manual, fan_speed(gpu))),
                       SET(fan_manual, manual)));
}

nvmlReturn_t nvmlDeviceSetDefaultFanSpeed_v2(nvmlDevice_t device, unsigned fan) {
    return nvmlDeviceSetFanControlPolicy(device, fan, false);
}
