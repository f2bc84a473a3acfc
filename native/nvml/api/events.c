/* Event sets. Each reads two rings: the node's, and this process's own for the failures it trips.
 */
#include <errno.h>
#include <linux/futex.h>

#include "../core/answer.h"
#include "../core/event_queue.h"
#include "event_sets.h"

#define MAX_SETS 256
#define TYPE_BITS 16
#define MS 1000000LL
/* Clients call a failing wait in a loop, so after the first it takes this long. */
#define BACKOFF_NS (100 * MS)
/* A trip does not move the generation, so a waiter may miss its wake-up. It looks this often. */
#define TRIGGER_POLL_NS (50 * MS)
/* Nobody wakes the waiters of a file that was overwritten, and any reader can requeue them. */
#define MAX_SLEEP_NS (1000 * MS)

enum ring { NODE_RING, PROCESS_RING, RINGS };

struct nvmlEventSet_st {
    int64_t read_up_to[RINGS];
    bool reported_lost;
    uint16_t types[DECAF_MAX_GPUS];
    /* For each GPU and type, the last event from before it was registered. */
    int64_t registered_after[DECAF_MAX_GPUS][TYPE_BITS][RINGS];
};

/* Never freed, so that a stale handle is an error and no more. Untouched sets take no memory. */
static struct nvmlEventSet_st sets[MAX_SETS];
static bool in_use[MAX_SETS];

static bool is_set(nvmlEventSet_t set) {
    uintptr_t offset = (uintptr_t)set - (uintptr_t)sets;
    return offset < sizeof sets && offset % sizeof *set == 0 && LOAD(in_use[offset / sizeof *set]);
}

/* Free every set, and return whether there was one. The caller holds the lock. */
bool decaf_free_event_sets(void) {
    bool freed_any = false;
    for (unsigned n = 0; n < MAX_SETS; n++)
        freed_any |= __atomic_exchange_n(&in_use[n], false, __ATOMIC_RELEASE);
    return freed_any;
}

static uint64_t supported_types(gpu_t *gpu) {
    uint64_t ecc = nvmlEventTypeSingleBitEccError | nvmlEventTypeDoubleBitEccError;
    return gpu->ecc_mode_current == 1 ? nvmlEventTypeAll : nvmlEventTypeAll & ~ecc;
}

GETTER(nvmlDeviceGetSupportedEventTypes, FACT, unsigned long long, supported_types(gpu))

static nvmlReturn_t last_event(bool valid, int64_t *last) {
    ANSWER_NODE(valid, PUT(last, view->node->last_event));
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) {
    int64_t last = 0;
    nvmlReturn_t result = last_event(out, &last);
    if (result) return result;
    decaf_lock();
    bool *free_flag = memchr(in_use, false, sizeof in_use);
    if (free_flag) {
        nvmlEventSet_t set = &sets[free_flag - in_use];
        *out = set;
        memset(set, 0, offsetof(struct nvmlEventSet_st, registered_after));
        set->read_up_to[NODE_RING] = last;
        set->read_up_to[PROCESS_RING] = decaf_last_local_event;
        STORE(*free_flag, true);
    }
    decaf_unlock();
    return free_flag ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    if (!LOAD(decaf_mapping)) return NVML_ERROR_UNINITIALIZED;
    if (!is_set(set)) return NVML_ERROR_INVALID_ARGUMENT;
    STORE(in_use[set - sets], false);
    return NVML_SUCCESS;
}

/* Check that the GPU has these types of event, and store the number of the node's last event. */
static nvmlReturn_t may_register(nvmlDevice_t device, uint64_t types, bool valid, int64_t *last) {
    ANSWER(FACT, device, valid && !(types & ~(uint64_t)nvmlEventTypeAll),
           PUT(last, only_if(!(types & ~supported_types(gpu)), view->node->last_event)));
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set) {
    int64_t last = 0;
    nvmlReturn_t result = may_register(device, types, is_set(set), &last);
    if (result) return result;
    size_t gpu = gpu_handle_of(device) - decaf_handles;
    decaf_lock();
    for (unsigned bit = 0; bit < TYPE_BITS; bit++) {
        if (!((types & ~set->types[gpu]) >> bit & 1)) continue;
        set->registered_after[gpu][bit][NODE_RING] = last;
        set->registered_after[gpu][bit][PROCESS_RING] = decaf_last_local_event;
    }
    set->types[gpu] |= types;
    decaf_unlock();
    return NVML_SUCCESS;
}

/* Return whether an event is new to a set, and came after the set was registered for it. */
static bool is_wanted(nvmlEventSet_t set, enum ring ring, struct decaf_event event) {
    uint64_t gpu = event.gpu;
    return event.sequence > set->read_up_to[ring] && gpu < DECAF_MAX_GPUS &&
           set->types[gpu] & event.type &&
           event.sequence > set->registered_after[gpu][__builtin_ctzll(event.type)][ring];
}

/* What a set would be told now. */
struct poll_result {
    struct decaf_event event; /* Its type is 0 if there is none. */
    unsigned gpu_instance, compute_instance;
    int64_t read_up_to[RINGS];
    bool overrun, lost, armed;
};

/* Fill in the MIG instance of event `n`. The next mark says whether the event is in its run: see
 * INSTANCE_MARK in statefile/layout.py. */
static void find_instance(struct poll_result *polled, struct list ring, unsigned n) {
    for (; n < ring.count; n++) {
        struct decaf_event mark = *(const volatile struct decaf_event *)list_entry(ring, n);
        if (mark.type != DECAF_INSTANCE_MARK) continue;
        if ((uint64_t)mark.sequence - polled->event.sequence >= (uint64_t)mark.data >> 16) return;
        polled->gpu_instance = (uint8_t)(mark.data >> 8);
        if ((uint8_t)mark.data != DECAF_NO_COMPUTE_INSTANCE)
            polled->compute_instance = (uint8_t)mark.data;
        return;
    }
}

/* Find a set's next event, in the node's ring and then in this process's. With none, say whether a
 * GPU is lost or may yet trip. */
static struct poll_result poll_set(struct view *view, nvmlEventSet_t set) {
    struct poll_result polled = {
        .gpu_instance = NO_INSTANCE,
        .compute_instance = NO_INSTANCE,
        .read_up_to = {view->node->last_event, set->read_up_to[PROCESS_RING]}};
    polled.overrun = view->node->last_dropped_event > set->read_up_to[NODE_RING];
    struct list ring = list_at(view, view->node->events, sizeof polled.event);
    for (unsigned n = 0; n < ring.count; n++) {
        struct decaf_event event = *(const volatile struct decaf_event *)list_entry(ring, n);
        if (!is_wanted(set, NODE_RING, event)) continue;
        polled.event = event;
        polled.read_up_to[NODE_RING] = event.sequence;
        find_instance(&polled, ring, n);
        return polled;
    }
    int64_t *last_read = &polled.read_up_to[PROCESS_RING];
    if (*last_read < decaf_last_local_event - MAX_LOCAL_EVENTS) {
        *last_read = decaf_last_local_event - MAX_LOCAL_EVENTS;
        polled.overrun = true;
    }
    while (*last_read < decaf_last_local_event) {
        *last_read += 1;
        struct decaf_event event = decaf_local_events[*last_read % MAX_LOCAL_EVENTS];
        if (!is_wanted(set, PROCESS_RING, event)) continue;
        polled.event = event;
        return polled;
    }
    for (unsigned n = 0; n < DECAF_MAX_GPUS; n++) {
        if (!set->types[n]) continue;
        if (decaf_select_gpu(view, &decaf_handles[n]))
            polled.lost = true;
        else if (view->gpu->fault_id && !view->failed)
            polled.armed = true;
    }
    return polled;
}

/* Poll a set and mark the result as read. Return false, and mark nothing, if a writer came between.
 */
static bool consume_next(struct view *view, nvmlEventSet_t set, struct poll_result *polled,
                         bool *reported_lost) {
    decaf_lock();
    *polled = poll_set(view, set);
    bool taken = is_consistent(view);
    if (taken) {
        memcpy(set->read_up_to, polled->read_up_to, sizeof set->read_up_to);
        *reported_lost = set->reported_lost;
        set->reported_lost = polled->lost;
    }
    decaf_unlock();
    if (taken && polled->overrun)
        decaf_print_error("an event set was read too slowly and lost events");
    return taken;
}

static int64_t shorter(int64_t one, int64_t other) { return one < other ? one : other; }

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned timeout_ms) {
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    int64_t timeout = timeout_ms * MS;
    for (;;) {
        struct view view;
        struct poll_result polled;
        bool reported_lost;
        nvmlReturn_t result = open_node(&view, out && is_set(set));
        if (result > NVML_ERROR_INVALID_ARGUMENT)
            nanosleep(&(struct timespec){0, shorter(timeout, BACKOFF_NS)}, NULL);
        if (result) return result;
        if (!consume_next(&view, set, &polled, &reported_lost)) continue;
        if (polled.event.type)
            return FILL(true, out, &decaf_handles[polled.event.gpu], polled.event.type,
                        polled.event.data, polled.gpu_instance, polled.compute_instance);

        result = polled.lost ? NVML_ERROR_GPU_IS_LOST : NVML_ERROR_TIMEOUT;
        int64_t limit = timeout;
        if (polled.lost) limit = reported_lost ? shorter(timeout, BACKOFF_NS) : 0;
        int64_t left = start + limit - clock_ns(CLOCK_MONOTONIC);
        if (left <= 0) return result;
        left = shorter(left, polled.armed ? TRIGGER_POLL_NS : MAX_SLEEP_NS);
        /* As in the driver, a signal ends the wait early. */
        if (decaf_futex(view.header, FUTEX_WAIT, view.generation, left) && errno == EINTR)
            return result;
    }
}
ALIAS(nvmlEventSetWait, nvmlEventSetWait_v2)

/* Store a GPU's UUID even if it is lost, as its event must still name it. */
static nvmlReturn_t put_uuid(const struct view *view, size_t index, char *out, unsigned size) {
    struct list gpus = gpus_of(view);
    if (index >= gpus.count) return NVML_SUCCESS;
    gpu_t *gpu = list_entry(gpus, index);
    return put_text(view, gpu->uuid, out, size);
}

nvmlReturn_t nvmlEventSetWait_v3(nvmlEventSet_t set, nvmlEventSetWait_v3_t *out) {
    nvmlEventData_t event;
    nvmlReturn_t result = nvmlEventSetWait_v2(set, out ? &event : NULL, out ? out->timeoutMs : 0);
    if (result) return result;
    *out = (nvmlEventSetWait_v3_t){.timeoutMs = out->timeoutMs,
                                   .eventType = event.eventType,
                                   .eventData = event.eventData,
                                   .gpuInstanceId = event.gpuInstanceId,
                                   .computeInstanceId = event.computeInstanceId};
    ANSWER_NODE(true, put_uuid(view, event.device - decaf_handles, out->uuid, sizeof out->uuid));
}
