/* Open a view of the node or of one GPU, and the loop in which every getter runs. */
#pragma once
#include "handles.h"
#include "mapping.h"
#include "mig_tables.h"
#include "trigger.h"

/* What kind of value a call reads, which decides how failures and MIG bear on it. */
enum access {
    FACT,        /* It does not count towards `after_calls`. A MIG device has its GPU's. */
    GPU_FACT,    /* A fact that a MIG device lacks. */
    READING,     /* It counts, and stalls with the GPU. A MIG device lacks it. */
    MIG_READING, /* A reading that a MIG device has too. */
};

#pragma GCC visibility push(hidden)
nvmlReturn_t decaf_open_node(struct view *view, bool valid);
nvmlReturn_t decaf_open_gpu(struct view *view, nvmlDevice_t device, enum access access, bool valid);
nvmlReturn_t decaf_select_gpu(struct view *view, nvmlDevice_t device);
nvmlReturn_t decaf_wait_while_stalled(struct view *view, nvmlDevice_t device, enum access access);
#pragma GCC visibility pop

/* Load a view of the live state, and move to a new file if need be. `valid` says whether the call's
 * arguments are. */
ALWAYS_INLINE nvmlReturn_t open_node(struct view *view, bool valid) {
    const struct decaf_header *header = LOAD(decaf_mapping);
    view->header = NULL;
    if (!header) return NVML_ERROR_UNINITIALIZED;
    if (!valid) return NVML_ERROR_INVALID_ARGUMENT;
    for (;;) {
        load_view(view, header);
        if (__builtin_expect(!is_stale(header) && is_consistent(view), 1)) return NVML_SUCCESS;
        view->header = NULL;
        nvmlReturn_t result = is_stale(header) ? decaf_remap() : NVML_SUCCESS;
        if (result) return result;
    }
}

/* Point an open view at one GPU. A handle whose GPU has left the profile is a lost one. */
ALWAYS_INLINE nvmlReturn_t select_gpu(struct view *view, nvmlDevice_t handle, enum access access) {
    nvmlDevice_t device = gpu_handle_of(handle);
    struct list gpus = gpus_of(view);
    if ((size_t)(device - decaf_handles) >= gpus.count) return NVML_ERROR_GPU_IS_LOST;
    gpu_t *gpu = list_entry(gpus, device - decaf_handles);
    view->gpu = gpu;
    int64_t fault = gpu->fault_id;
    view->failed = false;
    if (__builtin_expect(device != handle, 0) &&
        (access == GPU_FACT || access == READING || !decaf_mig_device_exists(*view, handle)))
        return NVML_ERROR_INVALID_ARGUMENT;
    if (__builtin_expect(HAS(gpu, LOST), 0)) return NVML_ERROR_GPU_IS_LOST;
    if (__builtin_expect(!fault, 1)) return NVML_SUCCESS;
    view->failed = !has_trigger(gpu) || LOAD(device->tripped_fault) == fault ||
                   (access >= READING && decaf_count_call(*view, device));
    bool lost = view->failed && gpu->failure_mode != DECAF_FAILURE_MODE_ECC_UNCORRECTABLE;
    return lost ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

/* Open a view of one GPU. This blocks while the GPU stalls, so callers that hold a lock select
 * their GPU instead. */
ALWAYS_INLINE nvmlReturn_t open_gpu(struct view *view, nvmlDevice_t device, enum access access,
                                    bool valid) {
    nvmlReturn_t result =
        FIRST_ERROR(open_node(view, valid && is_device(device)), select_gpu(view, device, access));
    view->has_symptoms = false;
    if (__builtin_expect(result || !view->gpu->symptoms, 1)) return result;
    struct view reopened; /* A copy, so that the caller's can stay in registers. */
    result = decaf_wait_while_stalled(&reopened, device, access);
    *view = reopened;
    view->has_symptoms = true;
    return result;
}

/* The body of a call: check `valid`, then return `answer`, which may use `view` and may run twice.
 */
#define ANSWER_NODE(valid, answer) ANSWER_ONCE_OPEN(decaf_open_node(view, valid), answer)

/* The same for one GPU. `answer` may use `gpu` too. Only readings, which clients poll, get their
 * own copy of the opening: each page of code counts towards every client's memory. */
#define ANSWER(access, device, valid, answer)                                                      \
    ANSWER_ONCE_OPEN((access) >= READING ? open_gpu(view, device, access, valid)                   \
                                         : decaf_open_gpu(view, device, access, valid),            \
                     ({                                                                            \
                         __attribute__((unused)) gpu_t *gpu = view->gpu;                           \
                         (nvmlReturn_t)(answer);                                                   \
                     }))

#define ANSWER_ONCE_OPEN(open, answer)                                                             \
    for (struct view view[1];;) {                                                                  \
        nvmlReturn_t result_ = (open);                                                             \
        if (result_ == NVML_SUCCESS) result_ = (answer);                                           \
        if (is_consistent(view)) return result_;                                                   \
    }
