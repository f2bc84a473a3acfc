/* Confidential computing. GPU 0's settings stand for the node's. Nothing is attested. */
#include "change.h"

#define PRODUCTION 2
#define IS_ON(gpu) ((gpu)->conf_compute_mode == 1)

/* Node-wide calls answer even if GPU 0 is lost. */
#define FIRST_GPU(answer)                                                                          \
    ({                                                                                             \
        struct list gpus = gpus_of(view);                                                          \
        gpu_t *gpu = view->gpu = entry(gpus, 0);                                                   \
        gpus.count &&gpu ? (answer) : NVML_ERROR_NOT_SUPPORTED;                                    \
    })
#define NODE_GETTER(name, type, answer)                                                            \
    nvmlReturn_t name(type *out) { ANSWER_NODE(out, FIRST_GPU(answer)) }
#define STATE PRODUCTION *IS_ON(gpu), IS_ON(gpu), 0

NODE_GETTER(nvmlSystemGetConfComputeCapabilities, nvmlConfComputeSystemCaps_t,
            FILL(true, out, 0, gpu->architecture >= DECAF_ARCHITECTURE_HOPPER))
NODE_GETTER(nvmlSystemGetConfComputeState, nvmlConfComputeSystemState_t, FILL(true, out, STATE))
NODE_GETTER(nvmlSystemGetConfComputeSettings, nvmlSystemConfComputeSettings_v1_t,
            IF_VERSION(out, 1, FILL(true, out, out->version, STATE, 0)))
NODE_GETTER(nvmlSystemGetConfComputeSettings_v2, nvmlSystemConfComputeSettings_v2_t,
            IF_VERSION(out, 2, FILL(true, out, out->version, STATE, 0, 0)))
NODE_GETTER(nvmlSystemGetConfComputeGpusReadyState, unsigned,
            PUT(out, gpu->conf_compute_ready == 1))
NODE_GETTER(nvmlSystemGetConfComputeKeyRotationThresholdInfo,
            nvmlConfComputeGetKeyRotationThresholdInfo_v1_t,
            IF_VERSION(out, 1,
                       PUT(&out->attackerAdvantage,
                           or_else(gpu->conf_compute_attacker_advantage, 60))))

static nvmlReturn_t set_ready(struct decaf_gpu *gpu, unsigned ready) {
    return NEEDS(IS_ON(gpu)) ?: SET(conf_compute_ready, ready);
}

nvmlReturn_t nvmlSystemSetConfComputeGpusReadyState(unsigned ready) {
    CHANGE_NODE(ready <= 1, FIRST_GPU(set_ready(touch(view, SETTINGS), ready)))
}

static nvmlReturn_t set_advantage(struct decaf_gpu *gpu, uint64_t advantage) {
    return NEEDS(IS_ON(gpu)) ?: CHECK(advantage >= 50 && advantage <= 65)
           ?: gpu->conf_compute_ready == 1 ? NVML_ERROR_INVALID_STATE
                                           : SET(conf_compute_attacker_advantage, advantage);
}

nvmlReturn_t nvmlSystemSetConfComputeKeyRotationThresholdInfo(
    nvmlConfComputeSetKeyRotationThresholdInfo_v1_t *info) {
    CHANGE_NODE(info, IF_VERSION(info, 1,
                                 FIRST_GPU(set_advantage(touch(view, SETTINGS),
                                                         info->maxAttackerAdvantage))))
}

static uint64_t usable_kib(gpu_t *gpu) {
    return ((uint64_t)or_else(gpu->memory_total_bytes, 0) -
            or_else(gpu->memory_reserved_bytes, 0)) >>
           10;
}

static uint64_t protected_kib(gpu_t *gpu) {
    return IS_ON(gpu) ? usable_kib(gpu) - or_else(gpu->conf_compute_unprotected_kib, 0) : 0;
}

nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device,
                                                 nvmlConfComputeMemSizeInfo_t *out) {
    ANSWER(FACT, device, out,
           FILL(true, out, protected_kib(gpu), usable_kib(gpu) - protected_kib(gpu)))
}

static nvmlReturn_t put_protected(gpu_t *gpu, nvmlMemory_t *out) {
    uint64_t total = protected_kib(gpu) << 10, used = clamp(gpu->memory_used_bytes, 0, total);
    return FILL(true, out, total, total - used, used);
}

nvmlReturn_t nvmlDeviceGetConfComputeProtectedMemoryUsage(nvmlDevice_t device, nvmlMemory_t *out) {
    ANSWER(FACT, device, out, put_protected(gpu, out))
}

nvmlReturn_t nvmlDeviceSetConfComputeUnprotectedMemSize(nvmlDevice_t device,
                                                        unsigned long long kib) {
    CHANGE(device, true,
           NEEDS(IS_ON(gpu)) ?: CHECK(kib <= usable_kib(gpu)) ?: SET(conf_compute_unprotected_kib, kib))
}
