/* Setters. Each edits a private copy of the live buffer, and publishes it as the model would.
 *
 * decaf_model/statefile/adopt.py takes the edits over at the model's next publish.
 */
#pragma once
#include "answer.h"

struct change {
    char *copy;
    int file;
    int lock; /* -1 if this process may not write. */
};

#pragma GCC visibility push(hidden)
nvmlReturn_t decaf_begin_change(struct change *change, struct view *view, bool valid);
nvmlReturn_t decaf_finish_change(struct change *change, const struct view *view,
                                 nvmlReturn_t result);
void decaf_wait_until_answering(nvmlDevice_t device);
void decaf_record_caller(const struct view *view);
#pragma GCC visibility pop

/* The body of a setter: check `valid`, and publish if `answer` succeeds. It runs once. */
#define CHANGE_NODE(valid, answer)                                                                 \
    struct change change;                                                                          \
    struct view view[1];                                                                           \
    nvmlReturn_t result_ = decaf_begin_change(&change, view, valid);                               \
    if (result_) return result_;                                                                   \
    return decaf_finish_change(&change, view, answer)

/* The same for one GPU. `answer` may edit `gpu`. */
#define CHANGE(device, valid, answer)                                                              \
    decaf_wait_until_answering(device);                                                            \
    CHANGE_NODE(is_gpu_handle(device) && (valid),                                                  \
                FIRST_ERROR(decaf_select_gpu(view, device), ({                                     \
                                __attribute__((unused)) struct decaf_gpu *gpu =                    \
                                    edit_gpu(view, SETTINGS);                                      \
                                (nvmlReturn_t)(answer);                                            \
                            })))

/* Return the view's GPU for editing, and mark what the model must take over from it. */
#define edit_gpu(view, what) edit_gpu_with(view, DECAF_TOUCHED_##what)

ALWAYS_INLINE struct decaf_gpu *edit_gpu_with(const struct view *view, int64_t bit) {
    struct decaf_gpu *gpu = (struct decaf_gpu *)view->gpu;
    gpu->touched = or_else(gpu->touched, 0) | bit;
    return gpu;
}

/* Set a field, and record in its `set_` twin that a setter chose the value. */
#define SET(field, value)                                                                          \
    ({                                                                                             \
        gpu->set_##field = (value);                                                                \
        gpu->field = gpu->set_##field;                                                             \
        (nvmlReturn_t) NVML_SUCCESS;                                                               \
    })
#define SET_IF_PRESENT(field, value)                                                               \
    FIRST_ERROR(SUPPORTED_IF(OPTIONAL_SLOT(field) != ABSENT), SET(field, value))

/* Define a setter of one number up to `maximum`, for GPUs that have the field. */
#define SETTER(name, field, maximum)                                                               \
    nvmlReturn_t name(nvmlDevice_t device, unsigned value) {                                       \
        CHANGE(device, value <= (maximum), SET_IF_PRESENT(field, value));                          \
    }

/* Let a counter grow from `base` at `rate` a second, from now on. */
ALWAYS_INLINE void restart_counter(decaf_rate_counter *counter, double base, double rate) {
    *counter = (decaf_rate_counter){base, rate, clock_ns(CLOCK_MONOTONIC_COARSE)};
}
