/* The processes on a GPU. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "mig.h"
#include "readings.h"

/* Whether a process is in a GPU instance and a compute instance. ABSENT stands for any. */
static bool is_in(process_t *process, int64_t instance, int64_t compute) {
    return (instance == ABSENT || process->gpu_instance_id == instance) &&
           (compute == ABSENT || process->compute_instance_id == compute);
}

bool decaf_runs_on(const struct view *view, int64_t instance, int64_t compute) {
    struct list all = processes_of(view, view->gpu);
    for (unsigned n = 0; n < all.count; n++)
        if (is_in(entry(all, n), instance, compute)) return true;
    return false;
}

uint64_t decaf_instance_used_bytes(const struct view *view, unsigned id) {
    struct list all = processes_of(view, view->gpu);
    uint64_t used = 0;
    for (unsigned n = 0; n < all.count; n++)
        if (is_in(entry(all, n), id, ABSENT)) used += ((process_t *)entry(all, n))->used_memory_mib;
    return used << 20;
}

/* Records are `size` apart, and each version's is the start of the next's. */
nvmlReturn_t decaf_put_processes(const struct view *view, nvmlDevice_t device, int64_t type,
                                 size_t size, unsigned room, unsigned *count, void *out) {
    struct list all = processes_of(view, view->gpu);
    unsigned found = 0;
    for (unsigned n = 0; n < all.count; n++) {
        process_t *process = entry(all, n);
        nvmlProcessDetail_v1_t info = {process->pid, (uint64_t)process->used_memory_mib << 20,
                                       or_else(process->gpu_instance_id, NO_INSTANCE),
                                       or_else(process->compute_instance_id, NO_INSTANCE), 0};
        bool here =
            is_handle(device) || is_in(process, instance_id_in(device), compute_id_in(device));
        if (!here || !(process->type & type)) continue;
        if (found < room) memcpy((char *)out + found * size, &info, clamp(size, 0, sizeof info));
        found++;
    }
    return put_count(count, found, room);
}

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device,
                                                   nvmlProcessDetailList_v1_t *out) {
    static const int64_t types[] = {DECAF_PROCESS_TYPE_C, DECAF_PROCESS_TYPE_G, 0};
    unsigned room = out ? room_in(&out->numProcArrayEntries, out->procArray) : 0;
    ANSWER(SHARE, device, out,
           IF_VERSION(out, 1,
                      CHECK(out->mode < COUNT(types))
                          ?: decaf_put_processes(view, device, types[out->mode],
                                                 sizeof *out->procArray, room,
                                                 &out->numProcArrayEntries, out->procArray)))
}

#define PROCESS_GETTER(name, record, type)                                                         \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, record *out) {                         \
        unsigned room = room_in(count, out);                                                       \
        ANSWER(SHARE, device, count,                                                               \
               decaf_put_processes(view, device, type, sizeof *out, room, count, out))             \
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

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
                                             nvmlProcessUtilizationSample_t *out, unsigned *count,
                                             unsigned long long last_seen) {
    unsigned room = room_in(count, out);
    ANSWER(READING, device, count, put_samples(view, last_seen, room, count, out))
}

static nvmlReturn_t put_engines(const struct view *view, unsigned room,
                                nvmlProcessesUtilizationInfo_v1_t *out) {
    struct list all = processes_of(view, view->gpu);
    unsigned long long now = wall_clock_us();
    if (!all.count || now <= out->lastSeenTimeStamp) return NVML_ERROR_NOT_FOUND;
    for (unsigned n = 0; n < all.count && all.count <= room; n++) {
        process_t *it = entry(all, n);
        out->procUtilArray[n] = (nvmlProcessUtilizationInfo_v1_t){
            now, it->pid, it->sm_util, it->mem_util, it->enc_util, it->dec_util, 0, 0};
    }
    return put_count(&out->processSamplesCount, all.count, room);
}

nvmlReturn_t nvmlDeviceGetProcessesUtilizationInfo(nvmlDevice_t device,
                                                   nvmlProcessesUtilizationInfo_v1_t *out) {
    unsigned room = out ? room_in(&out->processSamplesCount, out->procUtilArray) : 0;
    ANSWER(READING, device, out, IF_VERSION(out, 1, put_engines(view, room, out)))
}

/* A name is cut to fit, as the driver cuts it. A process with none in the profile may be real. */
nvmlReturn_t decaf_put_process_name(const struct view *view, unsigned pid, char *out,
                                    unsigned size) {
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
    ANSWER_NODE(out && size, decaf_put_process_name(view, pid, out, size))
}
