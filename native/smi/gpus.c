/* Find the GPUs that -i names, and the processes on one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "smi.h"

static nvmlReturn_t find(const char *id, unsigned total, nvmlDevice_t *handle) {
    char *end;
    unsigned long index = strtoul(id, &end, 10);
    if (!*end && end > id && index < total) return CALL(nvmlDeviceGetHandleByIndex_v2, index, handle);
    if (strchr(id, ':')) return CALL(nvmlDeviceGetHandleByPciBusId_v2, id, handle);
    nvmlReturn_t result = CALL(nvmlDeviceGetHandleByUUID, id, handle);
    return result == NVML_ERROR_NOT_FOUND ? CALL(nvmlDeviceGetHandleBySerial, id, handle) : result;
}

/* A GPU that cannot be reached gets a line, and the others are still shown. */
static unsigned add(const char *id, unsigned total, struct gpu *gpus, unsigned count) {
    struct gpu gpu;
    nvmlReturn_t result = find(id, total, &gpu.handle);
    if (!result) result = CALL(nvmlDeviceGetIndex, gpu.handle, &gpu.index);
    if (result == NVML_ERROR_NOT_FOUND || result == NVML_ERROR_INVALID_ARGUMENT) {
        puts("No devices were found");
        exit(NVML_ERROR_NOT_FOUND);
    }
    if (result) {
        printf("Unable to determine the device handle for GPU %s: %s%s\n", id,
               CALL(nvmlErrorString, result),
               result == NVML_ERROR_GPU_IS_LOST ? ".  Reboot the system to recover this GPU" : "");
        note_failure(result);
        return count;
    }
    for (unsigned n = 0; n < count; n++)
        if (gpus[n].handle == gpu.handle) return count;
    if (count < total) gpus[count++] = gpu;
    return count;
}

/* `ids` is a comma-separated list of indexes, UUIDs, serials and PCI addresses, or null for all. */
unsigned choose_gpus(char *ids, struct gpu **gpus) {
    unsigned total = 0, count = 0;
    note_failure(CALL(nvmlDeviceGetCount_v2, &total));
    *gpus = allocate(total, sizeof **gpus);
    if (ids) {
        while (ids) count = add(strsep(&ids, ","), total, *gpus, count);
        return count;
    }
    unsigned index = 0;
    do {
        char id[16];
        snprintf(id, sizeof id, "%u", index);
        count = add(id, total, *gpus, count);
    } while (++index < total);
    return count;
}

static unsigned fetch(process_getter *getter, struct gpu gpu, nvmlProcessInfo_v2_t **infos) {
    for (unsigned count = 0;; free(*infos)) {
        *infos = allocate(count, sizeof **infos);
        nvmlReturn_t result = getter(gpu.handle, &count, *infos);
        if (result == NVML_ERROR_GPU_IS_LOST) note_failure(result);
        if (result != NVML_ERROR_INSUFFICIENT_SIZE) return result ? 0 : count;
    }
}

static struct process describe(nvmlProcessInfo_v2_t info, const char *type) {
    struct process process = {info.pid, whole_mib(info.usedGpuMemory), type, ""};
    if (CALL(nvmlSystemGetProcessName, info.pid, process.name, sizeof process.name))
        strcpy(process.name, "[Not Found]");
    return process;
}

unsigned list_processes(struct gpu gpu, bool with_graphics, struct process **processes) {
    nvmlProcessInfo_v2_t *compute, *graphics = NULL;
    unsigned computing = fetch(function_named("nvmlDeviceGetComputeRunningProcesses_v3"), gpu, &compute);
    unsigned drawing = 0, count = 0;
    if (with_graphics)
        drawing = fetch(function_named("nvmlDeviceGetGraphicsRunningProcesses_v3"), gpu, &graphics);
    *processes = allocate(computing + drawing, sizeof **processes);
    for (; count < computing; count++) (*processes)[count] = describe(compute[count], "C");
    for (unsigned n = 0; n < drawing; n++) {
        unsigned same = 0;
        while (same < computing && compute[same].pid != graphics[n].pid) same++;
        if (same < computing)
            (*processes)[same].type = "C+G";
        else
            (*processes)[count++] = describe(graphics[n], "G");
    }
    free(compute);
    free(graphics);
    return count;
}
