/* The processes that the profile puts on a GPU. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "answer.h"

typedef const volatile struct decaf_process process_t;

static struct list processes_of(const struct view *view, gpu_t *gpu) {
    return list_at(view, gpu->processes, sizeof(process_t));
}

/* A version 1 record is the start of a later one. */
static nvmlReturn_t put_processes(const struct view *view, int64_t type, size_t size, unsigned room,
                                  unsigned *count, char *out) {
    struct list all = processes_of(view, view->gpu);
    unsigned found = 0;
    for (unsigned n = 0; n < all.count; n++) {
        process_t *process = entry(all, n);
        nvmlProcessInfo_v2_t info = {process->pid, (uint64_t)process->used_memory_mib << 20,
                                     NO_INSTANCE, NO_INSTANCE};
        if (!(process->type & type)) continue;
        if (found < room) memcpy(out + found * size, &info, size);
        found++;
    }
    return put_count(count, found, room);
}

#define PROCESS_GETTER(name, record, type)                                                         \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, record *out) {                         \
        unsigned room = room_in(count, out);                                                       \
        ANSWER(READING, device, count,                                                             \
               put_processes(view, type, sizeof *out, room, count, (char *)out))                   \
    }
#define PROCESS_GETTERS(name, type)                                                                \
    PROCESS_GETTER(name, nvmlProcessInfo_v1_t, type)                                               \
    PROCESS_GETTER(name##_v2, nvmlProcessInfo_v2_t, type)                                          \
    PROCESS_GETTER(name##_v3, nvmlProcessInfo_v2_t, type)

PROCESS_GETTERS(nvmlDeviceGetComputeRunningProcesses, DECAF_PROCESS_TYPE_C)
PROCESS_GETTERS(nvmlDeviceGetGraphicsRunningProcesses, DECAF_PROCESS_TYPE_G)
PROCESS_GETTERS(nvmlDeviceGetMPSComputeRunningProcesses, 0)

static nvmlReturn_t put_samples(const struct view *view, unsigned long long last_seen, unsigned room,
                                unsigned *count, nvmlProcessUtilizationSample_t *out) {
    struct list all = processes_of(view, view->gpu);
    unsigned long long now = wall_clock_us();
    if (!all.count || now <= last_seen) return NVML_ERROR_NOT_FOUND;
    for (unsigned n = 0; n < all.count && all.count <= room; n++) {
        process_t *process = entry(all, n);
        out[n] = (nvmlProcessUtilizationSample_t){
            process->pid,      now, process->sm_util, process->mem_util, process->enc_util,
            process->dec_util,
        };
    }
    return put_count(count, all.count, room);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *out,
                                             unsigned *count, unsigned long long last_seen) {
    unsigned room = room_in(count, out);
    ANSWER(READING, device, count, put_samples(view, last_seen, room, count, out))
}

/* A name is cut to fit, as the driver cuts it. A process with none in the profile may be real. */
static nvmlReturn_t put_name(const struct view *view, unsigned pid, char *out, unsigned size) {
    struct list gpus = gpus_of(view);
    for (unsigned index = 0; index < gpus.count; index++) {
        struct list all = processes_of(view, entry(gpus, index));
        for (unsigned n = 0; n < all.count; n++) {
            process_t *process = entry(all, n);
            struct list name = list_at(view, process->name, 1);
            if (process->pid != pid || !name.count) continue;
            snprintf(out, size, "%.*s", (int)name.count, name.data);
            return NVML_SUCCESS;
        }
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/cmdline", pid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return NVML_ERROR_NOT_FOUND;
    ssize_t length = read(descriptor, out, size - 1);
    close(descriptor);
    out[length > 0 ? length : 0] = '\0';
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *out, unsigned size) {
    ANSWER_NODE(out && size, put_name(view, pid, out, size))
}
