/* Power draw, limits, energy and P-states. */
#include "readings.h"

GETTER(nvmlDeviceGetPowerUsage, READING, unsigned, power_draw(view))
GETTER(nvmlDeviceGetTotalEnergyConsumption, READING, unsigned long long, energy(gpu))
GETTER(nvmlDeviceGetPerformanceState, READING, unsigned, gpu->performance_state)
GETTER(nvmlDeviceGetPowerState, READING, unsigned, gpu->power_power_state)

GETTER(nvmlDeviceGetPowerManagementMode, FACT, unsigned, power_limit(gpu, gpu->power_management_mode))
GETTER(nvmlDeviceGetEnforcedPowerLimit, FACT, unsigned, enforced_limit(gpu))
ALIAS(nvmlDeviceGetPowerManagementLimit, nvmlDeviceGetEnforcedPowerLimit)
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, FACT, unsigned,
       power_limit(gpu, gpu->power_default_limit_mw))
PAIR_GETTER(nvmlDeviceGetPowerManagementLimitConstraints, FACT, unsigned,
            power_limit(gpu, gpu->power_min_limit_mw), gpu->power_max_limit_mw)
