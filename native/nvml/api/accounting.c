/* Accounting: a record for each process that runs, or ended while the mode was on. */
#include "../core/change.h"

typedef const volatile struct decaf_accounted record_t;

static struct list records_of(const struct view *view) {
    return list_at(view, view->gpu->accounted, sizeof(record_t));
}

/* Return whether a process still runs, or ended after the records were last cleared. */
static bool is_kept(gpu_t *gpu, record_t *record) {
    return !record->end_us || record->end_us > gpu->accounting_cleared_us;
}

/* Store the pids of the kept records. With accounting off there are none. */
static nvmlReturn_t put_pids(const struct view *view, unsigned capacity, unsigned *count,
                             unsigned *out) {
    struct list records = records_of(view);
    unsigned total = 0;
    for (unsigned n = 0; n < records.count && view->gpu->accounting_mode == 1; n++) {
        record_t *record = list_entry(records, n);
        if (!is_kept(view->gpu, record)) continue;
        if (total < capacity) out[total] = record->pid;
        total++;
    }
    return put_count(count, total, capacity);
}

nvmlReturn_t nvmlDeviceGetAccountingPids(nvmlDevice_t device, unsigned *count, unsigned *out) {
    unsigned capacity = capacity_of(count, out);
    ANSWER(GPU_FACT, device, count,
           FIRST_ERROR(SUPPORTED_IF(gpu->accounting_mode != ABSENT),
                       put_pids(view, capacity, count, out)));
}

static nvmlReturn_t put_stats(const struct view *view, unsigned pid, nvmlAccountingStats_t *out) {
    struct list records = records_of(view);
    for (unsigned n = 0; n < records.count; n++) {
        record_t *record = list_entry(records, n);
        if (record->pid != pid || !is_kept(view->gpu, record)) continue;
        uint64_t start_us = record->start_us;
        uint64_t end_us = record->end_us;
        *out = (nvmlAccountingStats_t){
            .gpuUtilization = record->sm_util,
            .memoryUtilization = record->mem_util,
            .maxMemoryUsage = (uint64_t)record->most_mib << 20,
            .time = end_us ? (end_us - start_us) / 1000 : 0,
            .startTime = start_us,
            .isRunning = !end_us,
        };
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetAccountingStats(nvmlDevice_t device, unsigned pid,
                                          nvmlAccountingStats_t *out) {
    ANSWER(GPU_FACT, device, out,
           FIRST_ERROR(SUPPORTED_IF(gpu->accounting_mode == 1), put_stats(view, pid, out)));
}

nvmlReturn_t nvmlDeviceGetAccountingStats_v2(nvmlDevice_t device, nvmlAccountingStats_v2_t *out) {
    nvmlAccountingStats_t stats;
    nvmlReturn_t result =
        nvmlDeviceGetAccountingStats(device, out ? out->pid : 0, out ? &stats : NULL);
    if (result) return result;
    uint64_t run_ms = stats.isRunning ? (wall_clock_us() - stats.startTime) / 1000 : stats.time;
    uint64_t seconds = 1 + run_ms / 1000;
    return FILL(true, out, out->pid, stats.isRunning, stats.gpuUtilization, stats.memoryUtilization,
                stats.maxMemoryUsage, seconds, seconds * stats.gpuUtilization,
                seconds * stats.memoryUtilization, stats.time, stats.startTime);
}

static nvmlReturn_t clear_ended_processes(struct decaf_gpu *gpu) {
    gpu->accounting_cleared_us = wall_clock_us();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceClearAccountingPids(nvmlDevice_t device) {
    CHANGE(device, true,
           FIRST_ERROR(SUPPORTED_IF(gpu->accounting_mode != ABSENT), clear_ended_processes(gpu)));
}

nvmlReturn_t nvmlDeviceSetAccountingMode(nvmlDevice_t device, unsigned mode) {
    CHANGE(device, mode <= 1,
           FIRST_ERROR(SET_IF_PRESENT(accounting_mode, mode),
                       (mode ? NVML_SUCCESS : clear_ended_processes(gpu))));
}
