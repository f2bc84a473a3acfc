/* Workload power profiles. The model has ids 0 to 62, and none conflicts with another. */
#include "../core/change.h"

#define SUPPORTED ((uint64_t)gpu->power_workload_profiles_supported)
#define REQUESTED ((uint64_t)or_else(gpu->power_workload_profiles_requested, 0))
#define HAS_PROFILES (gpu->power_workload_profiles_supported != ABSENT)
#define MASK(bits) {{(uint32_t)(bits), (bits) >> 32}}

static nvmlReturn_t put_profiles(gpu_t *gpu, nvmlWorkloadPowerProfileProfilesInfo_v1_t *out) {
    uint64_t supported = SUPPORTED;
    if (!HAS_PROFILES) return NVML_ERROR_NOT_SUPPORTED;
    memset(out->perfProfile, 0, sizeof out->perfProfile);
    out->perfProfilesMask = (nvmlMask255_t)MASK(supported);
    for (unsigned id = 0; id < 63; id++)
        if (supported >> id & 1)
            out->perfProfile[id] = (nvmlWorkloadPowerProfileInfo_v1_t){
                VERSION_OF(nvmlWorkloadPowerProfileInfo_v1_t, 1), id, id, {{0}}};
    return NVML_SUCCESS;
}

nvmlReturn_t
nvmlDeviceWorkloadPowerProfileGetProfilesInfo(nvmlDevice_t device,
                                              nvmlWorkloadPowerProfileProfilesInfo_v1_t *out) {
    ANSWER(FACT, device, out, IF_VERSION(out, 1, put_profiles(gpu, out)));
}

nvmlReturn_t nvmlDeviceWorkloadPowerProfileGetCurrentProfiles(
    nvmlDevice_t device, nvmlWorkloadPowerProfileCurrentProfiles_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1,
                      FILL(HAS_PROFILES, out, out->version, MASK(SUPPORTED), MASK(REQUESTED),
                           MASK(REQUESTED))));
}

/* Add, clear or replace the requested profiles. Only supported ones may be requested. */
static nvmlReturn_t update(struct decaf_gpu *gpu, unsigned operation, nvmlMask255_t profiles) {
    if (!HAS_PROFILES) return NVML_ERROR_NOT_SUPPORTED;
    uint64_t bits = (uint64_t)profiles.mask[1] << 32 | profiles.mask[0];
    if (operation == NVML_POWER_PROFILE_OPERATION_CLEAR)
        return SET(power_workload_profiles_requested, REQUESTED & ~bits);
    uint64_t unsupported = bits & ~SUPPORTED;
    for (unsigned n = 2; n < COUNT(profiles.mask); n++) unsupported |= profiles.mask[n];
    if (unsupported) return NVML_ERROR_INVALID_ARGUMENT;
    if (operation == NVML_POWER_PROFILE_OPERATION_SET) bits |= REQUESTED;
    return SET(power_workload_profiles_requested, bits);
}

nvmlReturn_t nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1(
    nvmlDevice_t device, nvmlWorkloadPowerProfileUpdateProfiles_v1_t *request) {
    CHANGE(device, request && request->operation < NVML_POWER_PROFILE_OPERATION_MAX,
           update(gpu, request->operation, request->updateProfilesMask));
}

#define REQUEST(name, operation)                                                                   \
    nvmlReturn_t name(nvmlDevice_t device,                                                         \
                      nvmlWorkloadPowerProfileRequestedProfiles_v1_t *request) {                   \
        CHANGE(device, request,                                                                    \
               IF_VERSION(request, 1, update(gpu, operation, request->requestedProfilesMask)));    \
    }

REQUEST(nvmlDeviceWorkloadPowerProfileSetRequestedProfiles, NVML_POWER_PROFILE_OPERATION_SET)
REQUEST(nvmlDeviceWorkloadPowerProfileClearRequestedProfiles, NVML_POWER_PROFILE_OPERATION_CLEAR)
