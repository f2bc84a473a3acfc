/* Confidential computing. GPU 0's settings stand for the node's. Nothing is attested. */
#include "../core/change.h"

#define PRODUCTION 2
#define IS_ON(gpu) ((gpu)->conf_compute_mode == 1)

/* Give `answer`, with GPU 0 as `gpu`. Node-wide calls answer even if it is lost. */
#define FIRST_GPU(answer)                                                                          \
    ({                                                                                             \
        struct list gpus = gpus_of(view);                                                          \
        view->gpu = list_entry(gpus, 0);                                                           \
        __attribute__((unused)) gpu_t *gpu = view->gpu;                                            \
        gpus.count ? (answer) : NVML_ERROR_NOT_SUPPORTED;                                          \
    })
#define NODE_GETTER(name, type, answer)                                                            \
    nvmlReturn_t name(type *out) { ANSWER_NODE(out, FIRST_GPU(answer)); }
#define STATE .environment = IS_ON(gpu) ? PRODUCTION : 0, .ccFeature = IS_ON(gpu)

NODE_GETTER(nvmlSystemGetConfComputeCapabilities, nvmlConfComputeSystemCaps_t,
            FILL(true, out, 0, gpu->architecture >= DECAF_ARCHITECTURE_HOPPER))
NODE_GETTER(nvmlSystemGetConfComputeState, nvmlConfComputeSystemState_t, FILL(true, out, STATE))
NODE_GETTER(nvmlSystemGetConfComputeSettings, nvmlSystemConfComputeSettings_v1_t,
            IF_VERSION(out, 1, FILL(true, out, .version = out->version, STATE)))
NODE_GETTER(nvmlSystemGetConfComputeSettings_v2, nvmlSystemConfComputeSettings_v2_t,
            IF_VERSION(out, 2, FILL(true, out, .version = out->version, STATE)))
NODE_GETTER(nvmlSystemGetConfComputeGpusReadyState, unsigned,
            PUT(out, gpu->conf_compute_ready == 1))
NODE_GETTER(nvmlSystemGetConfComputeKeyRotationThresholdInfo,
            nvmlConfComputeGetKeyRotationThresholdInfo_v1_t,
            IF_VERSION(out, 1,
                       PUT(&out->attackerAdvantage,
                           or_else(gpu->conf_compute_attacker_advantage, 60))))

static nvmlReturn_t set_ready(struct decaf_gpu *gpu, unsigned ready) {
    return FIRST_ERROR(SUPPORTED_IF(IS_ON(gpu)), SET(conf_compute_ready, ready));
}

nvmlReturn_t nvmlSystemSetConfComputeGpusReadyState(unsigned ready) {
    CHANGE_NODE(ready <= 1, FIRST_GPU(set_ready(edit_gpu(view, SETTINGS), ready)));
}

static nvmlReturn_t set_advantage(struct decaf_gpu *gpu, uint64_t advantage) {
    if (!IS_ON(gpu)) return NVML_ERROR_NOT_SUPPORTED;
    if (advantage < 50 || advantage > 65) return NVML_ERROR_INVALID_ARGUMENT;
    if (gpu->conf_compute_ready == 1) return NVML_ERROR_INVALID_STATE;
    return SET(conf_compute_attacker_advantage, advantage);
}

nvmlReturn_t nvmlSystemSetConfComputeKeyRotationThresholdInfo(
    nvmlConfComputeSetKeyRotationThresholdInfo_v1_t *info) {
    CHANGE_NODE(info, IF_VERSION(info, 1,
                                 FIRST_GPU(set_advantage(edit_gpu(view, SETTINGS),
                                                         info->maxAttackerAdvantage))));
}

static uint64_t usable_kib(gpu_t *gpu) {
    uint64_t total = or_else(gpu->memory_total_bytes, 0);
    return (total - or_else(gpu->memory_reserved_bytes, 0)) >> 10;
}

static uint64_t protected_kib(gpu_t *gpu) {
    return IS_ON(gpu) ? usable_kib(gpu) - or_else(gpu->conf_compute_unprotected_kib, 0) : 0;
}

nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device,
                                                 nvmlConfComputeMemSizeInfo_t *out) {
    ANSWER(FACT, device, out,
           FILL(true, out, protected_kib(gpu), usable_kib(gpu) - protected_kib(gpu)));
}

static nvmlReturn_t put_protected(gpu_t *gpu, nvmlMemory_t *out) {
    uint64_t total = protected_kib(gpu) << 10;
    uint64_t used = clamp(gpu->memory_used_bytes, 0, total);
    return FILL(true, out, total, total - used, used);
}

nvmlReturn_t nvmlDeviceGetConfComputeProtectedMemoryUsage(nvmlDevice_t device, nvmlMemory_t *out) {
    ANSWER(FACT, device, out, put_protected(gpu, out));
}

nvmlReturn_t nvmlDeviceSetConfComputeUnprotectedMemSize(nvmlDevice_t device,
                                                        unsigned long long kib) {
    CHANGE(device, true,
           FIRST_ERROR(SUPPORTED_IF(IS_ON(gpu)), VALID_IF(kib <= usable_kib(gpu)),
                       SET(conf_compute_unprotected_kib, kib)));
}
