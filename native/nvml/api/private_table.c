/* The private table of calls that NVIDIA's nvidia-smi asks for.
 *
 * Every entry here was learnt by watching which ones versions 535 and 550 call, and what they
 * print. The others refuse, and write nothing: their arguments are unknown.
 */
#include <stdio.h>

#include "../core/agent.h"
#include "../core/change.h"
#include "../core/hold.h"
#include "../core/reset.h"
#include "enumerate.h"
#include "processes.h"
#include "readings.h"

#define ENTRIES 512

static const unsigned char TABLE_ID[16] = PRIVATE_TABLE_ID;

static nvmlReturn_t not_supported(void) { return NVML_ERROR_NOT_SUPPORTED; }
static nvmlReturn_t succeed(void) { return NVML_SUCCESS; }

#define PRIVATE_GETTER(...) static GETTER(__VA_ARGS__)
#define PRIVATE_TEXT_GETTER(...) static TEXT_GETTER(__VA_ARGS__)

PRIVATE_GETTER(is_primary, FACT, unsigned, gpu->display_active == 1)
PRIVATE_GETTER(can_monitor, FACT, unsigned, true)
PRIVATE_GETTER(host_link_generation, FACT, unsigned, gpu->pcie_host_max_link_gen)
PRIVATE_GETTER(degrees_to_limit, READING, int, decaf_below_limit(gpu, temperature(view)))
PRIVATE_GETTER(addressing_mode, FACT, unsigned, gpu->addressing_mode)
PRIVATE_GETTER(sparse_mode, FACT, unsigned, gpu->sparse_operation_mode)
PRIVATE_TEXT_GETTER(chip_number, gpu->gpu_part_number)

static nvmlReturn_t atomics(nvmlDevice_t device, unsigned out[2]) {
    ANSWER(FACT, device, out,
           FIRST_ERROR(PUT(&out[0], gpu->pcie_atomics_outbound),
                       PUT(&out[1], gpu->pcie_atomics_inbound)));
}

struct named_process {
    nvmlProcessDetail_v1_t detail;
    char name[4096];
};

static nvmlReturn_t put_processes(const struct view *view, nvmlDevice_t device, int64_t type,
                                  unsigned capacity, unsigned *count, struct named_process *out) {
    nvmlReturn_t result =
        decaf_put_processes(view, device, type, sizeof *out, capacity, count, out);
    for (unsigned n = 0; !result && n < *count; n++)
        if (decaf_put_process_name(view, out[n].detail.pid, out[n].name, sizeof out->name))
            strcpy(out[n].name, "[Not Found]");
    return result;
}

#define PROCESS_LIST(name, type)                                                                   \
    static nvmlReturn_t name(nvmlDevice_t device, unsigned *count, struct named_process *out) {    \
        unsigned capacity = capacity_of(count, out);                                               \
        ANSWER(MIG_READING, device, count,                                                         \
               put_processes(view, device, type, capacity, count, out));                           \
    }

PROCESS_LIST(compute_processes, DECAF_PROCESS_TYPE_C)
PROCESS_LIST(graphics_processes, DECAF_PROCESS_TYPE_G)
PROCESS_LIST(mps_processes, 0)

/* A sample of `pmon` names one process for each engine. Version 535 has the first four engines. */
struct process_sample {
    uint64_t timestamp;
    struct {
        uint64_t percent;
        unsigned pid;
        char name[64];
    } engines[6];
};

/* Store one sample, of the busiest processes: where a second would start depends on the version. */
static nvmlReturn_t put_busiest(const struct view *view, unsigned *count,
                                struct process_sample *out) {
    struct list processes = processes_of(view, view->gpu);
    *out = (struct process_sample){.timestamp = wall_clock_us()};
    for (unsigned n = 0; n < processes.count; n++) {
        process_t *process = list_entry(processes, n);
        uint64_t load[] = {process->sm_util, process->mem_util, process->enc_util,
                           process->dec_util};
        for (unsigned engine = 0; engine < COUNT(load); engine++) {
            if (load[engine] <= out->engines[engine].percent) continue;
            out->engines[engine].percent = load[engine];
            out->engines[engine].pid = process->pid;
        }
    }
    return PUT(count, 1);
}

static nvmlReturn_t process_samples(nvmlDevice_t device, uint64_t last_seen, unsigned *value_type,
                                    unsigned *count, struct process_sample *out) {
    bool has_capacity = capacity_of(count, out) > 1;
    (void)last_seen;
    ANSWER(
        READING, device, value_type && has_capacity,
        FIRST_ERROR(put_busiest(view, count, out), PUT(value_type, NVML_VALUE_TYPE_UNSIGNED_INT)));
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t one, nvmlDevice_t other,
                                                 unsigned *out);

/* Store the path between two PCI addresses in `topo -m`, from 0 for PIX to 4 for SYS. What is no
 * GPU that answers gets 0. */
static nvmlReturn_t pcie_path(const char *from, const char *to, unsigned *out) {
    nvmlDevice_t one, other;
    unsigned level = 0;
    if (!out) return NVML_ERROR_INVALID_ARGUMENT;
    if (!nvmlDeviceGetHandleByPciBusId_v2(from, &one) &&
        !nvmlDeviceGetHandleByPciBusId_v2(to, &other))
        nvmlDeviceGetTopologyCommonAncestor(one, other, &level);
    *out = level ? level / 10 - 1 : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *out,
                                         unsigned scope);

/* For `topo -C`. A GPU's nearest CPUs and memory are on one NUMA node here. */
static nvmlReturn_t nodes_of_near_cpus(nvmlDevice_t device, unsigned words, unsigned long *out) {
    return nvmlDeviceGetMemoryAffinity(device, words, out, NVML_AFFINITY_SCOPE_NODE);
}

static nvmlReturn_t fabric_blocks_reset(unsigned *out) { ANSWER_NODE(out, PUT(out, false)); }

/* Reset all of the GPUs, or none. `refusals` gets IN_USE for each that is held, and the call then
 * gives UNKNOWN, at which nvidia-smi lists them. */
static nvmlReturn_t reset_all(struct view *view, unsigned count, const nvmlDevice_t *devices,
                              unsigned *refusals) {
    bool is_any_held = false;
    for (unsigned n = 0; n < count; n++) {
        nvmlReturn_t result =
            FIRST_ERROR(VALID_IF(is_gpu_handle(devices[n])), decaf_select_gpu(view, devices[n]));
        if (!result) result = decaf_reset_gpu(view);
        if (result && result != NVML_ERROR_IN_USE) return result;
        if (result || view->gpu->persistence_mode == 1 ||
            decaf_is_held_by_others(devices[n] - decaf_handles))
            refusals[n] = NVML_ERROR_IN_USE;
        is_any_held |= refusals[n];
    }
    return is_any_held ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

/* Return what a reset would give. It does not wait for a GPU that hangs, but gives TIMEOUT. */
static nvmlReturn_t why_not_resettable(struct view *view, nvmlDevice_t device) {
    nvmlReturn_t result = decaf_select_gpu(view, device);
    if (result) return result;
    return or_else(OPTIONAL_SLOT(reset_result), NVML_SUCCESS);
}

static nvmlReturn_t predict_reset(nvmlDevice_t device) {
    ANSWER_NODE(true, why_not_resettable(view, device));
}

/* Tell the journal of a reset that is going to fail, as the caller of a GPU that hangs is usually
 * killed. The agent notes a holder's refusal by itself. */
static void report_if_failing(nvmlDevice_t device) {
    char index[16];
    nvmlReturn_t result = predict_reset(device);
    if (!result || result == NVML_ERROR_IN_USE) return;
    snprintf(index, sizeof index, "%u", (unsigned)(device - decaf_handles));
    decaf_report_failed_reset(index, nvmlErrorString(result));
}

/* Reset GPUs, as `nvidia-smi -r` asks. */
static nvmlReturn_t reset(unsigned count, const nvmlDevice_t *devices, unsigned *refusals) {
    bool valid = devices && refusals && count <= DECAF_MAX_GPUS;
    for (unsigned n = 0; valid && n < count && is_gpu_handle(devices[n]); n++) {
        report_if_failing(devices[n]);
        decaf_wait_until_answering(devices[n]);
        /* Only the agent knows of the device files that are open. */
        int answer = decaf_request("reset", devices[n] - decaf_handles);
        if (answer > 0 && answer != NVML_ERROR_IN_USE) return answer;
        refusals[n] = answer > 0 ? answer : 0;
    }
    CHANGE_NODE(valid, change.lock < 0 ? NVML_ERROR_NO_PERMISSION
                                       : reset_all(view, count, devices, refusals));
}

nvmlReturn_t nvmlInternalGetExportTable(const void **out, const void *id) {
    static const struct {
        unsigned index;
        const void *call;
    } known[] = {
        {20, is_primary},
        {23, pcie_path},
        {72, can_monitor},
        {PRIVATE_ADDRESS, decaf_address_at},
        {145, process_samples},
        {PRIVATE_RESET, reset},
        {169, fabric_blocks_reset},
        {182, succeed},
        {183, succeed},
        {184, succeed},
        {213, compute_processes},
        {214, mps_processes},
        {215, graphics_processes},
        {223, nodes_of_near_cpus},
        {226, atomics},
        {230, host_link_generation},
        {231, chip_number},
        {240, degrees_to_limit},
        {242, addressing_mode},
        {243, sparse_mode},
        {249, sparse_mode},
        {PRIVATE_RESET_FAILED, decaf_report_failed_reset},
    };
    static const void *table[ENTRIES];
    if (!out || !id || memcmp(id, TABLE_ID, sizeof TABLE_ID)) return NVML_ERROR_INVALID_ARGUMENT;
    decaf_lock();
    if (!table[0]) {
        for (unsigned n = 1; n < ENTRIES; n++) table[n] = not_supported;
        for (unsigned n = 0; n < COUNT(known); n++) table[known[n].index] = known[n].call;
        table[0] = (const void *)sizeof table;
    }
    decaf_unlock();
    *out = table;
    return NVML_SUCCESS;
}
