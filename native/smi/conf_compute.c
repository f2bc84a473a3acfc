/* nvidia-smi conf-compute */
#include "fields.h"

enum {
    HELP,
    ID,
    CPU,
    GPUS,
    DEVTOOLS,
    ENVIRONMENT,
    FEATURE,
    MULTI_GPU,
    MEMORY,
    READY,
    SET_READY,
    ROTATION,
    ALL
};

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static struct option options[] = {
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [ID] = {"-i --id", VALUE, "With -gm, only these GPUs"},
    [CPU] = {"-gc --get-cpu-caps", FLAG, "What the CPU can do"},
    [GPUS] = {"-gg --get-gpus-caps", FLAG, "What the GPUs can do"},
    [DEVTOOLS] = {"-d --get-devtools-mode", FLAG, "Whether developer tools are allowed"},
    [ENVIRONMENT] = {"-e --get-environment", FLAG, "The environment"},
    [FEATURE] = {"-f --get-cc-feature", FLAG, "Whether it is on"},
    [MULTI_GPU] = {"-mgm --get-multigpu-mode", FLAG, "How several GPUs are protected"},
    [MEMORY] = {"-gm --get-mem-size-info", FLAG, "The protected and the unprotected memory"},
    [READY] = {"-grs --get-gpus-ready-state", FLAG, "Whether the GPUs accept work"},
    [SET_READY] = {"-srs --set-gpus-ready-state", NUMBER, "0 or 1"},
    [ROTATION] = {"-gkr --get-key-rotation-threshold-info", FLAG, "When keys are rotated"},
    [ALL] = {"-q --query-conf-compute -sm --set-unprotected-mem-size -skr"
             " --set-key-rotation-max-attacker-advantage",
             LACKING},
    {NULL},
};

#define ONE_OF(number, ...)                                                                        \
    ({                                                                                             \
        static const char *const words_[] = {__VA_ARGS__};                                         \
        (number) < COUNT(words_) ? words_[number] : "Unknown";                                     \
    })

static nvmlReturn_t print_settings(void) {
    nvmlSystemConfComputeSettings_v1_t found = {.version = VERSION_OF(found, 1)};
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeSettings, &found);
    if (result) return result;
    if (options[FEATURE].value) printf("CC status: %s\n", found.ccFeature ? "ON" : "OFF");
    if (options[DEVTOOLS].value) printf("DevTools Mode: %s\n", found.devToolsMode ? "ON" : "OFF");
    if (options[ENVIRONMENT].value)
        printf("CC Environment: %s\n",
               ONE_OF(found.environment, "UNAVAILABLE", "SIM", "PRODUCTION"));
    if (options[MULTI_GPU].value)
        printf("Multi-GPU Mode: %s\n",
               ONE_OF(found.multiGpuMode, "None", "Protected PCIe", "NVLE"));
    return result;
}

static nvmlReturn_t print_capabilities(void) {
    nvmlConfComputeSystemCaps_t found;
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeCapabilities, &found);
    if (!result && options[CPU].value)
        printf("CPU CC capabilities: %s\n", ONE_OF(found.cpuCaps, "None", "AMD SEV", "INTEL TDX"));
    if (!result && options[GPUS].value)
        printf("GPU CC capabilities: %s\n", found.gpusCaps ? "CC Capable" : "CC Not Capable");
    return result;
}

static nvmlReturn_t print_memory(void) {
    struct gpus gpus = choose_gpus(options[ID].value);
    nvmlReturn_t result = NVML_SUCCESS;
    for EACH(gpu, gpus) {
        nvmlConfComputeMemSizeInfo_t sizes;
        print_gpu_line(*gpu);
        if ((result = CALL(nvmlDeviceGetConfComputeMemSizeInfo, gpu->handle, &sizes))) break;
        printf("Protected memory size:   %llu KiB\nUnprotected memory size: %llu KiB\n",
               sizes.protectedMemSizeKib, sizes.unprotectedMemSizeKib);
    }
    free(gpus.each);
    return result;
}

static nvmlReturn_t print_ready(void) {
    unsigned ready;
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeGpusReadyState, &ready);
    if (!result)
        printf("\nConfidential Compute GPUs Ready state: %s\n\n", ready ? "ready" : "not-ready");
    return result;
}

static nvmlReturn_t set_ready(void) {
    unsigned ready = number_in(&options[SET_READY], ~0u);
    return CALL(nvmlSystemSetConfComputeGpusReadyState, ready) ?: print_ready();
}

static nvmlReturn_t print_rotation(void) {
    nvmlConfComputeGetKeyRotationThresholdInfo_v1_t found = {.version = VERSION_OF(found, 1)};
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeKeyRotationThresholdInfo, &found);
    if (!result)
        printf("Confidential Compute Key Rotation Threshold Attacker Advantage: %llu\n",
               found.attackerAdvantage);
    return result;
}

static void answer(unsigned first, unsigned last, nvmlReturn_t print(void), const char *doing) {
    bool is_asked = false;
    for (unsigned n = first; n <= last; n++) is_asked |= !!options[n].value;
    nvmlReturn_t result = is_asked ? note_failure(print()) : NVML_SUCCESS;
    if (result) printf("Failed to %s: %s\n", doing, CAUSE(result));
}

void run_conf_compute(char **words) {
    const char *about = "Show the state of confidential computing.";
    unsigned commands = 0;
    read_command(words, options, "conf-compute", about);
    for (unsigned n = CPU; n <= ROTATION; n++) commands += options[n].times;
    if (commands > 1 || options[ID].times > 1)
        refuse(EXIT_USAGE, "One, and only one, conf-compute command allowed at a time");
    if (!commands) show_help(options, "conf-compute", about);
    start_nvml();
    free(choose_gpus(options[ID].value).each); /* A lost GPU fails these too. */
    if (exit_code()) return;
    answer(CPU, GPUS, print_capabilities, "get Conf. Compute capabilities");
    answer(DEVTOOLS, MULTI_GPU, print_settings, "get Conf. Compute settings");
    answer(MEMORY, MEMORY, print_memory, "get Conf. Compute memory sizes");
    answer(SET_READY, SET_READY, set_ready, "set Conf. Compute GPUs Ready State");
    answer(READY, READY, print_ready, "get Conf. Compute GPUs Ready State");
    answer(ROTATION, ROTATION, print_rotation, "get the Conf. Compute key rotation threshold");
}
