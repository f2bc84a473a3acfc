/* Fans. All of a GPU's fans run at one speed. */
#include "change.h"

ALWAYS_INLINE int64_t speed(gpu_t *gpu) {
    return gpu->fan_manual == 1 ? or_else(gpu->fan_target_speed_percent, gpu->fan_speed_percent)
                                : gpu->fan_speed_percent;
}

#define IS_FAN(fan) CHECK((fan) < gpu->fan_count)

GETTER(nvmlDeviceGetNumFans, FACT, unsigned, or_else(gpu->fan_count, 0))

nvmlReturn_t nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned *out) {
    ANSWER(READING, device, out, NEEDS(gpu->fan_count > 0) ?: READABLE(FAN) ?: PUT(out, speed(gpu)))
}

nvmlReturn_t nvmlDeviceGetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned *out) {
    ANSWER(READING, device, out, IS_FAN(fan) ?: READABLE(FAN) ?: PUT(out, speed(gpu)))
}

#define FAN_GETTER(name, value)                                                                    \
    nvmlReturn_t name(nvmlDevice_t device, unsigned fan, unsigned *out) {                          \
        ANSWER(READING, device, out, IS_FAN(fan) ?: PUT(out, value))                               \
    }

FAN_GETTER(nvmlDeviceGetTargetFanSpeed,
           or_else(gpu->fan_target_speed_percent, gpu->fan_speed_percent))
FAN_GETTER(nvmlDeviceGetFanControlPolicy_v2, gpu->fan_manual)

nvmlReturn_t nvmlDeviceGetMinMaxFanSpeed(nvmlDevice_t device, unsigned *least, unsigned *most) {
    ANSWER(FACT, device, least && most, IS_FAN(0) ?: PUT(least, gpu->fan_min_percent) ?: PUT(most, 100))
}

nvmlReturn_t nvmlDeviceGetFanSpeedRPM(nvmlDevice_t device, nvmlFanSpeedInfo_v1_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 1, IS_FAN(out->fan) ?: READABLE(FAN)
                                  ?: NEEDS(speed(gpu) != ABSENT && gpu->fan_max_rpm != ABSENT)
                                  ?: PUT(&out->speed, scale(speed(gpu), gpu->fan_max_rpm) / 100)))
}

nvmlReturn_t nvmlDeviceGetCoolerInfo(nvmlDevice_t device, nvmlCoolerInfo_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1, NEEDS(gpu->fan_count > 0) ?: IS_FAN(out->index)
                                  ?: FILL(true, out, out->version, out->index,
                                          NVML_THERMAL_COOLER_SIGNAL_VARIABLE,
                                          NVML_THERMAL_COOLER_TARGET_GPU_RELATED)))
}

nvmlReturn_t nvmlDeviceSetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned percent) {
    CHANGE(device, percent <= 100,
           IS_FAN(fan) ?: CHECK(percent >= gpu->fan_min_percent) ?: SET(fan_manual, true)
               ?: SET(fan_target_speed_percent, percent))
}

nvmlReturn_t nvmlDeviceSetFanControlPolicy(nvmlDevice_t device, unsigned fan, unsigned manual) {
    CHANGE(device, manual <= 1,
           IS_FAN(fan) ?: SET(fan_target_speed_percent, only_if(manual, speed(gpu))) ?: SET(fan_manual, manual))
}

nvmlReturn_t nvmlDeviceSetDefaultFanSpeed_v2(nvmlDevice_t device, unsigned fan) {
    return nvmlDeviceSetFanControlPolicy(device, fan, false);
}
