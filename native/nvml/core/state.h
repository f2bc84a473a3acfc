/* The records of the state file, and how to read them while writers publish.
 *
 * Writers fill the buffer that is not live and then advance the generation. A reader notes the
 * generation, reads, and starts again if it has moved, so it never waits for a writer. Until then
 * what it reads may be garbage. So records are volatile, which makes each read a single load, every
 * span is checked against the buffer, and nothing lasting is changed before `is_consistent`.
 */
#pragma once
#include <first_error.h>
#include <nvml_calls.h>

#include "decaf_state.h"
#include "guest.h"

#define ABSENT DECAF_ABSENT
#define HAS(gpu, symptom) ((gpu)->symptoms & DECAF_SYMPTOM_##symptom)

typedef const volatile struct decaf_node node_t;
typedef const volatile struct decaf_gpu gpu_t;
typedef const volatile struct decaf_link link_t;

/* One generation of the state, and perhaps one GPU in it, for the length of a call. */
struct view {
    const struct decaf_header *header; /* Null if there was nothing to read. */
    const char *buffer;
    node_t *node;
    gpu_t *gpu;
    uint32_t generation;
    bool failed;       /* The GPU's failure is in force for this process. */
    bool has_symptoms; /* After `open_gpu`, a test of this costs a healthy GPU nothing. */
};

struct list {
    const char *data;
    unsigned count, stride;
};

/* Return the list at a span, with entries of at least `size` bytes. A span that does not fit the
 * buffer reads as empty. */
ALWAYS_INLINE struct list list_at(const struct view *view, decaf_span span, size_t size) {
    uint64_t offset = (uint32_t)span;
    uint64_t count = (uint16_t)(span >> 32);
    uint64_t stride = span >> 48;
    uint64_t misaligned = size > 1 ? (offset | stride) % 8 : 0;
    if (stride < size || misaligned || offset + count * stride > DECAF_BUFFER_SIZE)
        return (struct list){view->buffer, 0, 0};
    return (struct list){view->buffer + offset, count, stride};
}

ALWAYS_INLINE const volatile void *list_entry(struct list list, size_t index) {
    return list.data + index * list.stride;
}

ALWAYS_INLINE struct list gpus_of(const struct view *view) {
    struct list gpus = list_at(view, view->node->gpus, DECAF_FIRST_GPU_SIZE);
    if (gpus.count > DECAF_MAX_GPUS) gpus.count = 0;
    return gpus;
}
ALWAYS_INLINE struct list links_of(const struct view *view) {
    return list_at(view, view->gpu->links, sizeof(link_t));
}

/* Read a slot that was added after the first revision. In an older release's file it is absent. */
#define OPTIONAL_SLOT(slot) OPTIONAL_SLOT_OR(slot, ABSENT)
#define OPTIONAL_SLOT_OR(slot, otherwise) (HAS_SLOT(slot) ? (int64_t)view->gpu->slot : (otherwise))
#define HAS_SLOT(slot)                                                                             \
    (DECAF_SINCE_##slot == 1 || offsetof(gpu_t, slot) + 8 <= view->node->gpus >> 48)

/* Read a slot, which may be ABSENT, or give `implied` if the profile leaves it to be derived. */
#define SLOT_OR_IMPLIED(slot, implied)                                                             \
    ({                                                                                             \
        int64_t stored_ = OPTIONAL_SLOT_OR(slot, DECAF_IMPLIED);                                   \
        stored_ == DECAF_IMPLIED ? (int64_t)(implied) : stored_;                                   \
    })

/* Point a view at the live buffer, and note its generation. */
ALWAYS_INLINE void load_view(struct view *view, const struct decaf_header *header) {
    view->header = header;
    view->generation = LOAD(header->generation);
    view->buffer =
        (const char *)header + DECAF_PAGE_SIZE + view->generation % 2 * DECAF_BUFFER_SIZE;
    view->node = (node_t *)(view->buffer + sizeof(struct decaf_snapshot));
}

/* Return whether no writer has published since the view was loaded, so that all that was read is
 * true. */
ALWAYS_INLINE bool is_consistent(const struct view *view) {
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return !view->header || LOAD(view->header->generation) == view->generation;
}

/* Return whether the file was retired or overwritten. It may then have shrunk, so its buffers must
 * not be touched. */
ALWAYS_INLINE bool is_stale(const struct decaf_header *header) {
    uint64_t magic;
    __builtin_memcpy(&magic, DECAF_MAGIC, sizeof magic);
    return LOAD(header->retired) || LOAD(*(const uint64_t *)header) != magic;
}
