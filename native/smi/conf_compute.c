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
    OTHERS
};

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
    [OTHERS] = {"-q --query-conf-compute -sm --set-unprotected-mem-size -skr"
                " --set-key-rotation-max-attacker-advantage",
                UNSUPPORTED},
    {NULL},
};

#define WORD_FOR(number, ...)                                                                      \
    ({                                                                                             \
        static const char *const words_[] = {__VA_ARGS__};                                         \
        (number) < COUNT(words_) ? words_[number] : "Unknown";                                     \
    })

static nvmlReturn_t print_settings(void) {
    nvmlSystemConfComputeSettings_v1_t settings = {.version = VERSION_OF(settings, 1)};
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeSettings, &settings);
    if (result) return result;
    if (options[FEATURE].value) printf("CC status: %s\n", settings.ccFeature ? "ON" : "OFF");
    if (options[DEVTOOLS].value)
        printf("DevTools Mode: %s\n", settings.devToolsMode ? "ON" : "OFF");
    if (options[ENVIRONMENT].value)
        printf("CC Environment: %s\n",
               WORD_FOR(settings.environment, "UNAVAILABLE", "SIM", "PRODUCTION"));
    if (options[MULTI_GPU].value)
        printf("Multi-GPU Mode: %s\n",
               WORD_FOR(settings.multiGpuMode, "None", "Protected PCIe", "NVLE"));
    return result;
}

static nvmlReturn_t print_capabilities(void) {
    nvmlConfComputeSystemCaps_t capabilities;
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeCapabilities, &capabilities);
    if (!result && options[CPU].value)
        printf("CPU CC capabilities: %s\n",
               WORD_FOR(capabilities.cpuCaps, "None", "AMD SEV", "INTEL TDX"));
    if (!result && options[GPUS].value)
        printf("GPU CC capabilities: %s\n",
               capabilities.gpusCaps ? "CC Capable" : "CC Not Capable");
    return result;
}

static nvmlReturn_t print_memory(void) {
    struct gpus gpus = choose_gpus(options[ID].value);
    nvmlReturn_t result = NVML_SUCCESS;
    FOR_EACH_GPU(gpu, gpus) {
        nvmlConfComputeMemSizeInfo_t sizes;
        print_gpu_line(*gpu);
        result = CALL(nvmlDeviceGetConfComputeMemSizeInfo, gpu->handle, &sizes);
        if (result) break;
        printf("Protected memory size:   %llu KiB\nUnprotected memory size: %llu KiB\n",
               sizes.protectedMemSizeKib, sizes.unprotectedMemSizeKib);
    }
    free(gpus.items);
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
    return FIRST_ERROR(CALL(nvmlSystemSetConfComputeGpusReadyState, ready), print_ready());
}

static nvmlReturn_t print_rotation(void) {
    nvmlConfComputeGetKeyRotationThresholdInfo_v1_t rotation = {.version = VERSION_OF(rotation, 1)};
    nvmlReturn_t result = CALL(nvmlSystemGetConfComputeKeyRotationThresholdInfo, &rotation);
    if (!result)
        printf("Confidential Compute Key Rotation Threshold Attacker Advantage: %llu\n",
               rotation.attackerAdvantage);
    return result;
}

/* Call `print` if any option from `first` to `last` is given, and say so if it fails. */
static void run_if_given(unsigned first, unsigned last, nvmlReturn_t print(void),
                         const char *doing) {
    bool is_asked = false;
    for (unsigned n = first; n <= last; n++)
        if (options[n].value) is_asked = true;
    if (!is_asked) return;
    nvmlReturn_t result = note_failure(print());
    if (result) printf("Failed to %s: %s\n", doing, ERROR_TEXT(result));
}

void run_conf_compute(char **words) {
    const char *about = "Show the state of confidential computing.";
    unsigned commands = 0;
    read_command(words, options, "conf-compute", about);
    for (unsigned n = CPU; n <= ROTATION; n++) commands += options[n].times;
    if (commands > 1 || options[ID].times > 1)
        fail(EXIT_USAGE, "One, and only one, conf-compute command allowed at a time");
    if (!commands) show_help(options, "conf-compute", about);
    start_nvml();
    free(choose_gpus(options[ID].value).items); /* A lost GPU fails these too. */
    if (exit_code()) return;
    run_if_given(CPU, GPUS, print_capabilities, "get Conf. Compute capabilities");
    run_if_given(DEVTOOLS, MULTI_GPU, print_settings, "get Conf. Compute settings");
    run_if_given(MEMORY, MEMORY, print_memory, "get Conf. Compute memory sizes");
    run_if_given(SET_READY, SET_READY, set_ready, "set Conf. Compute GPUs Ready State");
    run_if_given(READY, READY, print_ready, "get Conf. Compute GPUs Ready State");
    run_if_given(ROTATION, ROTATION, print_rotation,
                 "get the Conf. Compute key rotation threshold");
}
