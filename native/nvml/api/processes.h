/* What the other areas need of the processes on a GPU. */
#pragma once
#include "../core/answer.h"

typedef const volatile struct decaf_process process_t;

#pragma GCC visibility push(hidden)
bool decaf_has_processes(const struct view *view, int64_t instance, int64_t compute);
uint64_t decaf_instance_used_bytes(const struct view *view, unsigned id);
nvmlReturn_t decaf_put_processes(const struct view *view, nvmlDevice_t device, int64_t type,
                                 size_t size, unsigned capacity, unsigned *count, void *out);
nvmlReturn_t decaf_put_process_name(const struct view *view, unsigned pid, char *out,
                                    unsigned size);
#pragma GCC visibility pop

ALWAYS_INLINE struct list processes_of(const struct view *view, gpu_t *gpu) {
    return list_at(view, gpu->processes, sizeof(process_t));
}
