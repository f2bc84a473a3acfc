/* GPU performance monitoring. A sample notes the rates, and a metric is the mean of two samples. */
#include "../core/change.h"
#include "processes.h"
#include "readings.h"

#define MAX_SAMPLES 2048
#define METRIC(name) NVML_GPM_METRIC_##name
#define LINKS 18

struct nvmlGpmSample_st {
    nvmlDevice_t device; /* Null until it is taken. */
    float gpu, memory, decoder, jpeg, ofa, pcie[2], link_mib[LINKS];
};

/* Never freed, so that a stale handle is an error and no more. Untouched samples take no memory. */
static struct nvmlGpmSample_st samples[MAX_SAMPLES];
static bool in_use[MAX_SAMPLES];

static bool is_sample(nvmlGpmSample_t sample) {
    uintptr_t offset = (uintptr_t)sample - (uintptr_t)samples;
    return offset < sizeof samples && offset % sizeof *sample == 0 &&
           LOAD(in_use[offset / sizeof *sample]);
}

static bool has_gpm(gpu_t *gpu) {
    return or_else(gpu->gpm_supported, gpu->architecture >= DECAF_ARCHITECTURE_HOPPER);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *out) {
    ANSWER(FACT, device, out,
           out->version != 1 ? NVML_ERROR_ARGUMENT_VERSION_MISMATCH
                             : PUT(&out->isSupportedDevice, has_gpm(gpu)));
}

GETTER(nvmlGpmQueryIfStreamingEnabled, FACT, unsigned,
       only_if(has_gpm(gpu), gpu->gpm_streaming == 1))

nvmlReturn_t nvmlGpmSetStreamingEnabled(nvmlDevice_t device, unsigned state) {
    CHANGE(device, state <= 1, FIRST_ERROR(SUPPORTED_IF(has_gpm(gpu)), SET(gpm_streaming, state)));
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) {
    if (!out) return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned n = 0; n < MAX_SAMPLES; n++) {
        if (LOAD(in_use[n]) || __atomic_exchange_n(&in_use[n], true, __ATOMIC_ACQUIRE)) continue;
        samples[n].device = NULL;
        *out = &samples[n];
        return NVML_SUCCESS;
    }
    return NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    if (!is_sample(sample)) return NVML_ERROR_INVALID_ARGUMENT;
    STORE(in_use[sample - samples], false);
    return NVML_SUCCESS;
}

/* Note the GPU's present rates in a sample. */
static nvmlReturn_t take_sample(const struct view *view, nvmlDevice_t device, nvmlGpmSample_t out) {
    gpu_t *gpu = view->gpu;
    struct list links = links_of(view);
    nvmlUtilization_t load = {0};
    if (!has_gpm(gpu)) return NVML_ERROR_NOT_SUPPORTED;
    put_load_at(view, sample_now(view), &load);
    *out = (struct nvmlGpmSample_st){
        .device = device,
        .gpu = load.gpu,
        .memory = load.memory,
        .decoder = or_else(gpu->utilization_decoder, 0),
        .jpeg = or_else(gpu->utilization_jpeg, 0),
        .ofa = or_else(gpu->utilization_ofa, 0),
        .pcie = {or_else(gpu->gpm_pcie_tx_mib_per_sec,
                         or_else(gpu->pcie_tx_throughput_kbps, 0) / 1024),
                 or_else(gpu->gpm_pcie_rx_mib_per_sec,
                         or_else(gpu->pcie_rx_throughput_kbps, 0) / 1024)},
    };
    for (unsigned n = 0; n < links.count && n < LINKS; n++)
        out->link_mib[n] = ((link_t *)list_entry(links, n))->traffic_kib.rate / 1024;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    ANSWER(READING, device, is_sample(sample), take_sample(view, device, sample));
}

/* Replace a sample's load by that of a GPU instance, which is as busy as its processes. */
static nvmlReturn_t sample_instance(const struct view *view, unsigned id, nvmlGpmSample_t out) {
    struct list processes = processes_of(view, view->gpu);
    unsigned sm = 0, memory = 0;
    for (unsigned n = 0; n < processes.count; n++) {
        process_t *process = list_entry(processes, n);
        if (process->gpu_instance_id != id) continue;
        sm += (uint8_t)process->sm_util;
        memory += (uint8_t)process->mem_util;
    }
    out->gpu = clamp(sm, 0, 100);
    out->memory = clamp(memory, 0, 100);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned id, nvmlGpmSample_t sample) {
    ANSWER(READING, device, is_sample(sample),
           FIRST_ERROR(VALID_IF(decaf_instance_by_id(view, id).profile),
                       take_sample(view, device, sample), sample_instance(view, id, sample)));
}

/* Return a metric of one sample, or a negative number if there is no such metric. The load is taken
 * to be half-precision tensor work. */
static double metric_value(nvmlGpmSample_t sample, unsigned id) {
    double total = 0;
    switch (id) {
    case METRIC(GRAPHICS_UTIL):
    case METRIC(SM_UTIL):
        return sample->gpu;
    case METRIC(SM_OCCUPANCY):
    case METRIC(ANY_TENSOR_UTIL):
    case METRIC(HMMA_TENSOR_UTIL):
        return sample->gpu / 2;
    case METRIC(DRAM_BW_UTIL):
        return sample->memory;
    case METRIC(PCIE_TX_PER_SEC):
    case METRIC(PCIE_RX_PER_SEC):
        return sample->pcie[id - METRIC(PCIE_TX_PER_SEC)];
    case METRIC(NVDEC_0_UTIL)... METRIC(NVDEC_7_UTIL):
        return sample->decoder;
    case METRIC(NVJPG_0_UTIL)... METRIC(NVJPG_7_UTIL):
        return sample->jpeg;
    case METRIC(NVOFA_0_UTIL):
        return sample->ofa;
    case METRIC(NVLINK_TOTAL_RX_PER_SEC):
    case METRIC(NVLINK_TOTAL_TX_PER_SEC):
        for (unsigned n = 0; n < LINKS; n++) total += sample->link_mib[n];
        return total;
    case METRIC(NVLINK_L0_RX_PER_SEC)... METRIC(NVLINK_L17_TX_PER_SEC):
        return sample->link_mib[(id - METRIC(NVLINK_L0_RX_PER_SEC)) / 2];
    default:
        return id && id <= METRIC(FP16_UTIL) ? 0 : -1;
    }
}

/* Return a metric's short name, long name and unit. */
static nvmlGpmMetricMetricInfo_t metric_info(unsigned id) {
    static char *const names[][2] = {
        {"gract", "Graphics Activity"},    {"smutil", "SM Activity"},
        {"smocc", "SM Occupancy"},         {"intutil", "Integer Activity"},
        {"mmaact", "Tensor Activity"},     {"dfmat", "DFMA Tensor Activity"},
        {"hmmat", "HMMA Tensor Activity"}, {"dmmat", "DMMA Tensor Activity"},
        {"immat", "IMMA Tensor Activity"}, {"dram", "DRAM Activity"},
        {"fp64", "FP64 Activity"},         {"fp32", "FP32 Activity"},
        {"fp16", "FP16 Activity"},
    };
    typedef nvmlGpmMetricMetricInfo_t info;
    if (id - 1 < COUNT(names)) return (info){names[id - 1][0], names[id - 1][1], "%"};
    if (id == METRIC(PCIE_TX_PER_SEC)) return (info){"pcitx", "PCIe TX", "MiB/s"};
    if (id == METRIC(PCIE_RX_PER_SEC)) return (info){"pcirx", "PCIe RX", "MiB/s"};
    if (id < METRIC(NVJPG_0_UTIL)) return (info){"nvdec", "NVDEC Activity", "%"};
    if (id < METRIC(NVOFA_0_UTIL)) return (info){"nvjpg", "NVJPG Activity", "%"};
    if (id < METRIC(NVLINK_TOTAL_RX_PER_SEC)) return (info){"nvofa", "NVOFA Activity", "%"};
    return id % 2 ? (info){"nvltx", "NVLink TX", "MiB/s"} : (info){"nvlrx", "NVLink RX", "MiB/s"};
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (!request) return NVML_ERROR_INVALID_ARGUMENT;
    if (request->version != 1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlGpmSample_t first = request->sample1;
    nvmlGpmSample_t second = request->sample2;
    if (request->numMetrics > METRIC(MAX) || !is_sample(first) || !is_sample(second) ||
        !first->device || first->device != second->device)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (nvmlGpmMetric_t *metric = request->metrics;
         metric < request->metrics + request->numMetrics; metric++) {
        unsigned id = metric->metricId;
        double mean = (metric_value(first, id) + metric_value(second, id)) / 2;
        metric->nvmlReturn = FIRST_ERROR(VALID_IF(id && id < METRIC(MAX)), SUPPORTED_IF(mean >= 0));
        metric->value = metric->nvmlReturn ? 0 : mean;
        metric->metricInfo = metric_info(id);
    }
    return NVML_SUCCESS;
}
