/* A consistent view of the state file, for the length of one call.
 *
 * Writers fill the buffer that is not live and then advance the generation. A reader notes the
 * generation, reads, and starts again if it has moved, so it never waits for a writer. Until then
 * what it reads may be garbage. So records are volatile, which makes each read a single load, every
 * span is checked against the buffer, and nothing lasting is changed before `settled`.
 */
#pragma once
#include <nvml_calls.h>
#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "decaf_state.h"

#define ABSENT DECAF_ABSENT
#define HAS(gpu, symptom) ((gpu)->symptoms & DECAF_SYMPTOM_##symptom)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef const volatile struct decaf_node node_t;
typedef const volatile struct decaf_gpu gpu_t;
typedef const volatile struct decaf_link link_t;

struct view {
    const struct decaf_header *header; /* Null if there was nothing to read. */
    const char *buffer;
    node_t *node;
    gpu_t *gpu;
    uint32_t generation;
    bool failed; /* The GPU's failure is in force for this process. */
    bool ailing; /* It has symptoms. After `open_gpu`, a test of this costs a well GPU nothing. */
};

struct list {
    const char *data;
    unsigned count, stride;
};

/* What a handle points to: this process's progress towards a failure that has a trigger. */
struct nvmlDevice_st {
    int64_t armed_fault, calls, tripped_fault;
    uint64_t dice;
};

/* A reading counts towards `after_calls`. A fact does not, though a lost GPU refuses it too.
 * A MIG device has its GPU's facts, but for those of the WHOLE GPU, and of readings only its SHARE.
 */
enum access { FACT, WHOLE, READING, SHARE };

/* The handles of MIG point into one array, by kind, GPU, GPU instance id and compute instance id. */
enum part_kind { MIG_DEVICE, GPU_INSTANCE, COMPUTE_INSTANCE, PART_KINDS };

#pragma GCC visibility push(hidden)
extern struct nvmlDevice_st decaf_handles[DECAF_MAX_GPUS];
extern uint64_t decaf_parts[PART_KINDS][DECAF_MAX_GPUS][16][8];
extern const struct decaf_header *decaf_mapping; /* Null unless initialised. */
extern const char *decaf_library_name;

/* Guards all that this process changes. A forked child takes it from its parent. */
void decaf_lock(void);
void decaf_unlock(void);
void decaf_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool decaf_locate(char *path, size_t size);
nvmlReturn_t decaf_attach(void);
nvmlReturn_t decaf_follow(void);
const char *decaf_state_path(void);
uint32_t decaf_adler32(const unsigned char *data, size_t size);
nvmlReturn_t decaf_judge(const struct view *view);
bool decaf_part_exists(struct view view, nvmlDevice_t device);
nvmlReturn_t decaf_open_node(struct view *view, bool valid);
nvmlReturn_t decaf_open_gpu(struct view *view, nvmlDevice_t device, enum access access, bool valid);
nvmlReturn_t decaf_endure(struct view *view, nvmlDevice_t device, enum access access);
nvmlReturn_t decaf_select_gpu(struct view *view, nvmlDevice_t device);
void decaf_choose_visible(const struct view *view);
bool decaf_is_reachable(gpu_t *gpu);
bool decaf_is_visible(gpu_t *gpu);
nvmlReturn_t decaf_address_at(unsigned index, char *out, unsigned size);
bool decaf_count_call(struct view view, nvmlDevice_t device);
void decaf_raise_locally(nvmlDevice_t device, uint64_t type, uint64_t data);
long decaf_futex(const struct decaf_header *header, int operation, uint32_t value, int64_t ns);
void decaf_wake_waiters(void);
void decaf_free_event_sets(void);
bool decaf_free_system_event_sets(void);
#pragma GCC visibility pop

ALWAYS_INLINE int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Entries of at least `size` bytes. A span that does not fit the buffer reads as empty. */
ALWAYS_INLINE struct list list_at(const struct view *view, decaf_span span, size_t size) {
    uint64_t offset = (uint32_t)span, count = (uint16_t)(span >> 32), stride = span >> 48;
    uint64_t misaligned = size > 1 ? (offset | stride) % 8 : 0;
    if (stride < size || misaligned || offset + count * stride > DECAF_BUFFER_SIZE)
        return (struct list){view->buffer, 0, 0};
    return (struct list){view->buffer + offset, count, stride};
}

ALWAYS_INLINE const volatile void *entry(struct list list, size_t index) {
    return list.data + index * list.stride;
}

ALWAYS_INLINE struct list gpus_of(const struct view *view) {
    struct list gpus = list_at(view, view->node->gpus, DECAF_FIRST_GPU_SIZE);
    if (gpus.count > DECAF_MAX_GPUS) gpus.count = 0;
    return gpus;
}

/* A slot that was added after the first revision. In an older release's file it is absent. */
#define LATER(slot) LATER_OR(slot, ABSENT)
#define LATER_OR(slot, otherwise) (HAS_SLOT(slot) ? (int64_t)view->gpu->slot : (otherwise))
#define HAS_SLOT(slot)                                                                             \
    (DECAF_SINCE_##slot == 1 || offsetof(gpu_t, slot) + 8 <= view->node->gpus >> 48)

/* An implied field: what was given, which may be ABSENT, or else `implied`. */
#define GIVEN_OR(slot, implied)                                                                    \
    ({                                                                                             \
        int64_t given_ = LATER_OR(slot, DECAF_IMPLIED);                                            \
        given_ == DECAF_IMPLIED ? (int64_t)(implied) : given_;                                     \
    })

ALWAYS_INLINE void look_at(struct view *view, const struct decaf_header *header) {
    view->header = header;
    view->generation = LOAD(header->generation);
    view->buffer = (const char *)header + DECAF_PAGE_SIZE + view->generation % 2 * DECAF_BUFFER_SIZE;
    view->node = (node_t *)(view->buffer + sizeof(struct decaf_snapshot));
}

ALWAYS_INLINE bool settled(const struct view *view) {
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return !view->header || LOAD(view->header->generation) == view->generation;
}

/* A file that something else has written over may have shrunk, so its buffers are not touched. */
ALWAYS_INLINE bool is_stale(const struct decaf_header *header) {
    uint64_t magic;
    __builtin_memcpy(&magic, DECAF_MAGIC, sizeof magic);
    return LOAD(header->retired) || LOAD(*(const uint64_t *)header) != magic;
}

ALWAYS_INLINE nvmlReturn_t open_node(struct view *view, bool valid) {
    const struct decaf_header *header = LOAD(decaf_mapping);
    view->header = NULL;
    if (!header) return NVML_ERROR_UNINITIALIZED;
    if (!valid) return NVML_ERROR_INVALID_ARGUMENT;
    for (;;) {
        look_at(view, header);
        if (__builtin_expect(!is_stale(header) && settled(view), 1)) return NVML_SUCCESS;
        view->header = NULL;
        nvmlReturn_t result = is_stale(header) ? decaf_follow() : NVML_SUCCESS;
        if (result) return result;
    }
}

ALWAYS_INLINE bool is_handle(nvmlDevice_t device) {
    uintptr_t offset = (uintptr_t)device - (uintptr_t)decaf_handles;
    return offset < sizeof decaf_handles && offset % sizeof *device == 0;
}

ALWAYS_INLINE size_t part_number(const void *handle) {
    return ((uintptr_t)handle - (uintptr_t)decaf_parts) / sizeof(uint64_t);
}

/* The GPU of a MIG handle, or null if it is no handle of that kind. */
ALWAYS_INLINE nvmlDevice_t owner_of(enum part_kind kind, const void *handle) {
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)decaf_parts[kind];
    bool valid = offset < sizeof *decaf_parts && offset % sizeof(uint64_t) == 0;
    return valid ? &decaf_handles[offset / sizeof **decaf_parts] : NULL;
}

ALWAYS_INLINE nvmlDevice_t whole(nvmlDevice_t device) {
    return __builtin_expect(is_handle(device), 1) ? device : owner_of(MIG_DEVICE, device);
}

ALWAYS_INLINE bool is_device(nvmlDevice_t device) { return whole(device); }

ALWAYS_INLINE bool has_trigger(gpu_t *gpu) {
    return gpu->failure_after_calls > 0 || gpu->failure_probability > 0;
}

/* Point an open view at one GPU. A handle whose GPU has left the profile is a lost one. */
ALWAYS_INLINE nvmlReturn_t select_gpu(struct view *view, nvmlDevice_t handle, enum access access) {
    nvmlDevice_t device = whole(handle);
    struct list gpus = gpus_of(view);
    if ((size_t)(device - decaf_handles) >= gpus.count) return NVML_ERROR_GPU_IS_LOST;
    gpu_t *gpu = view->gpu = entry(gpus, device - decaf_handles);
    int64_t fault = gpu->fault_id;
    view->failed = false;
    if (__builtin_expect(device != handle, 0) &&
        (access == WHOLE || access == READING || !decaf_part_exists(*view, handle)))
        return NVML_ERROR_INVALID_ARGUMENT;
    if (__builtin_expect(HAS(gpu, LOST), 0)) return NVML_ERROR_GPU_IS_LOST;
    if (__builtin_expect(!fault, 1)) return NVML_SUCCESS;
    view->failed = !has_trigger(gpu) || LOAD(device->tripped_fault) == fault ||
                   (access >= READING && decaf_count_call(*view, device));
    bool lost = view->failed && gpu->failure_mode != DECAF_FAILURE_MODE_ECC_UNCORRECTABLE;
    return lost ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

/* This may block, so callers that hold a lock select their GPU instead. */
ALWAYS_INLINE nvmlReturn_t open_gpu(struct view *view, nvmlDevice_t device, enum access access,
                                    bool valid) {
    nvmlReturn_t result =
        open_node(view, valid && is_device(device)) ?: select_gpu(view, device, access);
    view->ailing = false;
    if (__builtin_expect(result || !view->gpu->symptoms, 1)) return result;
    struct view later; /* A copy, so that the caller's can stay in registers. */
    result = decaf_endure(&later, device, access);
    *view = later;
    view->ailing = true;
    return result;
}

/* The body of a call: check `valid`, then return `answer`, which may use `view` and may run twice. */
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
        if (settled(view)) return result_;                                                         \
    }
