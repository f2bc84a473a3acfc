/* Which CPUs, memory and other GPUs are near a GPU. */
#include <sched.h>

#include "readings.h"

static nvmlReturn_t put_cpus(const struct view *view, unsigned words, unsigned long *out) {
    struct list cpus = list_at(view, view->gpu->cpus, 8);
    for (unsigned n = 0; n < words; n++)
        out[n] = n < cpus.count ? *(const volatile uint64_t *)entry(cpus, n) : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCpuAffinityWithinScope(nvmlDevice_t device, unsigned words,
                                                 unsigned long *out, unsigned scope) {
    ANSWER(FACT, device, out && words && scope <= NVML_AFFINITY_SCOPE_SOCKET,
           put_cpus(view, words, out))
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned words, unsigned long *out) {
    return nvmlDeviceGetCpuAffinityWithinScope(device, words, out, NVML_AFFINITY_SCOPE_NODE);
}

static nvmlReturn_t put_node(uint64_t node, unsigned words, unsigned long *out) {
    for (unsigned n = 0; n < words; n++) out[n] = n == node / 64 ? 1UL << node % 64 : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *out,
                                         unsigned scope) {
    ANSWER(FACT, device, out && words && scope <= NVML_AFFINITY_SCOPE_SOCKET,
           put_node(gpu->numa_node, words, out))
}

/* Only a GPU whose memory is coherent with the CPU's has a NUMA node. */
GETTER(nvmlDeviceGetNumaNodeId, FACT, unsigned,
       only_if(view->node->c2c_enabled == 1, gpu->numa_node))

static int64_t common_ancestor(gpu_t *one, gpu_t *other) {
    if (one == other) return ABSENT;
    return or_else(one->topology_default_level,
                   one->root_complex == other->root_complex ? NVML_TOPOLOGY_HOSTBRIDGE
                   : one->numa_node == other->numa_node     ? NVML_TOPOLOGY_NODE
                                                            : NVML_TOPOLOGY_SYSTEM);
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other,
                                                 unsigned *out) {
    ANSWER(WHOLE, device, out && is_handle(other),
           decaf_select_gpu(view, other) ?: PUT(out, common_ancestor(gpu, view->gpu)))
}

nvmlReturn_t nvmlDeviceOnSameBoard(nvmlDevice_t device, nvmlDevice_t other, int *out) {
    ANSWER(WHOLE, device, out && is_handle(other),
           decaf_select_gpu(view, other) ?: PUT(out, gpu == view->gpu))
}

/* The GPUs within `level` of `near` or, if that is null, those beside a CPU. */
static nvmlReturn_t put_gpus(const struct view *view, gpu_t *near, unsigned level_or_cpu,
                             unsigned room, unsigned *count, nvmlDevice_t *out) {
    struct list gpus = gpus_of(view);
    unsigned found = 0, word = level_or_cpu / 64;
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = entry(gpus, n);
        struct list cpus = list_at(view, gpu->cpus, 8);
        bool wanted =
            near ? gpu != near && common_ancestor(near, gpu) <= level_or_cpu
                 : word < cpus.count &&
                       *(const volatile uint64_t *)entry(cpus, word) >> level_or_cpu % 64 & 1;
        if (wanted && decaf_is_visible(gpu) && found++ < room) out[found - 1] = &decaf_handles[n];
    }
    return put_count(count, found, room ?: found); /* No room asks for the number. */
}

nvmlReturn_t nvmlDeviceGetTopologyNearestGpus(nvmlDevice_t device, unsigned level, unsigned *count,
                                              nvmlDevice_t *out) {
    unsigned room = room_in(count, out);
    ANSWER(WHOLE, device, count && level <= NVML_TOPOLOGY_SYSTEM && level % 10 == 0,
           put_gpus(view, gpu, level, room, count, out))
}

nvmlReturn_t nvmlSystemGetTopologyGpuSet(unsigned cpu, unsigned *count, nvmlDevice_t *out) {
    unsigned room = room_in(count, out);
    ANSWER_NODE(count, put_gpus(view, NULL, cpu, room, count, out))
}

/* Whether a GPU has an active link to a switch, or to the other GPU. */
static bool reaches(const struct view *view, gpu_t *gpu, gpu_t *other) {
    struct list links = list_at(view, gpu->links, sizeof(link_t));
    for (unsigned n = 0; n < links.count; n++) {
        link_t *link = entry(links, n);
        if (link->active && (link->peer_type == NVML_NVLINK_DEVICE_TYPE_SWITCH ||
                             link->peer_bus_id == other->pci_bus_id))
            return true;
    }
    return false;
}

static unsigned peer_status(const struct view *view, gpu_t *one, gpu_t *other, unsigned capability) {
    bool needs_nvlink =
        capability == NVML_P2P_CAPS_INDEX_NVLINK || capability == NVML_P2P_CAPS_INDEX_ATOMICS;
    bool works = one->mig_mode_current != 1 && other->mig_mode_current != 1 &&
                 (!needs_nvlink || (reaches(view, one, other) && reaches(view, other, one)));
    return works || one == other ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t other, unsigned capability,
                                    unsigned *out) {
    ANSWER(WHOLE, device, out && is_handle(other) && capability < NVML_P2P_CAPS_INDEX_UNKNOWN,
           decaf_select_gpu(view, other) ?: PUT(out, peer_status(view, gpu, view->gpu, capability)))
}

static nvmlReturn_t bind_thread(nvmlDevice_t device, bool to_every_cpu) {
    unsigned long cpus[128];
    nvmlReturn_t result = nvmlDeviceGetCpuAffinity(device, COUNT(cpus), cpus);
    if (to_every_cpu) memset(cpus, 0xFF, sizeof cpus);
    return result ?: NEEDS(!sched_setaffinity(0, sizeof cpus, (cpu_set_t *)cpus));
}

nvmlReturn_t nvmlDeviceSetCpuAffinity(nvmlDevice_t device) { return bind_thread(device, false); }
nvmlReturn_t nvmlDeviceClearCpuAffinity(nvmlDevice_t device) { return bind_thread(device, true); }
