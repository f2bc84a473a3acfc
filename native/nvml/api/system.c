/* Init, shutdown, versions and error texts. */
#include <stdio.h>

#include "../core/answer.h"
#include "../core/event_queue.h"
#include "../core/hold.h"
#include "event_sets.h"

static unsigned references;

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    if (flags & ~(NVML_INIT_FLAG_NO_GPUS | NVML_INIT_FLAG_NO_ATTACH | NVML_INIT_FLAG_FORCE_INIT))
        return NVML_ERROR_INVALID_ARGUMENT;
    decaf_lock();
    if (!references) STORE(decaf_is_detached, flags & NVML_INIT_FLAG_NO_ATTACH);
    nvmlReturn_t result = references ? NVML_SUCCESS : decaf_attach();
    if (!result) references++;
    decaf_unlock();
    if (!(flags & NVML_INIT_FLAG_NO_ATTACH) && LOAD(decaf_is_detached)) decaf_hold_gpus();
    return result;
}

nvmlReturn_t nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
ALIAS(nvmlInit, nvmlInit_v2)

nvmlReturn_t nvmlShutdown(void) {
    decaf_lock();
    nvmlReturn_t result = references ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
    if (references) references--;
    if (!result && !references) {
        bool had_sets = decaf_free_event_sets();
        bool had_system_sets = decaf_free_system_event_sets();
        if (had_sets || had_system_sets) decaf_wake_waiters();
        decaf_release_driver();
        STORE(decaf_mapping, NULL);
    }
    decaf_unlock();
    return result;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned size) {
    ANSWER_NODE(out, put_text(view, view->node->driver_version, out, size));
}

/* A client that was refused for its version can still learn what that is. */
nvmlReturn_t nvmlSystemGetNVMLVersion(char *out, unsigned size) {
    if (out && !LOAD(decaf_mapping) && *decaf_installed_version) {
        if (strlen(decaf_installed_version) >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
        strcpy(out, decaf_installed_version);
        return NVML_SUCCESS;
    }
    ANSWER_NODE(out, put_text(view, view->node->nvml_version, out, size));
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *out) {
    ANSWER_NODE(out, PUT(out, view->node->cuda_version));
}
ALIAS(nvmlSystemGetCudaDriverVersion_v2, nvmlSystemGetCudaDriverVersion)

static nvmlReturn_t put_branch(const struct view *view, nvmlSystemDriverBranchInfo_v1_t *out,
                               unsigned size) {
    char version[32] = "";
    char branch[48];
    put_text(view, view->node->driver_version, version, sizeof version);
    unsigned length = sprintf(branch, "r%.*s_00", (int)strcspn(version, "."), version);
    if (length >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(out->branch, branch);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverBranch(nvmlSystemDriverBranchInfo_v1_t *out, unsigned size) {
    ANSWER_NODE(out, IF_VERSION(out, 1, put_branch(view, out, size)));
}

/* Clients match on these, so they are the driver's words. */
const char *nvmlErrorString(nvmlReturn_t code) {
    static const char *const texts[] = {
        "Success",
        "Uninitialized",
        "Invalid Argument",
        "Not Supported",
        "Insufficient Permissions",
        "Already Initialized",
        "Not Found",
        "Insufficient Size",
        "Insufficient External Power",
        "Driver Not Loaded",
        "Timeout",
        "Interrupt Request Issue",
        "NVML Shared Library Not Found",
        "Function Not Found",
        "Corrupted infoROM",
        "GPU is lost",
        "GPU requires reset",
        "GPU access blocked by the operating system",
        "Driver/library version mismatch",
        "In use by another client",
        "Insufficient Memory",
        "No data",
        "vGPU ECC not supported",
        "Insufficient Resources",
        "Invalid Frequency",
        "Argument version mismatch",
        "Requested functionality has been deprecated",
        "System is not in ready state",
        "No supported GPUs were found",
        "Resource not in correct state to perform requested operation",
        "Reset type is not supported for given device",
    };
    return code < COUNT(texts) ? texts[code] : "Unknown Error";
}
