/* Event sets. Each reads two rings: the node's, and this process's own for the failures it trips. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "answer.h"

#define MOST_SETS 256
#define TYPE_BITS 16
#define LOCAL_RING 256
#define MS 1000000LL
/* Clients call a failing wait in a loop, so after the first it takes this long. */
#define BACKOFF_NS (100 * MS)
/* A trip does not move the generation, so a waiter may miss its wake-up. It looks this often. */
#define ARMED_NS (50 * MS)
/* Nobody wakes the waiters of a file that was overwritten, and any reader can requeue them. */
#define UNWOKEN_NS (1000 * MS)

enum ring { NODE_RING, OWN_RING, RINGS };

struct nvmlEventSet_st {
    int64_t read_up_to[RINGS];
    bool told_lost;
    uint16_t types[DECAF_MAX_GPUS];
    /* For each GPU and type, the last event from before it was registered. */
    int64_t before[DECAF_MAX_GPUS][TYPE_BITS][RINGS];
};

/* Never freed, so that a stale handle is an error and no more. Untouched sets take no memory. */
static struct nvmlEventSet_st sets[MOST_SETS];
static bool in_use[MOST_SETS];
static struct decaf_event own_ring[LOCAL_RING];
static int64_t own_last;

static bool is_set(nvmlEventSet_t set) {
    uintptr_t offset = (uintptr_t)set - (uintptr_t)sets;
    return offset < sizeof sets && offset % sizeof *set == 0 && LOAD(in_use[offset / sizeof *set]);
}

long decaf_futex(const struct decaf_header *header, int operation, uint32_t value, int64_t ns) {
    struct timespec timeout = {ns / 1000000000, ns % 1000000000};
    return syscall(SYS_futex, &header->generation, operation, value, &timeout, NULL, 0);
}

/* The callers of these three hold the lock. */
void decaf_wake_waiters(void) {
    if (decaf_mapping) decaf_futex(decaf_mapping, FUTEX_WAKE, INT_MAX, 0);
}

void decaf_raise_locally(nvmlDevice_t device, uint64_t type, uint64_t data) {
    own_last++;
    own_ring[own_last % LOCAL_RING] =
        (struct decaf_event){own_last, device - decaf_handles, type, data};
}

void decaf_free_event_sets(void) {
    bool any = decaf_free_system_event_sets();
    for (unsigned n = 0; n < MOST_SETS; n++)
        any |= __atomic_exchange_n(&in_use[n], false, __ATOMIC_RELEASE);
    if (any) decaf_wake_waiters();
}

static uint64_t supported_types(gpu_t *gpu) {
    uint64_t ecc = nvmlEventTypeSingleBitEccError | nvmlEventTypeDoubleBitEccError;
    return gpu->ecc_mode_current == 1 ? nvmlEventTypeAll : nvmlEventTypeAll & ~ecc;
}

GETTER(nvmlDeviceGetSupportedEventTypes, FACT, unsigned long long, supported_types(gpu))

static nvmlReturn_t last_event(bool valid, int64_t *last) {
    ANSWER_NODE(valid, PUT(last, view->node->last_event))
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) {
    int64_t last = 0;
    nvmlReturn_t result = last_event(out, &last);
    if (result) return result;
    decaf_lock();
    bool *free_place = memchr(in_use, false, sizeof in_use);
    if (free_place) {
        nvmlEventSet_t set = *out = &sets[free_place - in_use];
        memset(set, 0, offsetof(struct nvmlEventSet_st, before));
        set->read_up_to[NODE_RING] = last;
        set->read_up_to[OWN_RING] = own_last;
        STORE(*free_place, true);
    }
    decaf_unlock();
    return free_place ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    if (!LOAD(decaf_mapping)) return NVML_ERROR_UNINITIALIZED;
    if (!is_set(set)) return NVML_ERROR_INVALID_ARGUMENT;
    STORE(in_use[set - sets], false);
    return NVML_SUCCESS;
}

static nvmlReturn_t may_register(nvmlDevice_t device, uint64_t types, bool valid, int64_t *last) {
    ANSWER(FACT, device, valid && !(types & ~(uint64_t)nvmlEventTypeAll),
           PUT(last, only_if(!(types & ~supported_types(gpu)), view->node->last_event)))
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set) {
    int64_t last = 0;
    nvmlReturn_t result = may_register(device, types, is_set(set), &last);
    if (result) return result;
    size_t gpu = whole(device) - decaf_handles;
    decaf_lock();
    for (unsigned bit = 0; bit < TYPE_BITS; bit++) {
        if (!((types & ~set->types[gpu]) >> bit & 1)) continue;
        set->before[gpu][bit][NODE_RING] = last;
        set->before[gpu][bit][OWN_RING] = own_last;
    }
    set->types[gpu] |= types;
    decaf_unlock();
    return NVML_SUCCESS;
}

static bool wants(nvmlEventSet_t set, enum ring ring, struct decaf_event event) {
    uint64_t gpu = event.gpu;
    return event.sequence > set->read_up_to[ring] && gpu < DECAF_MAX_GPUS &&
           set->types[gpu] & event.type &&
           event.sequence > set->before[gpu][__builtin_ctzll(event.type)][ring];
}

/* What a set would be told now. */
struct news {
    struct decaf_event event; /* Its type is 0 if there is none. */
    unsigned gpu_instance, compute_instance;
    int64_t read_up_to[RINGS];
    bool overrun, lost, armed;
};

/* The next mark says whether the event is in its run: see INSTANCE_MARK in statefile/layout.py. */
static void find_instance(struct news *news, struct list ring, unsigned n) {
    for (; n < ring.count; n++) {
        struct decaf_event mark = *(const volatile struct decaf_event *)entry(ring, n);
        if (mark.type != DECAF_INSTANCE_MARK) continue;
        if ((uint64_t)mark.sequence - news->event.sequence >= (uint64_t)mark.data >> 16) return;
        news->gpu_instance = (uint8_t)(mark.data >> 8);
        if ((uint8_t)mark.data != DECAF_NO_COMPUTE_INSTANCE)
            news->compute_instance = (uint8_t)mark.data;
        return;
    }
}

static struct news gather(struct view *view, nvmlEventSet_t set) {
    struct news news = {.gpu_instance = NO_INSTANCE,
                        .compute_instance = NO_INSTANCE,
                        .read_up_to = {view->node->last_event, set->read_up_to[OWN_RING]}};
    news.overrun = view->node->last_dropped_event > set->read_up_to[NODE_RING];
    struct list ring = list_at(view, view->node->events, sizeof news.event);
    for (unsigned n = 0; n < ring.count; n++) {
        struct decaf_event event = *(const volatile struct decaf_event *)entry(ring, n);
        if (!wants(set, NODE_RING, event)) continue;
        news.event = event;
        news.read_up_to[NODE_RING] = event.sequence;
        find_instance(&news, ring, n);
        return news;
    }
    int64_t *own = &news.read_up_to[OWN_RING];
    if (*own < own_last - LOCAL_RING) {
        *own = own_last - LOCAL_RING;
        news.overrun = true;
    }
    while (*own < own_last) {
        struct decaf_event event = own_ring[++*own % LOCAL_RING];
        if (!wants(set, OWN_RING, event)) continue;
        news.event = event;
        return news;
    }
    for (unsigned n = 0; n < DECAF_MAX_GPUS; n++) {
        if (!set->types[n]) continue;
        if (decaf_select_gpu(view, &decaf_handles[n]))
            news.lost = true;
        else if (view->gpu->fault_id && !view->failed)
            news.armed = true;
    }
    return news;
}

/* Take the set's news, unless a writer came between. */
static bool take(struct view *view, nvmlEventSet_t set, struct news *news, bool *told_lost) {
    decaf_lock();
    *news = gather(view, set);
    bool taken = settled(view);
    if (taken) {
        memcpy(set->read_up_to, news->read_up_to, sizeof set->read_up_to);
        *told_lost = set->told_lost;
        set->told_lost = news->lost;
    }
    decaf_unlock();
    if (taken && news->overrun) decaf_complain("an event set was read too slowly and lost events");
    return taken;
}

static int64_t least(int64_t one, int64_t other) { return one < other ? one : other; }

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned timeout_ms) {
    int64_t start = clock_ns(CLOCK_MONOTONIC), timeout = timeout_ms * MS;
    for (struct view view;;) {
        struct news news;
        bool told_lost;
        nvmlReturn_t result = open_node(&view, out && is_set(set));
        if (result > NVML_ERROR_INVALID_ARGUMENT)
            nanosleep(&(struct timespec){0, least(timeout, BACKOFF_NS)}, NULL);
        if (result) return result;
        if (!take(&view, set, &news, &told_lost)) continue;
        if (news.event.type)
            return FILL(true, out, &decaf_handles[news.event.gpu], news.event.type, news.event.data,
                        news.gpu_instance, news.compute_instance);

        result = news.lost ? NVML_ERROR_GPU_IS_LOST : NVML_ERROR_TIMEOUT;
        int64_t limit = !news.lost ? timeout : told_lost ? least(timeout, BACKOFF_NS) : 0;
        int64_t left = start + limit - clock_ns(CLOCK_MONOTONIC);
        if (left <= 0) return result;
        left = least(left, news.armed ? ARMED_NS : UNWOKEN_NS);
        /* As in the driver, a signal ends the wait early. */
        if (decaf_futex(view.header, FUTEX_WAIT, view.generation, left) && errno == EINTR)
            return result;
    }
}
ALIAS(nvmlEventSetWait, nvmlEventSetWait_v2)

nvmlReturn_t nvmlEventSetWait_v3(nvmlEventSet_t set, nvmlEventSetWait_v3_t *out) {
    nvmlEventData_t event;
    nvmlReturn_t result = nvmlEventSetWait_v2(set, out ? &event : NULL, out ? out->timeoutMs : 0);
    if (result) return result;
    *out = (nvmlEventSetWait_v3_t){.timeoutMs = out->timeoutMs,
                                   .eventType = event.eventType,
                                   .eventData = event.eventData,
                                   .gpuInstanceId = event.gpuInstanceId,
                                   .computeInstanceId = event.computeInstanceId};
    /* The GPU may be lost, and its event must still name it. */
    size_t index = event.device - decaf_handles;
    struct list gpus;
    ANSWER_NODE(true, index >= (gpus = gpus_of(view)).count
                          ? NVML_SUCCESS
                          : put_text(view, ((gpu_t *)entry(gpus, index))->uuid, out->uuid,
                                     sizeof out->uuid))
}
