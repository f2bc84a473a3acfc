/* Failures that come after a number of calls, or by chance. */
#pragma once
#include "state.h"

#pragma GCC visibility push(hidden)
bool decaf_count_call(struct view view, nvmlDevice_t device);
#pragma GCC visibility pop

ALWAYS_INLINE bool has_trigger(gpu_t *gpu) {
    return gpu->failure_after_calls > 0 || gpu->failure_probability > 0;
}
