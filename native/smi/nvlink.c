/* nvidia-smi nvlink */
#include "fields.h"

enum {
    HELP,
    ID,
    LINK,
    BANDWIDTH_MODE,
    STATUS,
    CAPABILITIES,
    BUS_ID,
    REMOTE,
    ERRORS,
    LANES,
    RESET,
    THROUGHPUT,
    LOW_POWER
};

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static struct option options[] = {
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [ID] = {"-i --id", VALUE, "Only these GPUs"},
    [LINK] = {"-l --link", NUMBER, "Only this link"},
    [BANDWIDTH_MODE] = {"-gBwMode --getBandwidthMode", FLAG, "The node's bandwidth mode"},
    [STATUS] = {"-s --status", FLAG, "Each link's speed, or that it is inactive"},
    [CAPABILITIES] = {"-c --capabilities", FLAG, "What each link can do"},
    [BUS_ID] = {"-p --pcibusid", FLAG, "The PCI address at the far end"},
    [REMOTE] = {"-R --remotelinkinfo", FLAG, "That, and the link's number there"},
    [ERRORS] = {"-e --errorcounters", FLAG, "The error counts"},
    [LANES] = {"-ec --crcerrorcounters", FLAG, "The error counts of each lane"},
    [RESET] = {"-re --reseterrorcounters", FLAG, "Reset the error counts"},
    [THROUGHPUT] = {"-gt --getthroughput", VALUE, "The KiB carried: d for data, r for raw, or both"},
    [LOW_POWER] = {"-gLowPwrInfo --getLowPowerInfo", FLAG, "The power state and its threshold"},
    {"-sc --setcontrol -gc --getcontrol -g --getcounters -r --resetcounters -sLowPwrThres"
     " --setLowPowerThreshold -sBwMode --setBandwidthMode -cBridge --checkBridge -info --info"
     " -sLWidth --setLinkWidth -gLWidth --getLinkWidth",
     LACKING},
    {NULL},
};

static nvmlReturn_t put_count(nvmlDevice_t gpu, unsigned link, unsigned id, const char *label,
                              const char *unit) {
    long long number;
    nvmlReturn_t result = field_value(gpu, id, link, &number);
    if (!result) printf("\t Link %u: %s: %lld%s\n", link, label, number, unit);
    return result;
}

static nvmlReturn_t put_status(nvmlDevice_t gpu, unsigned link, bool is_active) {
    long long speed = 0;
    nvmlReturn_t result =
        is_active ? field_value(gpu, NVML_FI_DEV_NVLINK_GET_SPEED, link, &speed) : 0;
    if (!result)
        printf(is_active ? "\t Link %u: %g GB/s\n" : "\t Link %u: <inactive>\n", link, speed / 1e3);
    return result;
}

static nvmlReturn_t put_capabilities(nvmlDevice_t gpu, unsigned link) {
    static const char *const labels[] = {"P2P is", "Access to system memory", "P2P atomics",
                                         "System memory atomics", "SLI is", "Link is"};
    nvmlReturn_t result = NVML_SUCCESS;
    for (unsigned n = 0, has; !result && n < COUNT(labels); n++)
        if (!(result = CALL(nvmlDeviceGetNvLinkCapability, gpu, link, n, &has)))
            printf("\t Link %u, %s supported: %s\n", link, labels[n], has ? "true" : "false");
    return result;
}

static nvmlReturn_t put_remote(nvmlDevice_t gpu, unsigned link, bool with_number) {
    nvmlPciInfo_t pci;
    long long number;
    nvmlReturn_t result = CALL(nvmlDeviceGetNvLinkRemotePciInfo_v2, gpu, link, &pci);
    if (!result && !with_number) printf("\t Link %u: %s\n", link, pci.busId);
    if (!result && with_number &&
        !(result = field_value(gpu, NVML_FI_DEV_NVLINK_REMOTE_NVLINK_ID, link, &number)))
        printf("\t Link %u: Remote Device %s: Link %lld\n", link, pci.busId, number);
    return result;
}

static nvmlReturn_t put_errors(nvmlDevice_t gpu, unsigned link) {
    unsigned first = NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY;
    return put_count(gpu, link, first, "Replay Errors", "")
               ?: put_count(gpu, link, first + 1, "Recovery Errors", "")
               ?: put_count(gpu, link, first + 2, "CRC Errors", "") ?: (putchar('\n'), NVML_SUCCESS);
}

static nvmlReturn_t put_traffic(nvmlDevice_t gpu, unsigned link, bool is_raw) {
    unsigned first = NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX + 2 * is_raw;
    return put_count(gpu, link, first, is_raw ? "Raw Tx" : "Data Tx", " KiB")
               ?: put_count(gpu, link, first + 1, is_raw ? "Raw Rx" : "Data Rx", " KiB");
}

/* The data comes first, whatever the order of the letters. */
static nvmlReturn_t put_throughput(nvmlDevice_t gpu, unsigned link, const char *kinds) {
    nvmlReturn_t result = strchr(kinds, 'd') ? put_traffic(gpu, link, false) : NVML_SUCCESS;
    if (!result && strchr(kinds, 'r')) result = put_traffic(gpu, link, true);
    return result;
}

static void check_throughput_kinds(void) {
    const char *kinds = options[THROUGHPUT].value;
    if (kinds && kinds[strspn(kinds, "dr")]) refuse(EXIT_USAGE, "Failed to get throughput counters");
}

static nvmlReturn_t put_low_power(nvmlDevice_t gpu, unsigned link) {
    long long state, threshold;
    nvmlReturn_t result =
        field_value(gpu, NVML_FI_DEV_NVLINK_GET_POWER_STATE, link, &state)
            ?: field_value(gpu, NVML_FI_DEV_NVLINK_GET_POWER_THRESHOLD, link, &threshold);
    if (result) return result;
    printf("\t Link %u: Low Power Mode: %s State\n", link, state ? "Low Power" : "High Speed");
    printf("\t Link %u: Low Power Threshold: %lld us\n", link, 100 * threshold);
    return result;
}

static nvmlReturn_t reset_errors(nvmlDevice_t gpu, unsigned link, bool is_active) {
    nvmlReturn_t result =
        is_active ? CALL(nvmlDeviceResetNvLinkErrorCounters, gpu, link) : NVML_SUCCESS;
    if (!result)
        printf("\t Link %u: %s\n", link,
               is_active ? "error counters reset"
                         : "skipping error counter reset on inactive link");
    return result;
}

static nvmlReturn_t put_link(unsigned what, nvmlDevice_t gpu, unsigned link, bool is_active) {
    if (what == STATUS) return put_status(gpu, link, is_active);
    if (what == RESET) return reset_errors(gpu, link, is_active);
    if (what == REMOTE) return put_remote(gpu, link, true);
    if (!is_active) return NVML_SUCCESS;
    if (what == CAPABILITIES) return put_capabilities(gpu, link);
    if (what == BUS_ID) return put_remote(gpu, link, false);
    if (what == ERRORS) return put_errors(gpu, link);
    if (what == THROUGHPUT) return put_throughput(gpu, link, options[THROUGHPUT].value);
    return what == LOW_POWER ? put_low_power(gpu, link) : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t put_gpu(unsigned what, nvmlDevice_t gpu) {
    unsigned active, only = 0, links = 0;
    nvmlReturn_t result = CALL(nvmlDeviceGetNvLinkState, gpu, 0, &active);
    if (has_mig_on(gpu)) return puts("Nvlink queries are not supported for Devices in MIG mode"), 0;
    if (result == NVML_ERROR_NOT_SUPPORTED)
        return puts("Device does not have or support Nvlink"), 0;
    if (options[LINK].value) only = number_in(&options[LINK], ~0u);
    if (options[LINK].value && what != RESET &&
        (CALL(nvmlDeviceGetNvLinkState, gpu, only, &active) || !active)) {
        printf("NVML: Unable to retrieve NVLink information for link %u - inActive\n", only);
        return NVML_SUCCESS;
    }
    for (unsigned link = only; !result && link < (options[LINK].value ? only + 1 : MOST_LINKS);
         link++) {
        if (CALL(nvmlDeviceGetNvLinkState, gpu, link, &active)) continue;
        if ((result = put_link(what, gpu, link, active))) links = link;
    }
    if (result)
        printf("NVML: Unable to retrieve NvLink %s for link %u: %s\n",
               what == LANES ? "ECC error counter" : "information", links, CAUSE(result));
    return result;
}

static void print_bandwidth_mode(void) {
    static const char *const modes[] = {"FULL", "OFF", "MIN", "HALF", "3QUARTER"};
    unsigned mode;
    nvmlReturn_t result = note_failure(CALL(nvmlSystemGetNvlinkBwMode, &mode));
    if (result)
        printf("Failed to get the NVLink bandwidth mode: %s\n", CAUSE(result));
    else
        printf("GPU NVLINK bandwidth mode: %s\n", mode < COUNT(modes) ? modes[mode] : "Unknown");
}

/* It exits unless all of the line can be done. */
static struct gpus choose_gpus_for_reset(void) {
    unsigned active;
    refuse_two_values(options);
    refuse_together(&options[RESET], &options[BANDWIDTH_MODE]);
    check_throughput_kinds();
    struct gpus gpus = choose_gpus_to_change(options[ID].value);
    if (!options[LINK].value) return gpus;
    unsigned link = number_in(&options[LINK], ~0u);
    for EACH(gpu, gpus)
        if (!CALL(nvmlDeviceGetNvLinkState, gpu->handle, 0, &active) &&
            CALL(nvmlDeviceGetNvLinkState, gpu->handle, link, &active))
            refuse(EXIT_USAGE, "GPU %u has no link %u.", gpu->index, link);
    return gpus;
}

void run_nvlink(char **words) {
    read_command(words, options, "nvlink", "Show the GPUs' NVLinks.");
    start_nvml();
    if (options[BANDWIDTH_MODE].value && !options[RESET].value) return print_bandwidth_mode();
    struct gpus gpus =
        options[RESET].value ? choose_gpus_for_reset() : choose_gpus(options[ID].value);
    for EACH(gpu, gpus) {
        /* NVIDIA's leaves such a GPU out, and so a count of the links falls short. */
        long long links;
        if (field_value(gpu->handle, NVML_FI_DEV_NVLINK_LINK_COUNT, 0, &links) ==
            NVML_ERROR_RESET_REQUIRED)
            continue;
        print_gpu_line(*gpu);
        for (unsigned what = STATUS; what <= LOW_POWER; what++) {
            if (what == THROUGHPUT) check_throughput_kinds();
            if (options[what].value) note_failure(put_gpu(what, gpu->handle));
        }
    }
    free(gpus.each);
}
