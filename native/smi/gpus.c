/* Find the GPUs that -i names. */
#include "fields.h"

static nvmlReturn_t find(const char *id, unsigned total, nvmlDevice_t *handle) {
    char *end;
    unsigned long index = strtoul(id, &end, 10);
    if (!*end && end > id && index < total)
        return CALL(nvmlDeviceGetHandleByIndex_v2, index, handle);
    if (strchr(id, ':')) return CALL(nvmlDeviceGetHandleByPciBusId_v2, id, handle);
    nvmlReturn_t result = CALL(nvmlDeviceGetHandleByUUID, id, handle);
    return result == NVML_ERROR_NOT_FOUND ? CALL(nvmlDeviceGetHandleBySerial, id, handle) : result;
}

/* A GPU that cannot be reached gets a line, and the others are still shown. */
static unsigned add(const char *id, unsigned total, struct gpu *gpus, unsigned count) {
    struct gpu gpu;
    nvmlReturn_t result = find(id, total, &gpu.handle);
    /* An index needs no call on the GPU, which may be hung. */
    if (!result && !(to_number(id, &gpu.index) && gpu.index < total))
        result = CALL(nvmlDeviceGetIndex, gpu.handle, &gpu.index);
    if (result == NVML_ERROR_NOT_FOUND || result == NVML_ERROR_INVALID_ARGUMENT) {
        puts("No devices were found");
        exit(NVML_ERROR_NOT_FOUND);
    }
    if (result) {
        printf("Unable to determine the device handle for GPU %s: %s%s\n", id, CAUSE(result),
               result == NVML_ERROR_GPU_IS_LOST ? ".  Reboot the system to recover this GPU" : "");
        note_failure(result);
        return count;
    }
    for (unsigned n = 0; n < count; n++)
        if (gpus[n].handle == gpu.handle) return count;
    if (count < total) gpus[count++] = gpu;
    return count;
}

bool names_gpus(const char *ids) {
    unsigned total = 0;
    nvmlDevice_t handle;
    CALL(nvmlDeviceGetCount_v2, &total);
    for (const char *rest = ids; rest; rest = after_comma(rest))
        if (find(before_comma(rest).text, total, &handle)) return false;
    return true;
}

/* `ids` is a comma-separated list of indexes, UUIDs, serials and PCI addresses, or null for all. */
struct gpus choose_gpus(const char *ids) {
    unsigned total = 0, index = 0;
    char id[TEXT_SIZE];
    note_failure(CALL(nvmlDeviceGetCount_v2, &total));
    struct gpus gpus = {allocate(total, sizeof *gpus.each), 0};
    for (const char *rest = ids; rest; rest = after_comma(rest))
        gpus.count = add(before_comma(rest).text, total, gpus.each, gpus.count);
    while (!ids && (index < total || !index)) {
        snprintf(id, sizeof id, "%u", index++);
        gpus.count = add(id, total, gpus.each, gpus.count);
    }
    return gpus;
}

void print_gpu_line(struct gpu gpu) {
    printf("GPU %u: %s (UUID: %s)\n", gpu.index, cell("name", gpu.handle, "").text,
           cell("uuid", gpu.handle, "").text);
}

bool has_mig_on(nvmlDevice_t gpu) { return number_of("mig.mode.current", gpu, 0); }
