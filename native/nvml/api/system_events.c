/* System event sets, which tell of a GPU that is bound to the driver or unbound from it. */
#include <errno.h>
#include <linux/futex.h>

#include "../core/answer.h"
#include "../core/event_queue.h"
#include "event_sets.h"

#define MAX_SETS 64
#define TYPES 2
#define ALL_TYPES (nvmlSystemEventTypeGpuDriverUnbind | nvmlSystemEventTypeGpuDriverBind)
#define MAX_SLEEP_NS 1000000000LL /* As in events.c. */

/* For each type, the last event that it has had or that came before it was registered, or else 0.
 */
static struct nvmlSystemEventSet_st {
    bool in_use;
    int64_t read_up_to[TYPES];
} sets[MAX_SETS];

static nvmlReturn_t check_set(nvmlSystemEventSet_t set) {
    uintptr_t offset = (uintptr_t)set - (uintptr_t)sets;
    return VALID_IF(offset < sizeof sets && offset % sizeof *set == 0 && LOAD(set->in_use));
}

static nvmlReturn_t last_event(bool valid, int64_t *last) {
    ANSWER_NODE(valid, PUT(last, view->node->last_event));
}

/* Check that the library is initialised and the request is of version 1, and store the number of
 * the node's last event. */
#define CHECK_REQUEST(request, last)                                                               \
    FIRST_ERROR(last_event(request, last), IF_VERSION(request, 1, NVML_SUCCESS))

/* Free every set, and return whether there was one. The caller holds the lock. */
bool decaf_free_system_event_sets(void) {
    bool freed_any = false;
    for (unsigned n = 0; n < MAX_SETS; n++) {
        if (!sets[n].in_use) continue;
        STORE(sets[n].in_use, false);
        freed_any = true;
    }
    return freed_any;
}

nvmlReturn_t nvmlSystemEventSetCreate(nvmlSystemEventSetCreateRequest_v1_t *request) {
    int64_t last;
    nvmlReturn_t result = CHECK_REQUEST(request, &last);
    if (result) return result;
    decaf_lock();
    nvmlSystemEventSet_t set = sets;
    while (set < sets + MAX_SETS && set->in_use) set++;
    if (set < sets + MAX_SETS) {
        memset(set->read_up_to, 0, sizeof set->read_up_to);
        STORE(set->in_use, true);
    }
    decaf_unlock();
    if (set == sets + MAX_SETS) return NVML_ERROR_MEMORY;
    request->set = set;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemEventSetFree(nvmlSystemEventSetFreeRequest_v1_t *request) {
    int64_t last;
    nvmlReturn_t result = FIRST_ERROR(CHECK_REQUEST(request, &last), check_set(request->set));
    if (!result) STORE(request->set->in_use, false);
    return result;
}

nvmlReturn_t nvmlSystemRegisterEvents(nvmlSystemRegisterEventRequest_v1_t *request) {
    int64_t last = 0;
    nvmlReturn_t result = FIRST_ERROR(CHECK_REQUEST(request, &last), check_set(request->set),
                                      VALID_IF(!(request->eventTypes & ~ALL_TYPES)));
    if (result) return result;
    int64_t *read_up_to = request->set->read_up_to;
    decaf_lock();
    for (unsigned bit = 0; bit < TYPES; bit++)
        if (request->eventTypes >> bit & 1 && !read_up_to[bit]) read_up_to[bit] = last;
    decaf_unlock();
    return NVML_SUCCESS;
}

/* Store the set's new events, which name a GPU by its address, and mark them as read. Return false,
 * and mark nothing, if a writer came between. */
static bool consume_events(const struct view *view, nvmlSystemEventSetWaitRequest_v1_t *request) {
    struct list ring = list_at(view, view->node->events, sizeof(struct decaf_event));
    struct list gpus = gpus_of(view);
    int64_t read_up_to[TYPES];
    decaf_lock();
    memcpy(read_up_to, request->set->read_up_to, sizeof read_up_to);
    request->numEvent = 0;
    for (unsigned n = 0; n < ring.count && request->numEvent < request->dataSize; n++) {
        struct decaf_event event = *(const volatile struct decaf_event *)list_entry(ring, n);
        unsigned is_bound = event.data != 0;
        if (event.type != DECAF_BINDING || (uint64_t)event.gpu >= gpus.count ||
            !read_up_to[is_bound] || event.sequence <= read_up_to[is_bound])
            continue;
        gpu_t *gpu = list_entry(gpus, event.gpu);
        read_up_to[is_bound] = event.sequence;
        request->data[request->numEvent++] = (nvmlSystemEventData_v1_t){
            1u << is_bound, (unsigned)gpu->pci_domain << 16 | (unsigned)gpu->pci_bus << 8 |
                                (unsigned)gpu->pci_slot};
    }
    bool taken = is_consistent(view);
    if (taken) memcpy(request->set->read_up_to, read_up_to, sizeof read_up_to);
    decaf_unlock();
    return taken;
}

nvmlReturn_t nvmlSystemEventSetWait(nvmlSystemEventSetWaitRequest_v1_t *request) {
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    for (;;) {
        struct view view;
        int64_t last;
        nvmlReturn_t result =
            FIRST_ERROR(CHECK_REQUEST(request, &last), check_set(request->set),
                        decaf_open_node(&view, request->data && request->dataSize));
        if (result) return result;
        if (!consume_events(&view, request)) continue;
        if (request->numEvent) return NVML_SUCCESS;
        int64_t left = start + request->timeoutms * 1000000LL - clock_ns(CLOCK_MONOTONIC);
        if (left <= 0) return NVML_ERROR_TIMEOUT;
        if (decaf_futex(view.header, FUTEX_WAIT, view.generation, clamp(left, 0, MAX_SLEEP_NS)) &&
            errno == EINTR)
            return NVML_ERROR_TIMEOUT;
    }
}
