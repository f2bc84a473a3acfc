/* Failures with `after_calls` or `probability`, which each process trips for itself. */
#include "trigger.h"

#include <unistd.h>

#include "event_queue.h"
#include "handles.h"
#include "values.h"

/* Count a call towards the GPU's failure, and raise its events if it trips. Return whether it has
 * tripped, now or before. */
bool decaf_count_call(struct view view, nvmlDevice_t device) {
    gpu_t *gpu = view.gpu;
    int64_t fault = gpu->fault_id;
    int64_t after_calls = gpu->failure_after_calls;
    int64_t seed = gpu->failure_seed;
    int64_t xid = gpu->failure_xid_code;
    int64_t mode = gpu->failure_mode;
    double probability = gpu->failure_probability;
    if (!is_consistent(&view)) return false;

    decaf_lock();
    if (device->armed_fault != fault) {
        uint64_t start = seed ? seed : clock_ns(CLOCK_MONOTONIC) ^ (int64_t)getpid() << 32;
        device->rng_seed = hash64(hash64(start) + (device - decaf_handles));
        device->armed_fault = fault;
        device->calls = 0;
    }
    device->calls++;
    double random_fraction = (hash64(device->rng_seed + device->calls) >> 11) * 0x1p-53;
    bool is_due =
        (after_calls > 0 && device->calls >= after_calls) || random_fraction < probability;
    if (is_due && device->tripped_fault != fault) {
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
