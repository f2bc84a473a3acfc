/* The lists that a GPU has. Each leaves its entries for the caller to free, even if it fails. */
#include "fields.h"

#define LISTER(name)                                                                               \
    nvmlReturn_t name(__attribute__((unused)) const struct field *field, const struct subject *of, \
                      struct subject **entries, unsigned *count)
#define MOST 4096 /* More than NVML keeps of anything here. */

static struct subject *add(const struct subject *of, struct subject **entries, unsigned *count) {
    if (!(*count & (*count - 1))) {
        struct subject *more = allocate(2 * *count, sizeof *more);
        if (*count) memcpy(more, *entries, *count * sizeof *more);
        free(*entries);
        *entries = more;
    }
    struct subject *entry = &(*entries)[(*count)++];
    entry->device = of->device;
    memcpy(entry->parts, of->parts, sizeof of->parts);
    return entry;
}

static long long instance(unsigned id) { return id == NO_INSTANCE ? -1 : (long long)id; }

/* A process's type is 1 for compute and 2 for graphics, or their sum. */
static nvmlReturn_t add_processes(const char *getter, unsigned type, const struct subject *of,
                                  struct subject **entries, unsigned *count) {
    static nvmlProcessInfo_v2_t infos[MOST];
    unsigned found = MOST, earlier = *count;
    nvmlReturn_t result = ((process_getter *)function_named(getter))(of->device, &found, infos);
    for (nvmlProcessInfo_v2_t *info = infos; !result && info < infos + found; info++) {
        unsigned same = 0;
        while (same < earlier && (*entries)[same].parts[PID] != info->pid) same++;
        if (same < earlier) {
            (*entries)[same].parts[PROCESS_TYPE] += type;
            continue;
        }
        struct subject *entry = add(of, entries, count);
        entry->parts[PID] = info->pid, entry->parts[PROCESS_TYPE] = type;
        entry->parts[USED_MEMORY] = info->usedGpuMemory;
        entry->parts[GPU_INSTANCE] = instance(info->gpuInstanceId);
        entry->parts[COMPUTE_INSTANCE] = instance(info->computeInstanceId);
        if (CALL(nvmlSystemGetProcessName, info->pid, entry->name, sizeof entry->name))
            strcpy(entry->name, "[Not Found]");
    }
    return result == NVML_ERROR_GPU_IS_LOST ? note_failure(result) : result;
}

LISTER(list_compute_processes) {
    *entries = NULL, *count = 0;
    return add_processes("nvmlDeviceGetComputeRunningProcesses_v3", 1, of, entries, count);
}

LISTER(list_processes) {
    return list_compute_processes(field, of, entries, count)
               ?: add_processes("nvmlDeviceGetGraphicsRunningProcesses_v3", 2, of, entries, count);
}

/* With accounting off there are none. */
LISTER(list_accounted) {
    static unsigned pids[MOST];
    unsigned found = MOST;
    nvmlAccountingStats_t stats;
    nvmlReturn_t result = CALL(nvmlDeviceGetAccountingPids, of->device, &found, pids);
    *entries = NULL, *count = 0;
    for (unsigned n = 0; !result && n < found; n++) {
        if (CALL(nvmlDeviceGetAccountingStats, of->device, pids[n], &stats)) continue;
        long long *parts = add(of, entries, count)->parts;
        parts[PID] = pids[n], parts[USED_MEMORY] = stats.maxMemoryUsage;
        parts[GPU_UTILIZATION] = stats.gpuUtilization;
        parts[MEMORY_UTILIZATION] = stats.memoryUtilization;
        parts[RUN_TIME] = stats.time, parts[IS_RUNNING] = stats.isRunning;
    }
    return result == NVML_ERROR_NOT_SUPPORTED ? NVML_SUCCESS : result;
}

static nvmlReturn_t add_retired(unsigned cause, const struct subject *of, struct subject **entries,
                                unsigned *count) {
    static unsigned long long addresses[MOST], times[MOST];
    unsigned found = MOST;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetRetiredPages_v2, of->device, cause, &found, addresses, times);
    for (unsigned n = 0; !result && n < found; n++) {
        long long *parts = add(of, entries, count)->parts;
        parts[ADDRESS] = addresses[n], parts[RETIRED_AT] = times[n], parts[CAUSE] = cause;
    }
    return result;
}

/* Those of the cause `a`. */
LISTER(list_retired) {
    *entries = NULL, *count = 0;
    return add_retired(field->a, of, entries, count);
}

/* A cause that cannot be asked for has one entry, with nothing known but the cause. */
LISTER(list_all_retired) {
    *entries = NULL, *count = 0;
    for (unsigned cause = 0; cause < NVML_PAGE_RETIREMENT_CAUSE_COUNT; cause++) {
        nvmlReturn_t result = add_retired(cause, of, entries, count);
        if (!result) continue;
        struct subject *entry = add(of, entries, count);
        entry->parts[ADDRESS] = entry->parts[RETIRED_AT] = -1, entry->parts[CAUSE] = cause;
        entry->why_unknown = result;
    }
    return NVML_SUCCESS;
}

LISTER(list_memory_clocks) {
    unsigned clocks[MOST], found = MOST;
    nvmlReturn_t result = CALL(nvmlDeviceGetSupportedMemoryClocks, of->device, &found, clocks);
    *entries = NULL, *count = 0;
    for (unsigned n = 0; !result && n < found; n++)
        add(of, entries, count)->parts[MEMORY_CLOCK] = clocks[n];
    return result;
}

static nvmlReturn_t add_graphics_clocks(const struct subject *of, struct subject **entries,
                                        unsigned *count) {
    unsigned clocks[MOST], found = MOST, memory = of->parts[MEMORY_CLOCK];
    nvmlReturn_t result =
        CALL(nvmlDeviceGetSupportedGraphicsClocks, of->device, memory, &found, clocks);
    for (unsigned n = 0; !result && n < found; n++)
        add(of, entries, count)->parts[GRAPHICS_CLOCK] = clocks[n];
    return result;
}

/* Those that go with the memory clock which `of` is. */
LISTER(list_graphics_clocks) {
    *entries = NULL, *count = 0;
    return add_graphics_clocks(of, entries, count);
}

static nvmlReturn_t list_pairs(unsigned most, const struct subject *of, struct subject **entries,
                               unsigned *count) {
    struct subject *memory;
    unsigned found;
    nvmlReturn_t result = list_memory_clocks(NULL, of, &memory, &found);
    *entries = NULL, *count = 0;
    for (unsigned n = 0; !result && n < found && n < most; n++)
        result = add_graphics_clocks(&memory[n], entries, count);
    free(memory);
    return result;
}

LISTER(list_clock_pairs) { return list_pairs(MOST, of, entries, count); }
LISTER(list_fastest_pairs) { return list_pairs(1, of, entries, count); }

LISTER(list_mig_devices) {
    unsigned most = 0;
    nvmlDevice_t device;
    *entries = NULL, *count = 0;
    CALL(nvmlDeviceGetMaxMigDeviceCount, of->device, &most);
    for (unsigned n = 0; n < most; n++) {
        if (CALL(nvmlDeviceGetMigDeviceHandleByIndex, of->device, n, &device)) continue;
        struct subject *entry = add(of, entries, count);
        entry->device = device, entry->parts[MIG_INDEX] = n;
    }
    return NVML_SUCCESS;
}

LISTER(list_itself) {
    *entries = NULL, *count = 0;
    add(of, entries, count);
    return NVML_SUCCESS;
}
