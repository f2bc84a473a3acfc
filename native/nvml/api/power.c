/* Power draw, limits, energy and P-states. */
#include "../core/change.h"
#include "readings.h"

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *out) {
    ANSWER(READING, device, out, FIRST_ERROR(READABLE(POWER), PUT(out, power_draw(view))));
}

GETTER(nvmlDeviceGetTotalEnergyConsumption, READING, unsigned long long, energy(gpu))
GETTER(nvmlDeviceGetPerformanceState, READING, unsigned, gpu->performance_state)
GETTER(nvmlDeviceGetPowerState, READING, unsigned, gpu->power_power_state)

GETTER(nvmlDeviceGetPowerManagementMode, FACT, unsigned,
       power_limit(gpu, gpu->power_management_mode))
GETTER(nvmlDeviceGetEnforcedPowerLimit, FACT, unsigned, enforced_limit(gpu))
ALIAS(nvmlDeviceGetPowerManagementLimit, nvmlDeviceGetEnforcedPowerLimit)
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, FACT, unsigned,
       power_limit(gpu, gpu->power_default_limit_mw))
PAIR_GETTER(nvmlDeviceGetPowerManagementLimitConstraints, FACT, unsigned,
            power_limit(gpu, gpu->power_min_limit_mw), gpu->power_max_limit_mw)
GETTER(nvmlDeviceGetPowerSource, FACT, unsigned, gpu->power_source)

/* Return the integral of the clamped draw up to `draw`, but for a constant. */
static double draw_integral(gpu_t *gpu, int64_t draw) {
    double clamped = within_limits(gpu, draw);
    return clamped * (draw - clamped / 2);
}

/* Return the mean of the noisy, clamped draw, as decaf_model/node/derived.py works it out. */
static double mean_draw(const struct view *view) {
    gpu_t *gpu = view->gpu;
    int64_t base = (uint32_t)gpu->dynamic_metrics_power_base_mw;
    int64_t variance = (uint32_t)gpu->dynamic_metrics_power_variance_mw;
    if (gpu->dynamic_metrics_power_base_mw == ABSENT || !variance)
        return or_else(power_draw(view), 0);
    return (draw_integral(gpu, base + variance) - draw_integral(gpu, base - variance)) /
           (2 * variance);
}

#define CHECK_LIMIT(prefix)                                                                        \
    FIRST_ERROR(                                                                                   \
        SUPPORTED_IF(power_limit(gpu, gpu->prefix##_max_limit_mw) != ABSENT),                      \
        VALID_IF(limit >= gpu->prefix##_min_limit_mw && limit <= gpu->prefix##_max_limit_mw))

/* Set the limit of the GPU or of its module. The GPU's energy then grows at the new mean draw. */
static nvmlReturn_t set_limit(const struct view *view, struct decaf_gpu *gpu, unsigned scope,
                              unsigned limit) {
    if (scope == NVML_POWER_SCOPE_MODULE)
        return FIRST_ERROR(CHECK_LIMIT(power_module), SET(power_module_enforced_limit_mw, limit));
    nvmlReturn_t result = FIRST_ERROR(VALID_IF(scope == NVML_POWER_SCOPE_GPU), CHECK_LIMIT(power),
                                      SET(power_enforced_limit_mw, limit));
    if (!result) restart_counter(&gpu->energy_mj, counter_value(&gpu->energy_mj), mean_draw(view));
    return result;
}

nvmlReturn_t nvmlDeviceSetPowerManagementLimit(nvmlDevice_t device, unsigned limit) {
    CHANGE(device, true, set_limit(view, gpu, NVML_POWER_SCOPE_GPU, limit));
}

nvmlReturn_t nvmlDeviceSetPowerManagementLimit_v2(nvmlDevice_t device, nvmlPowerValue_v2_t *value) {
    CHANGE(device, value,
           IF_VERSION(value, 2, set_limit(view, gpu, value->powerScope, value->powerValueMw)));
}

nvmlReturn_t nvmlDeviceGetPowerMizerMode_v1(nvmlDevice_t device,
                                            nvmlDevicePowerMizerModes_v1_t *out) {
    ANSWER(FACT, device, out,
           FIRST_ERROR(PUT(&out->currentMode, gpu->power_mizer_mode),
                       PUT(&out->supportedPowerMizerModes, 0xF)));
}

nvmlReturn_t nvmlDeviceSetPowerMizerMode_v1(nvmlDevice_t device,
                                            nvmlDevicePowerMizerModes_v1_t *modes) {
    CHANGE(device, modes && modes->mode < 4, SET_IF_PRESENT(power_mizer_mode, modes->mode));
}

SETTER(nvmlDeviceSetAdaptiveTgpMode_v1, power_adaptive_tgp, 1)

nvmlReturn_t nvmlDeviceGetAdaptiveTgpModeInfo_v1(nvmlDevice_t device,
                                                 nvmlAdaptiveTgpModeInfo_v1_t *out) {
    ANSWER(FACT, device, out,
           FILL(gpu->power_adaptive_tgp != ABSENT, out, gpu->power_adaptive_tgp, true, false,
                gpu->power_adaptive_tgp, or_else(enforced_limit(gpu), 0)));
}

nvmlReturn_t nvmlDevicePowerSmoothingSetState(nvmlDevice_t device,
                                              nvmlPowerSmoothingState_v1_t *state) {
    CHANGE(device, state,
           IF_VERSION(state, 1,
                      FIRST_ERROR(VALID_IF(state->state <= 1),
                                  SET_IF_PRESENT(power_smoothing, state->state))));
}
