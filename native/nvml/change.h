/* Setters. Each edits a private copy of the live buffer, and publishes it as the model would.
 *
 * decaf_model/statefile/adopt.py takes the edits over at the model's next publish.
 */
#pragma once
#include "answer.h"

struct change {
    char *copy;
    int file, lock; /* `lock` is -1 if this process may not write. */
};

#pragma GCC visibility push(hidden)
nvmlReturn_t decaf_begin(struct change *change, struct view *view, bool valid);
nvmlReturn_t decaf_finish(struct change *change, const struct view *view, nvmlReturn_t result);
void decaf_wait_until_shown(void);
void decaf_wait_until_answering(nvmlDevice_t device);
nvmlReturn_t decaf_reset_gpu(const struct view *view);
#pragma GCC visibility pop

/* The body of a setter: check `valid`, and publish if `answer` succeeds. It runs once. */
#define CHANGE_NODE(valid, answer)                                                                 \
    struct change change;                                                                          \
    struct view view[1];                                                                           \
    nvmlReturn_t result_ = decaf_begin(&change, view, valid);                                      \
    return result_ ?: decaf_finish(&change, view, answer);

/* The same for one GPU. `answer` may edit `gpu`. */
#define CHANGE(device, valid, answer)                                                              \
    decaf_wait_until_answering(device);                                                            \
    CHANGE_NODE(is_handle(device) && (valid), decaf_select_gpu(view, device) ?: ({                 \
                    __attribute__((unused)) struct decaf_gpu *gpu = touch(view, SETTINGS);         \
                    (nvmlReturn_t)(answer);                                                        \
                }))

#define touch(view, what) touch_with(view, DECAF_TOUCHED_##what)

ALWAYS_INLINE struct decaf_gpu *touch_with(const struct view *view, int64_t bit) {
    struct decaf_gpu *gpu = (struct decaf_gpu *)view->gpu;
    gpu->touched = or_else(gpu->touched, 0) | bit;
    return gpu;
}

#define SET(field, value) (gpu->field = gpu->set_##field = (value), NVML_SUCCESS)
#define SET_IF_PRESENT(field, value) (NEEDS(LATER(field) != ABSENT) ?: SET(field, value))

/* A setter of one number up to `most`, for GPUs that have the field. */
#define SETTER(name, field, most)                                                                  \
    nvmlReturn_t name(nvmlDevice_t device, unsigned value) {                                       \
        CHANGE(device, value <= (most), SET_IF_PRESENT(field, value))                              \
    }

ALWAYS_INLINE void restart(decaf_accrual *accrual, double base, double rate) {
    *accrual = (decaf_accrual){base, rate, clock_ns(CLOCK_MONOTONIC_COARSE)};
}
