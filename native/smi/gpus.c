/* Find the GPUs that -i names. */
#include "fields.h"

typedef nvmlReturn_t address_finder(unsigned index, char *out, unsigned size);

static bool is_index(const char *id, unsigned total, unsigned *index) {
    return to_number(id, index) && *index < total;
}

static nvmlReturn_t find(const char *id, unsigned total, nvmlDevice_t *handle) {
    unsigned index;
    if (is_index(id, total, &index)) return CALL(nvmlDeviceGetHandleByIndex_v2, index, handle);
    if (strchr(id, ':')) return CALL(nvmlDeviceGetHandleByPciBusId_v2, id, handle);
    nvmlReturn_t result = CALL(nvmlDeviceGetHandleByUUID, id, handle);
    return result == NVML_ERROR_NOT_FOUND ? CALL(nvmlDeviceGetHandleBySerial, id, handle) : result;
}

/* -L has the address alone. The rest have the id and, after an index, the address. */
static void print_unreachable(const char *id, unsigned total, nvmlReturn_t result, bool is_list) {
    char address[TEXT_SIZE] = "";
    unsigned index;
    void *call;
    if (is_index(id, total, &index) && !private_call(PRIVATE_ADDRESS, &call))
        ((address_finder *)call)(index, address, sizeof address);
    fputs("Unable to determine the device handle for ", stdout);
    if (is_list)
        printf("gpu %s", *address ? address : id);
    else
        printf("GPU%s%s%s", id, *address ? ": " : "", address);
    printf(": %s%s\n", CAUSE(result),
           result == NVML_ERROR_GPU_IS_LOST ? ".  Reboot the system to recover this GPU" : "");
}

/* A GPU that cannot be reached gets a line, and the others are still shown. */
static void add(const char *id, unsigned total, struct gpus *gpus, gpu_printer *list) {
    struct gpu gpu;
    nvmlReturn_t result = find(id, total, &gpu.handle);
    /* An index needs no call on the GPU, which may be hung. */
    if (!result && !is_index(id, total, &gpu.index))
        result = CALL(nvmlDeviceGetIndex, gpu.handle, &gpu.index);
    if (result == NVML_ERROR_NOT_FOUND || result == NVML_ERROR_INVALID_ARGUMENT) {
        puts("No devices were found");
        exit(NVML_ERROR_NOT_FOUND);
    }
    if (note_failure(result)) {
        print_unreachable(id, total, result, list);
        return;
    }
    for (unsigned n = 0; n < gpus->count; n++)
        if (gpus->each[n].handle == gpu.handle) return;
    if (gpus->count < total) gpus->each[gpus->count++] = gpu;
    if (list) list(gpu);
}

/* Without a word. With no ids, it asks about all. */
bool reaches_gpus(const char *ids) {
    unsigned total = 0;
    nvmlDevice_t handle;
    CALL(nvmlDeviceGetCount_v2, &total);
    for (const char *rest = ids; rest; rest = after_comma(rest))
        if (find(before_comma(rest).text, total, &handle)) return false;
    for (unsigned index = 0; !ids && index < total; index++)
        if (CALL(nvmlDeviceGetHandleByIndex_v2, index, &handle)) return false;
    return true;
}

/* `list` gets each GPU as it is found, so that one which is lost keeps its place among them. */
struct gpus list_gpus(const char *ids, gpu_printer *list) {
    unsigned total = 0, index = 0;
    char id[TEXT_SIZE];
    note_failure(CALL(nvmlDeviceGetCount_v2, &total));
    struct gpus gpus = {allocate(total, sizeof *gpus.each), 0};
    for (const char *rest = ids; rest; rest = after_comma(rest))
        add(before_comma(rest).text, total, &gpus, list);
    while (!ids && (index < total || !index)) {
        snprintf(id, sizeof id, "%u", index++);
        add(id, total, &gpus, list);
    }
    return gpus;
}

/* `ids` is a comma-separated list of indexes, UUIDs, serials and PCI addresses, or null for all. */
struct gpus choose_gpus(const char *ids) { return list_gpus(ids, NULL); }

void print_gpu_line(struct gpu gpu) {
    printf("GPU %u: %s (UUID: %s)\n", gpu.index, cell("name", gpu.handle, "").text,
           cell("uuid", gpu.handle, "").text);
}

bool has_mig_on(nvmlDevice_t gpu) { return number_of("mig.mode.current", gpu, 0); }
