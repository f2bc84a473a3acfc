/* Which CPUs, memory and other GPUs are near a GPU. */
#include "answer.h"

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
GETTER(nvmlDeviceGetNumaNodeId, FACT, unsigned, only_if(view->node->c2c_enabled == 1, gpu->numa_node))

static int64_t common_ancestor(gpu_t *one, gpu_t *other) {
    if (one == other) return ABSENT;
    return or_else(one->topology_default_level,
                   one->root_complex == other->root_complex ? NVML_TOPOLOGY_HOSTBRIDGE
                   : one->numa_node == other->numa_node     ? NVML_TOPOLOGY_NODE
                                                            : NVML_TOPOLOGY_SYSTEM);
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other,
                                                 unsigned *out) {
    ANSWER(FACT, device, out && is_handle(other),
           select_gpu(view, other, FACT) ?: PUT(out, common_ancestor(gpu, view->gpu)))
}
