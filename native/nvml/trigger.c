/* Failures with `after_calls` or `probability`, which each process trips for itself. */
#include <unistd.h>

#include "dynamic.h"

bool decaf_count_call(struct view view, nvmlDevice_t device) {
    gpu_t *gpu = view.gpu;
    int64_t fault = gpu->fault_id, after = gpu->failure_after_calls, seed = gpu->failure_seed;
    int64_t xid = gpu->failure_xid_code, mode = gpu->failure_mode;
    double chance = gpu->failure_probability;
    if (!settled(&view)) return false;

    decaf_lock();
    if (device->armed_fault != fault) {
        uint64_t start = seed ? seed : clock_ns(CLOCK_MONOTONIC) ^ (int64_t)getpid() << 32;
        device->dice = mix(mix(start) + (device - decaf_handles));
        device->armed_fault = fault;
        device->calls = 0;
    }
    device->calls++;
    double roll = (mix(device->dice + device->calls) >> 11) * 0x1p-53;
    if (device->tripped_fault != fault && ((after > 0 && device->calls >= after) || roll < chance)) {
        if (xid > 0) decaf_raise_locally(device, nvmlEventTypeXidCriticalError, xid);
        if (mode == DECAF_FAILURE_MODE_ECC_UNCORRECTABLE)
            decaf_raise_locally(device, nvmlEventTypeDoubleBitEccError, 0);
        STORE(device->tripped_fault, fault);
        decaf_wake_waiters();
    }
    bool tripped = device->tripped_fault == fault;
    decaf_unlock();
    return tripped;
}
