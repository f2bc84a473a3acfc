/* The private table of calls that NVIDIA's nvidia-smi asks for.
 *
 * Every entry here was learnt by watching which ones versions 535 and 550 call, and what they
 * print. The others refuse, and write nothing: their arguments are unknown.
 */
#include <stdio.h>

#include "change.h"
#include "hold.h"
#include "readings.h"

#define ENTRIES 512

static const unsigned char TABLE_ID[16] = PRIVATE_TABLE_ID;

static nvmlReturn_t refuse(void) { return NVML_ERROR_NOT_SUPPORTED; }
static nvmlReturn_t agree(void) { return NVML_SUCCESS; }

static GETTER(is_primary, FACT, unsigned, gpu->display_active == 1)
static GETTER(can_monitor, FACT, unsigned, true)
static GETTER(host_link_generation, FACT, unsigned, gpu->pcie_host_max_link_gen)
static GETTER(degrees_to_limit, READING, int, decaf_below_limit(gpu, temperature(view)))
static GETTER(addressing_mode, FACT, unsigned, gpu->addressing_mode)
static GETTER(sparse_mode, FACT, unsigned, gpu->sparse_operation_mode)
static TEXT_GETTER(chip_number, gpu->gpu_part_number)

static nvmlReturn_t atomics(nvmlDevice_t device, unsigned out[2]) {
    ANSWER(FACT, device, out,
           PUT(&out[0], gpu->pcie_atomics_outbound) ?: PUT(&out[1], gpu->pcie_atomics_inbound))
}

struct named_process {
    nvmlProcessDetail_v1_t detail;
    char name[4096];
};

static nvmlReturn_t put_processes(const struct view *view, nvmlDevice_t device, int64_t type,
                                  unsigned room, unsigned *count, struct named_process *out) {
    nvmlReturn_t result = decaf_put_processes(view, device, type, sizeof *out, room, count, out);
    for (unsigned n = 0; !result && n < *count; n++)
        if (decaf_put_process_name(view, out[n].detail.pid, out[n].name, sizeof out->name))
            strcpy(out[n].name, "[Not Found]");
    return result;
}

#define PROCESS_LIST(name, type)                                                                   \
    static nvmlReturn_t name(nvmlDevice_t device, unsigned *count, struct named_process *out) {    \
        unsigned room = room_in(count, out);                                                       \
        ANSWER(SHARE, device, count, put_processes(view, device, type, room, count, out))          \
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

/* One sample, of the busiest processes: where a second would start depends on the version. */
static nvmlReturn_t put_busiest(const struct view *view, unsigned *count,
                                struct process_sample *out) {
    struct list all = processes_of(view, view->gpu);
    *out = (struct process_sample){.timestamp = wall_clock_us()};
    for (unsigned n = 0; n < all.count; n++) {
        process_t *it = entry(all, n);
        uint64_t load[] = {it->sm_util, it->mem_util, it->enc_util, it->dec_util};
        for (unsigned engine = 0; engine < COUNT(load); engine++)
            if (load[engine] > out->engines[engine].percent)
                out->engines[engine].percent = load[engine], out->engines[engine].pid = it->pid;
    }
    return PUT(count, 1);
}

static nvmlReturn_t process_samples(nvmlDevice_t device, uint64_t last_seen, unsigned *value_type,
                                    unsigned *count, struct process_sample *out) {
    bool roomy = room_in(count, out) > 1;
    (void)last_seen;
    ANSWER(READING, device, value_type && roomy,
           put_busiest(view, count, out) ?: PUT(value_type, NVML_VALUE_TYPE_UNSIGNED_INT))
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t one, nvmlDevice_t other, unsigned *out);

/* The way between two PCI addresses in `topo -m`, from 0 for PIX to 4 for SYS. What is no GPU that
 * answers gets 0. */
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

static nvmlReturn_t fabric_blocks_reset(unsigned *out) { ANSWER_NODE(out, PUT(out, false)) }

/* All are reset, or none. `refusals` gets IN_USE for each that is held, and the call then gives
 * UNKNOWN, at which nvidia-smi lists them. */
static nvmlReturn_t reset_each(struct view *view, unsigned count, const nvmlDevice_t *devices,
                               unsigned *refusals) {
    bool any = false;
    for (unsigned n = 0; n < count; n++) {
        nvmlReturn_t result = CHECK(is_handle(devices[n])) ?: decaf_select_gpu(view, devices[n]);
        if (!result) result = decaf_reset_gpu(view);
        if (result && result != NVML_ERROR_IN_USE) return result;
        if (result || view->gpu->persistence_mode == 1 ||
            decaf_is_held_by_others(devices[n] - decaf_handles))
            refusals[n] = NVML_ERROR_IN_USE;
        any |= refusals[n];
    }
    return any ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

/* It does not wait for a GPU that hangs, but gives TIMEOUT. */
static nvmlReturn_t why_not_resettable(struct view *view, nvmlDevice_t device) {
    nvmlReturn_t result = decaf_select_gpu(view, device);
    if (result) return result;
    return or_else(LATER(reset_result), NVML_SUCCESS);
}

static nvmlReturn_t predict_reset(nvmlDevice_t device) {
    ANSWER_NODE(true, why_not_resettable(view, device))
}

/* It is told beforehand, as the caller of a GPU that hangs is usually killed. The agent notes
 * a holder's refusal by itself. */
static void report_if_failing(nvmlDevice_t device) {
    char index[16];
    nvmlReturn_t result = predict_reset(device);
    if (!result || result == NVML_ERROR_IN_USE) return;
    snprintf(index, sizeof index, "%u", (unsigned)(device - decaf_handles));
    decaf_report_failed_reset(index, nvmlErrorString(result));
}

static nvmlReturn_t reset(unsigned count, const nvmlDevice_t *devices, unsigned *refusals) {
    bool valid = devices && refusals && count <= DECAF_MAX_GPUS;
    for (unsigned n = 0; valid && n < count && is_handle(devices[n]); n++) {
        report_if_failing(devices[n]);
        decaf_wait_until_answering(devices[n]);
        /* Only the agent knows of the device files that are open. */
        int answer = decaf_ask("reset", devices[n] - decaf_handles);
        if (answer > 0 && answer != NVML_ERROR_IN_USE) return answer;
        refusals[n] = answer > 0 ? answer : 0;
    }
    CHANGE_NODE(valid, change.lock < 0 ? NVML_ERROR_NO_PERMISSION
                                       : reset_each(view, count, devices, refusals))
}

nvmlReturn_t nvmlInternalGetExportTable(const void **out, const void *id) {
    static const struct {
        unsigned place;
        const void *call;
    } known[] = {
        {20, is_primary},
        {23, pcie_path},
        {72, can_monitor},
        {PRIVATE_ADDRESS, decaf_address_at},
        {145, process_samples},
        {PRIVATE_RESET, reset},
        {169, fabric_blocks_reset},
        {182, agree},
        {183, agree},
        {184, agree},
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
        for (unsigned n = 1; n < ENTRIES; n++) table[n] = refuse;
        for (unsigned n = 0; n < COUNT(known); n++) table[known[n].place] = known[n].call;
        table[0] = (const void *)sizeof table;
    }
    decaf_unlock();
    *out = table;
    return NVML_SUCCESS;
}
