/* The lists that a GPU has. Each leaves its entries for the caller to free, even if it fails. */
#include "fields.h"

#define LISTER(name)                                                                               \
    nvmlReturn_t name(__attribute__((unused)) const struct field *field,                           \
                      const struct subject *subject, struct subject **entries, unsigned *count)
#define MAX_ENTRIES 4096 /* More than NVML keeps of anything here. */

/* Append an entry that starts as a copy of its parent's device and parts, and return it. */
static struct subject *append_entry(const struct subject *subject, struct subject **entries,
                                    unsigned *count) {
    bool is_full = (*count & (*count - 1)) == 0; /* The array doubles at each power of two. */
    if (is_full) {
        struct subject *larger = allocate(2 * *count, sizeof *larger);
        if (*count) memcpy(larger, *entries, *count * sizeof *larger);
        free(*entries);
        *entries = larger;
    }
    struct subject *entry = &(*entries)[(*count)++];
    entry->device = subject->device;
    memcpy(entry->parts, subject->parts, sizeof subject->parts);
    return entry;
}

static long long known_id(unsigned id) { return id == NO_INSTANCE ? -1 : (long long)id; }

/* Append the processes that a getter lists. A process's type is 1 for compute and 2 for graphics,
 * or their sum. */
static nvmlReturn_t add_processes(const char *getter, unsigned type, const struct subject *subject,
                                  struct subject **entries, unsigned *count) {
    static nvmlProcessInfo_v2_t infos[MAX_ENTRIES];
    unsigned listed = MAX_ENTRIES;
    unsigned earlier = *count;
    nvmlReturn_t result =
        ((process_getter *)function_named(getter))(subject->device, &listed, infos);
    for (nvmlProcessInfo_v2_t *info = infos; !result && info < infos + listed; info++) {
        unsigned match = 0;
        while (match < earlier && (*entries)[match].parts[PID] != info->pid) match++;
        if (match < earlier) {
            (*entries)[match].parts[PROCESS_TYPE] += type;
            continue;
        }
        struct subject *entry = append_entry(subject, entries, count);
        entry->parts[PID] = info->pid;
        entry->parts[PROCESS_TYPE] = type;
        entry->parts[USED_MEMORY] = info->usedGpuMemory;
        entry->parts[GPU_INSTANCE] = known_id(info->gpuInstanceId);
        entry->parts[COMPUTE_INSTANCE] = known_id(info->computeInstanceId);
        if (CALL(nvmlSystemGetProcessName, info->pid, entry->name, sizeof entry->name))
            strcpy(entry->name, "[Not Found]");
    }
    return result == NVML_ERROR_GPU_IS_LOST ? note_failure(result) : result;
}

LISTER(list_compute_processes) {
    *entries = NULL;
    *count = 0;
    return add_processes("nvmlDeviceGetComputeRunningProcesses_v3", 1, subject, entries, count);
}

LISTER(list_processes) {
    return FIRST_ERROR(
        list_compute_processes(field, subject, entries, count),
        add_processes("nvmlDeviceGetGraphicsRunningProcesses_v3", 2, subject, entries, count));
}

/* List the accounted processes. With accounting off there are none. */
LISTER(list_accounted) {
    static unsigned pids[MAX_ENTRIES];
    unsigned listed = MAX_ENTRIES;
    nvmlAccountingStats_t stats;
    nvmlReturn_t result = CALL(nvmlDeviceGetAccountingPids, subject->device, &listed, pids);
    *entries = NULL;
    *count = 0;
    for (unsigned n = 0; !result && n < listed; n++) {
        if (CALL(nvmlDeviceGetAccountingStats, subject->device, pids[n], &stats)) continue;
        long long *parts = append_entry(subject, entries, count)->parts;
        parts[PID] = pids[n];
        parts[USED_MEMORY] = stats.maxMemoryUsage;
        parts[GPU_UTILIZATION] = stats.gpuUtilization;
        parts[MEMORY_UTILIZATION] = stats.memoryUtilization;
        parts[RUN_TIME] = stats.time;
        parts[IS_RUNNING] = stats.isRunning;
    }
    return result == NVML_ERROR_NOT_SUPPORTED ? NVML_SUCCESS : result;
}

static nvmlReturn_t add_retired(unsigned cause, const struct subject *subject,
                                struct subject **entries, unsigned *count) {
    static unsigned long long addresses[MAX_ENTRIES], times[MAX_ENTRIES];
    unsigned listed = MAX_ENTRIES;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetRetiredPages_v2, subject->device, cause, &listed, addresses, times);
    for (unsigned n = 0; !result && n < listed; n++) {
        long long *parts = append_entry(subject, entries, count)->parts;
        parts[ADDRESS] = addresses[n];
        parts[RETIRED_AT] = times[n];
        parts[CAUSE] = cause;
    }
    return result;
}

/* List the pages that were retired for the cause `a`. */
LISTER(list_retired) {
    *entries = NULL;
    *count = 0;
    return add_retired(field->a, subject, entries, count);
}

/* List the retired pages of every cause. One that cannot be asked for has one entry, with nothing
 * known but the cause. */
LISTER(list_all_retired) {
    *entries = NULL;
    *count = 0;
    for (unsigned cause = 0; cause < NVML_PAGE_RETIREMENT_CAUSE_COUNT; cause++) {
        nvmlReturn_t result = add_retired(cause, subject, entries, count);
        if (!result) continue;
        struct subject *entry = append_entry(subject, entries, count);
        entry->parts[ADDRESS] = -1;
        entry->parts[RETIRED_AT] = -1;
        entry->parts[CAUSE] = cause;
        entry->why_unknown = result;
    }
    return NVML_SUCCESS;
}

LISTER(list_memory_clocks) {
    unsigned clocks[MAX_ENTRIES];
    unsigned listed = MAX_ENTRIES;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetSupportedMemoryClocks, subject->device, &listed, clocks);
    *entries = NULL;
    *count = 0;
    for (unsigned n = 0; !result && n < listed; n++)
        append_entry(subject, entries, count)->parts[MEMORY_CLOCK] = clocks[n];
    return result;
}

static nvmlReturn_t add_graphics_clocks(const struct subject *subject, struct subject **entries,
                                        unsigned *count) {
    unsigned clocks[MAX_ENTRIES];
    unsigned listed = MAX_ENTRIES;
    unsigned memory = subject->parts[MEMORY_CLOCK];
    nvmlReturn_t result =
        CALL(nvmlDeviceGetSupportedGraphicsClocks, subject->device, memory, &listed, clocks);
    for (unsigned n = 0; !result && n < listed; n++)
        append_entry(subject, entries, count)->parts[GRAPHICS_CLOCK] = clocks[n];
    return result;
}

/* List the graphics clocks that go with the memory clock which `subject` is. */
LISTER(list_graphics_clocks) {
    *entries = NULL;
    *count = 0;
    return add_graphics_clocks(subject, entries, count);
}

/* List the pairs of clocks for the first `maximum` memory clocks. */
static nvmlReturn_t list_pairs(unsigned maximum, const struct subject *subject,
                               struct subject **entries, unsigned *count) {
    struct subject *memory;
    unsigned listed;
    nvmlReturn_t result = list_memory_clocks(NULL, subject, &memory, &listed);
    *entries = NULL;
    *count = 0;
    for (unsigned n = 0; !result && n < listed && n < maximum; n++)
        result = add_graphics_clocks(&memory[n], entries, count);
    free(memory);
    return result;
}

LISTER(list_clock_pairs) { return list_pairs(MAX_ENTRIES, subject, entries, count); }
LISTER(list_fastest_pairs) { return list_pairs(1, subject, entries, count); }

LISTER(list_mig_devices) {
    unsigned maximum = 0;
    nvmlDevice_t device;
    *entries = NULL;
    *count = 0;
    CALL(nvmlDeviceGetMaxMigDeviceCount, subject->device, &maximum);
    for (unsigned n = 0; n < maximum; n++) {
        if (CALL(nvmlDeviceGetMigDeviceHandleByIndex, subject->device, n, &device)) continue;
        struct subject *entry = append_entry(subject, entries, count);
        entry->device = device;
        entry->parts[MIG_INDEX] = n;
    }
    return NVML_SUCCESS;
}

/* List the subject alone, for a query that has one row for each GPU. */
LISTER(list_itself) {
    *entries = NULL;
    *count = 0;
    append_entry(subject, entries, count);
    return NVML_SUCCESS;
}
