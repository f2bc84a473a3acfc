/* Drain a GPU, remove it and find it again. The agent does the last two, as the kernel would. */
#include "../core/agent.h"
#include "../core/change.h"
#include "../core/visibility.h"

/* Point the view at the GPU with an address, even one that is draining or lost, and store its
 * index. */
static nvmlReturn_t select_by_address(struct view *view, const nvmlPciInfo_t *pci,
                                      unsigned *index) {
    struct list gpus = gpus_of(view);
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        bool matches = gpu->pci_domain == pci->domain && gpu->pci_bus == pci->bus &&
                       gpu->pci_slot == pci->device;
        if (!matches || !decaf_is_reachable(gpu)) continue;
        view->gpu = gpu;
        *index = n;
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceQueryDrainState(nvmlPciInfo_t *pci, unsigned *out) {
    unsigned index;
    ANSWER_NODE(pci && out,
                FIRST_ERROR(select_by_address(view, pci, &index), PUT(out, view->gpu->draining)));
}

/* Set the drain state. As in the driver, persistence mode holds the GPU. */
static nvmlReturn_t drain(const struct view *view, unsigned state) {
    struct decaf_gpu *gpu = edit_gpu(view, SETTINGS);
    if (state && gpu->persistence_mode == 1) return NVML_ERROR_IN_USE;
    decaf_record_caller(view);
    return SET(draining, state);
}

nvmlReturn_t nvmlDeviceModifyDrainState(nvmlPciInfo_t *pci, unsigned state) {
    unsigned index;
    CHANGE_NODE(pci && state <= 1,
                FIRST_ERROR(select_by_address(view, pci, &index), drain(view, state)));
}

static nvmlReturn_t index_by_address(const nvmlPciInfo_t *pci, unsigned *index) {
    ANSWER_NODE(pci, select_by_address(view, pci, index));
}

/* Have the agent take a step, which is not supported without one. */
static nvmlReturn_t run_in_agent(const char *request, unsigned number) {
    int answer = decaf_request(request, number);
    return answer == NO_AGENT ? NVML_ERROR_NOT_SUPPORTED : (nvmlReturn_t)answer;
}

/* `leaves_the_bus` is NVML_DETACH_GPU_REMOVE. Otherwise the GPU is only unbound. */
nvmlReturn_t nvmlDeviceRemoveGpu_v2(nvmlPciInfo_t *pci, unsigned leaves_the_bus, unsigned link) {
    unsigned index = 0;
    bool valid = leaves_the_bus <= 1 && link <= 1;
    nvmlReturn_t result = index_by_address(valid ? pci : NULL, &index);
    if (result) return result;
    return run_in_agent(leaves_the_bus ? "remove" : "unbind", index);
}

nvmlReturn_t nvmlDeviceRemoveGpu(nvmlPciInfo_t *pci) { return nvmlDeviceRemoveGpu_v2(pci, 0, 0); }

static nvmlReturn_t check_call(bool valid) { ANSWER_NODE(valid, NVML_SUCCESS); }

/* An address of all zeros stands for the whole bus. */
nvmlReturn_t nvmlDeviceDiscoverGpus(nvmlPciInfo_t *pci) {
    return FIRST_ERROR(check_call(pci),
                       run_in_agent("discover", pci->domain << 16 | pci->bus << 8 | pci->device));
}
