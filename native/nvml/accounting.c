/* Accounting: a record for each process that runs, or ended while the mode was on. */
#include "change.h"

typedef const volatile struct decaf_accounted record_t;

static struct list records_of(const struct view *view) {
    return list_at(view, view->gpu->accounted, sizeof(record_t));
}

static bool is_kept(gpu_t *gpu, record_t *record) {
    return !record->end_us || record->end_us > gpu->accounting_cleared_us;
}

static nvmlReturn_t put_pids(const struct view *view, unsigned room, unsigned *count,
                             unsigned *out) {
    struct list records = records_of(view);
    unsigned found = 0;
    for (unsigned n = 0; n < records.count && view->gpu->accounting_mode == 1; n++) {
        record_t *record = entry(records, n);
        if (is_kept(view->gpu, record) && found++ < room) out[found - 1] = record->pid;
    }
    return put_count(count, found, room);
}

nvmlReturn_t nvmlDeviceGetAccountingPids(nvmlDevice_t device, unsigned *count, unsigned *out) {
    unsigned room = room_in(count, out);
    ANSWER(WHOLE, device, count,
           NEEDS(gpu->accounting_mode != ABSENT) ?: put_pids(view, room, count, out))
}

static nvmlReturn_t put_stats(const struct view *view, unsigned pid, nvmlAccountingStats_t *out) {
    struct list records = records_of(view);
    for (unsigned n = 0; n < records.count; n++) {
        record_t *record = entry(records, n);
        uint64_t start = record->start_us, end = record->end_us;
        if (record->pid == pid && is_kept(view->gpu, record))
            return FILL(true, out, record->sm_util, record->mem_util,
                        (uint64_t)record->most_mib << 20, end ? (end - start) / 1000 : 0, start,
                        !end, {0});
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetAccountingStats(nvmlDevice_t device, unsigned pid,
                                          nvmlAccountingStats_t *out) {
    ANSWER(WHOLE, device, out, NEEDS(gpu->accounting_mode == 1) ?: put_stats(view, pid, out))
}

nvmlReturn_t nvmlDeviceGetAccountingStats_v2(nvmlDevice_t device, nvmlAccountingStats_v2_t *out) {
    nvmlAccountingStats_t it;
    nvmlReturn_t result =
        nvmlDeviceGetAccountingStats(device, out ? out->pid : 0, out ? &it : NULL);
    if (result) return result;
    uint64_t seconds =
        1 + (it.isRunning ? (wall_clock_us() - it.startTime) / 1000 : it.time) / 1000;
    return FILL(true, out, out->pid, it.isRunning, it.gpuUtilization, it.memoryUtilization,
                it.maxMemoryUsage, seconds, seconds * it.gpuUtilization,
                seconds * it.memoryUtilization, it.time, it.startTime);
}

#define CLEAR PUT(&gpu->accounting_cleared_us, wall_clock_us())

nvmlReturn_t nvmlDeviceClearAccountingPids(nvmlDevice_t device) {
    CHANGE(device, true, NEEDS(gpu->accounting_mode != ABSENT) ?: CLEAR)
}

nvmlReturn_t nvmlDeviceSetAccountingMode(nvmlDevice_t device, unsigned mode) {
    CHANGE(device, mode <= 1, SET_IF_PRESENT(accounting_mode, mode) ?: mode ? NVML_SUCCESS : CLEAR)
}
