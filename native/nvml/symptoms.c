/* Calls on a GPU that hangs, stalls or needs a reset. */
#include <linux/futex.h>

#include "change.h"
#include "hold.h"

#define SECOND 1000000000LL

/* Sleep for as long as the GPU's faults say, and open a view of it as it is then. */
nvmlReturn_t decaf_endure(struct view *view, nvmlDevice_t device, enum access access) {
    bool has_told = false;
    for (int64_t start = clock_ns(CLOCK_MONOTONIC);;) {
        nvmlReturn_t result = decaf_open_node(view, true) ?: decaf_select_gpu(view, device);
        if (result) return result;
        gpu_t *gpu = view->gpu;
        int64_t stall = access >= READING ? (uint16_t)gpu->stall_ms * 1000000LL : 0;
        int64_t left = HAS(gpu, HUNG) ? SECOND : start + stall - clock_ns(CLOCK_MONOTONIC);
        if (left <= 0)
            return access == READING && HAS(gpu, RESET_REQUIRED) ? NVML_ERROR_RESET_REQUIRED
                                                                 : NVML_SUCCESS;
        if (stall && !has_told) /* So that the timeout's Xid can name this caller. */
            decaf_ask("stall", whole(device) - decaf_handles), has_told = true;
        else
            decaf_futex(view->header, FUTEX_WAIT, view->generation, left);
    }
}

/* A setter hangs here, before it takes the writers' lock, which the healing needs. */
void decaf_wait_until_answering(nvmlDevice_t device) {
    struct view view;
    while (decaf_open_gpu(&view, device, FACT, true), !settled(&view)) continue;
}
