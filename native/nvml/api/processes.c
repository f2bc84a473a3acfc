/* The processes on a GPU. */
#include "processes.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Return whether a process is in a GPU instance and a compute instance. ABSENT stands for any. */
static bool is_in(process_t *process, int64_t instance, int64_t compute) {
    return (instance == ABSENT || process->gpu_instance_id == instance) &&
           (compute == ABSENT || process->compute_instance_id == compute);
}

/* Return whether any process is in a GPU instance and a compute instance. ABSENT stands for any. */
bool decaf_has_processes(const struct view *view, int64_t instance, int64_t compute) {
    struct list processes = processes_of(view, view->gpu);
    for (unsigned n = 0; n < processes.count; n++)
        if (is_in(list_entry(processes, n), instance, compute)) return true;
    return false;
}

uint64_t decaf_instance_used_bytes(const struct view *view, unsigned id) {
    struct list processes = processes_of(view, view->gpu);
    uint64_t used_mib = 0;
    for (unsigned n = 0; n < processes.count; n++) {
        process_t *process = list_entry(processes, n);
        if (is_in(process, id, ABSENT)) used_mib += process->used_memory_mib;
    }
    return used_mib << 20;
}

/* Store a device's processes of one type. Records are `size` apart, and each version's is the start
 * of the next's. */
nvmlReturn_t decaf_put_processes(const struct view *view, nvmlDevice_t device, int64_t type,
                                 size_t size, unsigned capacity, unsigned *count, void *out) {
    struct list processes = processes_of(view, view->gpu);
    unsigned total = 0;
    for (unsigned n = 0; n < processes.count; n++) {
        process_t *process = list_entry(processes, n);
        nvmlProcessDetail_v1_t info = {process->pid, (uint64_t)process->used_memory_mib << 20,
                                       or_else(process->gpu_instance_id, NO_INSTANCE),
                                       or_else(process->compute_instance_id, NO_INSTANCE), 0};
        bool is_on_device =
            is_gpu_handle(device) || is_in(process, instance_id_in(device), compute_id_in(device));
        if (!is_on_device || !(process->type & type)) continue;
        if (total < capacity)
            memcpy((char *)out + total * size, &info, clamp(size, 0, sizeof info));
        total++;
    }
    return put_count(count, total, capacity);
}

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device,
                                                   nvmlProcessDetailList_v1_t *out) {
    static const int64_t types[] = {DECAF_PROCESS_TYPE_C, DECAF_PROCESS_TYPE_G, 0};
    unsigned capacity = out ? capacity_of(&out->numProcArrayEntries, out->procArray) : 0;
    ANSWER(MIG_READING, device, out,
           IF_VERSION(out, 1,
                      FIRST_ERROR(VALID_IF(out->mode < COUNT(types)),
                                  decaf_put_processes(view, device, types[out->mode],
                                                      sizeof *out->procArray, capacity,
                                                      &out->numProcArrayEntries, out->procArray))));
}

#define PROCESS_GETTER(name, record, type)                                                         \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, record *out) {                         \
        unsigned capacity = capacity_of(count, out);                                               \
        ANSWER(MIG_READING, device, count,                                                         \
               decaf_put_processes(view, device, type, sizeof *out, capacity, count, out));        \
    }
#define PROCESS_GETTERS(name, type)                                                                \
    PROCESS_GETTER(name, nvmlProcessInfo_v1_t, type)                                               \
    PROCESS_GETTER(name##_v2, nvmlProcessInfo_v2_t, type)                                          \
    PROCESS_GETTER(name##_v3, nvmlProcessInfo_v2_t, type)

PROCESS_GETTERS(nvmlDeviceGetComputeRunningProcesses, DECAF_PROCESS_TYPE_C)
PROCESS_GETTERS(nvmlDeviceGetGraphicsRunningProcesses, DECAF_PROCESS_TYPE_G)
PROCESS_GETTERS(nvmlDeviceGetMPSComputeRunningProcesses, 0)

/* Store one sample for each process, taken now, if all fit. */
static nvmlReturn_t put_samples(const struct view *view, unsigned long long last_seen,
                                unsigned capacity, unsigned *count,
                                nvmlProcessUtilizationSample_t *out) {
    struct list processes = processes_of(view, view->gpu);
    unsigned long long now = wall_clock_us();
    if (!processes.count || now <= last_seen) return NVML_ERROR_NOT_FOUND;
    for (unsigned n = 0; n < processes.count && processes.count <= capacity; n++) {
        process_t *process = list_entry(processes, n);
        out[n] = (nvmlProcessUtilizationSample_t){
            process->pid,      now, process->sm_util, process->mem_util, process->enc_util,
            process->dec_util,
        };
    }
    return put_count(count, processes.count, capacity);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
                                             nvmlProcessUtilizationSample_t *out, unsigned *count,
                                             unsigned long long last_seen) {
    unsigned capacity = capacity_of(count, out);
    ANSWER(READING, device, count, put_samples(view, last_seen, capacity, count, out));
}

/* Store the same samples in the newer struct, which has more engines. */
static nvmlReturn_t put_engines(const struct view *view, unsigned capacity,
                                nvmlProcessesUtilizationInfo_v1_t *out) {
    struct list processes = processes_of(view, view->gpu);
    unsigned long long now = wall_clock_us();
    if (!processes.count || now <= out->lastSeenTimeStamp) return NVML_ERROR_NOT_FOUND;
    for (unsigned n = 0; n < processes.count && processes.count <= capacity; n++) {
        process_t *process = list_entry(processes, n);
        out->procUtilArray[n] = (nvmlProcessUtilizationInfo_v1_t){now,
                                                                  process->pid,
                                                                  process->sm_util,
                                                                  process->mem_util,
                                                                  process->enc_util,
                                                                  process->dec_util,
                                                                  0,
                                                                  0};
    }
    return put_count(&out->processSamplesCount, processes.count, capacity);
}

nvmlReturn_t nvmlDeviceGetProcessesUtilizationInfo(nvmlDevice_t device,
                                                   nvmlProcessesUtilizationInfo_v1_t *out) {
    unsigned capacity = out ? capacity_of(&out->processSamplesCount, out->procUtilArray) : 0;
    ANSWER(READING, device, out, IF_VERSION(out, 1, put_engines(view, capacity, out)));
}

/* Store a process's name, cut to fit as the driver cuts it. One with no name in the profile may be
 * real, and is looked up in /proc. */
nvmlReturn_t decaf_put_process_name(const struct view *view, unsigned pid, char *out,
                                    unsigned size) {
    struct list gpus = gpus_of(view);
    for (unsigned index = 0; index < gpus.count; index++) {
        struct list processes = processes_of(view, list_entry(gpus, index));
        for (unsigned n = 0; n < processes.count; n++) {
            process_t *process = list_entry(processes, n);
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
    ANSWER_NODE(out && size, decaf_put_process_name(view, pid, out, size));
}
