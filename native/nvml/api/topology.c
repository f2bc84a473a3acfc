/* Which CPUs, memory and other GPUs are near a GPU. */
#include <sched.h>

#include "../core/answer.h"
#include "../core/visibility.h"

static nvmlReturn_t put_cpus(const struct view *view, unsigned words, unsigned long *out) {
    struct list cpus = list_at(view, view->gpu->cpus, 8);
    for (unsigned n = 0; n < words; n++)
        out[n] = n < cpus.count ? *(const volatile uint64_t *)list_entry(cpus, n) : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCpuAffinityWithinScope(nvmlDevice_t device, unsigned words,
                                                 unsigned long *out, unsigned scope) {
    ANSWER(FACT, device, out && words && scope <= NVML_AFFINITY_SCOPE_SOCKET,
           put_cpus(view, words, out));
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned words, unsigned long *out) {
    return nvmlDeviceGetCpuAffinityWithinScope(device, words, out, NVML_AFFINITY_SCOPE_NODE);
}

static nvmlReturn_t put_node_mask(uint64_t node, unsigned words, unsigned long *out) {
    for (unsigned n = 0; n < words; n++) out[n] = n == node / 64 ? 1UL << node % 64 : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *out,
                                         unsigned scope) {
    ANSWER(FACT, device, out && words && scope <= NVML_AFFINITY_SCOPE_SOCKET,
           put_node_mask(gpu->numa_node, words, out));
}

/* Only a GPU whose memory is coherent with the CPU's has a NUMA node. */
GETTER(nvmlDeviceGetNumaNodeId, FACT, unsigned,
       only_if(view->node->c2c_enabled == 1, gpu->numa_node))

/* Return the level at which two GPUs' PCIe paths meet. */
static int64_t common_ancestor(gpu_t *one, gpu_t *other) {
    if (one == other) return ABSENT;
    int64_t level = one->topology_default_level;
    if (level != ABSENT) return level;
    if (one->root_complex == other->root_complex) return NVML_TOPOLOGY_HOSTBRIDGE;
    return one->numa_node == other->numa_node ? NVML_TOPOLOGY_NODE : NVML_TOPOLOGY_SYSTEM;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other,
                                                 unsigned *out) {
    ANSWER(GPU_FACT, device, out && is_gpu_handle(other),
           FIRST_ERROR(decaf_select_gpu(view, other), PUT(out, common_ancestor(gpu, view->gpu))));
}

nvmlReturn_t nvmlDeviceOnSameBoard(nvmlDevice_t device, nvmlDevice_t other, int *out) {
    ANSWER(GPU_FACT, device, out && is_gpu_handle(other),
           FIRST_ERROR(decaf_select_gpu(view, other), PUT(out, gpu == view->gpu)));
}

static bool is_near_cpu(const struct view *view, gpu_t *gpu, unsigned cpu) {
    struct list words = list_at(view, gpu->cpus, 8);
    if (cpu / 64 >= words.count) return false;
    uint64_t word = *(const volatile uint64_t *)list_entry(words, cpu / 64);
    return word >> cpu % 64 & 1;
}

/* Store the GPUs within a level of `near` or, if that is null, those beside a CPU. */
static nvmlReturn_t put_gpus(const struct view *view, gpu_t *near, unsigned level_or_cpu,
                             unsigned capacity, unsigned *count, nvmlDevice_t *out) {
    struct list gpus = gpus_of(view);
    unsigned total = 0;
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        bool is_near = near ? gpu != near && common_ancestor(near, gpu) <= level_or_cpu
                            : is_near_cpu(view, gpu, level_or_cpu);
        if (!is_near || !decaf_is_visible(gpu)) continue;
        if (total < capacity) out[total] = &decaf_handles[n];
        total++;
    }
    return put_count(count, total, capacity ?: total); /* With no array, it only counts. */
}

nvmlReturn_t nvmlDeviceGetTopologyNearestGpus(nvmlDevice_t device, unsigned level, unsigned *count,
                                              nvmlDevice_t *out) {
    unsigned capacity = capacity_of(count, out);
    ANSWER(GPU_FACT, device, count && level <= NVML_TOPOLOGY_SYSTEM && level % 10 == 0,
           put_gpus(view, gpu, level, capacity, count, out));
}

nvmlReturn_t nvmlSystemGetTopologyGpuSet(unsigned cpu, unsigned *count, nvmlDevice_t *out) {
    unsigned capacity = capacity_of(count, out);
    ANSWER_NODE(count, put_gpus(view, NULL, cpu, capacity, count, out));
}

/* Return whether a GPU has an active link to a switch, or to the other GPU. */
static bool has_link_to(const struct view *view, gpu_t *gpu, gpu_t *other) {
    struct list links = list_at(view, gpu->links, sizeof(link_t));
    for (unsigned n = 0; n < links.count; n++) {
        link_t *link = list_entry(links, n);
        if (link->active && (link->peer_type == NVML_NVLINK_DEVICE_TYPE_SWITCH ||
                             link->peer_bus_id == other->pci_bus_id))
            return true;
    }
    return false;
}

static unsigned peer_status(const struct view *view, gpu_t *one, gpu_t *other,
                            unsigned capability) {
    bool needs_nvlink =
        capability == NVML_P2P_CAPS_INDEX_NVLINK || capability == NVML_P2P_CAPS_INDEX_ATOMICS;
    bool works =
        one->mig_mode_current != 1 && other->mig_mode_current != 1 &&
        (!needs_nvlink || (has_link_to(view, one, other) && has_link_to(view, other, one)));
    return works || one == other ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t other, unsigned capability,
                                    unsigned *out) {
    ANSWER(GPU_FACT, device,
           out && is_gpu_handle(other) && capability < NVML_P2P_CAPS_INDEX_UNKNOWN,
           FIRST_ERROR(decaf_select_gpu(view, other),
                       PUT(out, peer_status(view, gpu, view->gpu, capability))));
}

/* Let the calling thread run on the GPU's CPUs, or on all. */
static nvmlReturn_t bind_thread(nvmlDevice_t device, bool to_every_cpu) {
    unsigned long cpus[128];
    nvmlReturn_t result = nvmlDeviceGetCpuAffinity(device, COUNT(cpus), cpus);
    if (to_every_cpu) memset(cpus, 0xFF, sizeof cpus);
    return FIRST_ERROR(result, SUPPORTED_IF(!sched_setaffinity(0, sizeof cpus, (cpu_set_t *)cpus)));
}

nvmlReturn_t nvmlDeviceSetCpuAffinity(nvmlDevice_t device) { return bind_thread(device, false); }
nvmlReturn_t nvmlDeviceClearCpuAffinity(nvmlDevice_t device) { return bind_thread(device, true); }
