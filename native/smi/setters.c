/* The options that change a GPU, with NVIDIA's words for each outcome. */
#include "fields.h"

#define WARNING NVML_ERROR_NOT_SUPPORTED
#define SWITCH "DISABLED|ENABLED"
#define BAD_CLOCKS                                                                                  \
    "is not supported for GPU %s. Run 'nvidia-smi -q -d SUPPORTED_CLOCKS' to see list of supported" \
    " clock combinations\n"

typedef nvmlReturn_t number_setter(nvmlDevice_t, unsigned);
typedef nvmlReturn_t pair_setter(nvmlDevice_t, unsigned, unsigned);
typedef nvmlReturn_t plain_setter(nvmlDevice_t);

struct request {
    const struct setter *setter;
    const char *value, *address;
    unsigned scope;
    double watts;
    nvmlDevice_t gpu;
    unsigned number; /* The place of the value among the setter's `words`. */
    bool needs_reboot, is_pending, was_skipped;
};

/* `apply` prints what has happened. After NOT_SUPPORTED the other GPUs still get their turn. */
struct setter {
    const char *option;
    nvmlReturn_t (*apply)(struct request *);
    const char *function;
    const char *words, *invalid; /* The names of its numbers, and the name for any other value. */
    const char *field;           /* That has the present value. */
    const char *what, *What, *failed;
};

#define SET(type, ...)                                                                             \
    ((type *)function_named(request->setter->function))(request->gpu, ##__VA_ARGS__)

static nvmlReturn_t failed(const struct request *request, nvmlReturn_t result) {
    printf("%s for GPU %s: %s\n", request->setter->failed, request->address, CAUSE(result));
    return result;
}

static const char *abled(unsigned mode) { return mode ? "Enabled" : "Disabled"; }

static bool is_already(const struct request *request) {
    return number_of(request->setter->field, request->gpu, -1) == request->number;
}

static nvmlReturn_t set_switch(struct request *request) {
    const struct setter *setter = request->setter;
    if (is_already(request)) {
        printf("%s is already %s for GPU %s.\n", setter->What, abled(request->number),
               request->address);
        return NVML_SUCCESS;
    }
    nvmlDramEncryptionInfo_v1_t state = {VERSION_OF(state, 1), request->number};
    nvmlReturn_t (*of_a_struct)(nvmlDevice_t, void *) = function_named(setter->function);
    bool is_encryption = has_name(setter->option, "-den");
    nvmlReturn_t result =
        is_encryption ? of_a_struct(request->gpu, &state) : SET(number_setter, request->number);
    if (result) return failed(request, result);
    printf("%s %s for GPU %s.\n", abled(request->number), setter->what, request->address);
    request->needs_reboot |= !!strstr(setter->field, "pending");
    return result;
}

static nvmlReturn_t set_compute_mode(struct request *request) {
    static const char *const names[] = {"DEFAULT", "", "PROHIBITED", "EXCLUSIVE_PROCESS"};
    if (request->number == NVML_COMPUTEMODE_EXCLUSIVE_THREAD)
        return puts("Exclusive_Thread was deprecated! Use value 3:Exclusive_Process instead."),
               WARNING;
    bool already = is_already(request);
    nvmlReturn_t result = already ? NVML_SUCCESS : SET(number_setter, request->number);
    if (result) return failed(request, result);
    printf("%s to %s for GPU %s.\n", already ? "Compute mode is already set" : "Set compute mode",
           names[request->number], request->address);
    return result;
}

static nvmlReturn_t clear_ecc(struct request *request) {
    nvmlReturn_t result = SET(number_setter, request->number);
    if (result) return failed(request, result);
    printf("Reset %s ECC errors to zero for GPU %s.\n", request->number ? "aggregate" : "volatile",
           request->address);
    return result;
}

static nvmlReturn_t clear_accounted(struct request *request) {
    nvmlReturn_t result = SET(plain_setter);
    return result ? failed(request, result)
                  : (printf("Cleared Accounted PIDs for GPU %s.\n", request->address), result);
}

static nvmlReturn_t set_power_limit(struct request *request) {
    unsigned scope = request->scope;
    double watts = request->watts;
    long long least, most, before;
    if (scope > 1) {
        puts("Failed to set power management limit. Invalid device type.");
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    nvmlReturn_t result = field_value(request->gpu, NVML_FI_DEV_POWER_MIN_LIMIT, scope, &least)
                              ?: field_value(request->gpu, NVML_FI_DEV_POWER_MAX_LIMIT, scope, &most)
                              ?: field_value(request->gpu, NVML_FI_DEV_POWER_CURRENT_LIMIT, scope, &before);
    if (result == NVML_ERROR_NOT_SUPPORTED) {
        printf("Changing power management limit is not supported %sfor GPU: %s.\n",
               scope ? "in current scope " : "", request->address);
        request->was_skipped = true;
        return scope ? NVML_SUCCESS : result;
    }
    if (result) {
        printf("Changing power management limit is not supported in current scope for GPU: %s.\n",
               request->address);
        return NVML_ERROR_UNKNOWN;
    }
    if (!(watts * 1000 >= least && watts * 1000 <= most)) {
        printf(
            "Provided power limit %.2f W is not a valid power limit which should be between %.2f W and"
            " %.2f W for GPU %s\n",
            watts, least / 1e3, most / 1e3, request->address);
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    nvmlPowerValue_v2_t limit = {VERSION_OF(limit, 2), scope, watts * 1000 + 0.5};
    if ((result = CALL(nvmlDeviceSetPowerManagementLimit_v2, request->gpu, &limit)))
        return failed(request, result);
    printf("Power limit for GPU %s was set to %.2f W from %.2f W.\n", request->address, watts,
           before / 1e3);
    return result;
}

static nvmlReturn_t clocks_failed(const struct request *request, nvmlReturn_t result) {
    if (result == NVML_ERROR_NO_PERMISSION)
        printf("The current user does not have permission to change clocks for GPU %s.\n",
               request->address);
    else if (result == NVML_ERROR_NOT_SUPPORTED)
        printf("Setting %s is not supported for GPU %s.\n", request->setter->what,
               request->address);
    else if (result)
        printf("Unable to set %s for GPU %s: %s\n", request->setter->what, request->address,
               CAUSE(result));
    return result;
}

/* Only -lgc has names for clocks. */
static bool to_clock(const struct setter *setter, const char *word, unsigned *mhz) {
    char *end;
    if (has_name(setter->option, "-lgc") && has_name("tdp unlimited", word)) {
        *mhz = !strcmp(word, "tdp") ? NVML_CLOCK_LIMIT_ID_TDP : NVML_CLOCK_LIMIT_ID_UNLIMITED;
        return true;
    }
    unsigned long long parsed = strtoull(word, &end, 10);
    *mhz = parsed;
    return end != word && !*end && !strchr(word, '-') && parsed == *mhz;
}

static struct text clock_name(unsigned mhz) {
    struct text name;
    snprintf(name.text, TEXT_SIZE, "%u", mhz);
    if (mhz == NVML_CLOCK_LIMIT_ID_TDP) strcpy(name.text, "tdp");
    if (mhz == NVML_CLOCK_LIMIT_ID_UNLIMITED) strcpy(name.text, "unlimited");
    return name;
}

/* `What` names the two clocks, `failed` the outcome, and `invalid` says how to give them. */
static nvmlReturn_t set_clocks(struct request *request) {
    const struct setter *setter = request->setter;
    const char *comma = strchr(request->value, ','), *second = comma ? comma + 1 : request->value;
    bool needs_two = has_name(setter->option, "-ac");
    unsigned one, two;
    char pair[TEXT_SIZE];
    if (!to_clock(setter, before_comma(request->value).text, &one) ||
        !to_clock(setter, second, &two) || (needs_two && !comma)) {
        printf("Specified clocks \"%s\" are not valid. Please format input as %s\n", request->value,
               setter->invalid);
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    snprintf(pair, sizeof pair, setter->What, clock_name(one).text, clock_name(two).text);
    nvmlReturn_t result = SET(pair_setter, one, two);
    if (result == NVML_ERROR_INVALID_ARGUMENT)
        return printf("Specified clock combination \"(%s)\" " BAD_CLOCKS, pair, request->address),
               WARNING;
    if (!result)
        printf("%s clocks set to \"(%s)\" for GPU %s\n", setter->failed, pair, request->address);
    return clocks_failed(request, result);
}

static nvmlReturn_t reset_clocks(struct request *request) {
    return clocks_failed(request, SET(plain_setter));
}

static nvmlReturn_t only_warn(__attribute__((unused)) struct request *request) {
    return puts("Warning: This option is deprecated and will be removed in future releases"),
           WARNING;
}

static nvmlReturn_t set_auto_boost(struct request *request) {
    bool is_default = has_name(request->setter->option, "--auto-boost-default");
    nvmlReturn_t result = is_default
        ? CALL(nvmlDeviceSetDefaultAutoBoostedClocksEnabled, request->gpu, request->number, 0)
        : CALL(nvmlDeviceSetAPIRestriction, request->gpu, 1, request->number);
    if (result != NVML_ERROR_NOT_SUPPORTED) return result ? failed(request, result) : result;
    printf("%s is not supported for GPU: %s.\n", request->setter->What, request->address);
    return result;
}

static nvmlReturn_t set_mig_mode(struct request *request) {
    const char *verb = request->number ? "enable" : "disable";
    nvmlReturn_t activation = NVML_SUCCESS;
    nvmlReturn_t result = CALL(nvmlDeviceSetMigMode, request->gpu, request->number, &activation);
    if (result)
        printf("Unable to %s MIG Mode for GPU %s: %s\n", verb, request->address, CAUSE(result));
    else if (activation)
        printf("Warning: MIG mode is in pending %s state for GPU %s:%s\n", verb, request->address,
               CAUSE(activation));
    else
        printf("%s MIG Mode for GPU %s\n", abled(request->number), request->address);
    request->is_pending = activation;
    if (!result && activation == NVML_ERROR_IN_USE)
        printf(
            "%s is currently being used by one or more other processes (e.g. CUDA application or a"
            " monitoring application such as another instance of nvidia-smi). Please first kill all"
            " processes using the device and retry the command or reboot the system to make MIG mode"
            " effective.\n",
            request->address);
    return result;
}

static nvmlReturn_t set_operation_mode(struct request *request) {
    static const char *const names[] = {"All On", "Compute", "Low Double Precision"};
    nvmlReturn_t result = SET(number_setter, request->number);
    if (result == NVML_ERROR_NOT_SUPPORTED)
        return printf("GOM mode cannot be changed on GPU %s.\n", request->address), result;
    if (result) return failed(request, result);
    printf("GOM changed to \"%s\" for GPU %s.\n", names[request->number], request->address);
    return request->needs_reboot = true, result;
}

static nvmlReturn_t set_target_temperature(struct request *request) {
    int celsius = request->number;
    nvmlReturn_t result = CALL(nvmlDeviceSetTemperatureThreshold, request->gpu,
                               NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR, &celsius);
    if (result == NVML_ERROR_NOT_SUPPORTED)
        return printf("GPU Target Temperature Threshold not supported for GPU %s.\n",
                      request->address),
               result;
    if (result) return failed(request, result);
    printf("GPU Target Temperature set to \"%d\" C for GPU %s.\n", celsius, request->address);
    return result;
}

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct setter SETTERS[] = {
    {"-pm", set_switch, "nvmlDeviceSetPersistenceMode", SWITCH, "persistence mode",
     "persistence_mode", "persistence mode", "Persistence mode", "Unable to set persistence mode"},
    {"-e", set_switch, "nvmlDeviceSetEccMode", SWITCH, "ECC configuration code", "ecc.mode.pending",
     "ECC support", "ECC support", "Unable to set ECC config"},
    {"-am", set_switch, "nvmlDeviceSetAccountingMode", SWITCH, "accounting mode", "accounting.mode",
     "Accounting Mode", "Accounting Mode", "Unable to set Accounting Mode"},
    {"-den", set_switch, "nvmlDeviceSetDramEncryptionMode", SWITCH, "DRAM encryption mode",
     "dramEncryption.mode.pending", "DRAM encryption", "DRAM encryption",
     "Unable to set DRAM encryption"},
    {"-c", set_compute_mode, "nvmlDeviceSetComputeMode",
     "DEFAULT|EXCLUSIVE_THREAD|PROHIBITED|EXCLUSIVE_PROCESS", "compute mode", "compute_mode",
     .failed = "Unable to set the compute mode"},
    {"-p", clear_ecc, "nvmlDeviceClearEccErrorCounts", "VOLATILE|AGGREGATE", "ECC type",
     .failed = "Unable to clear ECC errors"},
    {"-caa", clear_accounted, "nvmlDeviceClearAccountingPids",
     .failed = "Unable to clear Accounted PIDs"},
    {"-pl", set_power_limit, .failed = "Failed to set power management limit"},
    {"-ac", set_clocks, "nvmlDeviceSetApplicationsClocks",
     .invalid = "memClk,smClk e.g. --applications-clocks=2000,300", .what = "applications clocks",
     .What = "MEM %s, SM %s", .failed = "Applications"},
    {"-lgc", set_clocks, "nvmlDeviceSetGpuLockedClocks",
     .invalid = "'gpuClkMin,gpuClkMax' or 'gpuClkVal' e.g. '--lock-gpu-clocks=1500,1500',"
                " '--lock-gpu-clocks=1500', or '--lock-gpu-clocks=tdp,unlimited'",
     .what = "locked GPU clocks", .What = "gpuClkMin %s, gpuClkMax %s", .failed = "GPU"},
    {"-lmc", set_clocks, "nvmlDeviceSetMemoryLockedClocks",
     .invalid = "'memClkMin,memClkMax' or 'memClkVal' e.g. --lock-memory-clocks=5100,5100 or"
                " --lock-memory-clocks=5100",
     .what = "locked Memory clocks", .What = "memClkMin %s, memClkMax %s", .failed = "Memory"},
    {"-rac", reset_clocks, "nvmlDeviceResetApplicationsClocks", .what = "applications clocks"},
    {"-rgc", reset_clocks, "nvmlDeviceResetGpuLockedClocks", .what = "locked GPU clocks"},
    {"-rmc", reset_clocks, "nvmlDeviceResetMemoryLockedClocks", .what = "locked Memory clocks"},
    {"-acp", only_warn, NULL, "UNRESTRICTED|RESTRICTED", "applications clocks permission"},
    {"--auto-boost-default", set_auto_boost, NULL, SWITCH, "auto boost mode",
     .What = "Enabling/disabling default auto boosted clocks",
     .failed = "Unable to set default auto boost"},
    {"--auto-boost-permission", set_auto_boost, NULL, "UNRESTRICTED|RESTRICTED",
     "auto boost permission", .What = "Changing auto boosted clocks permissions",
     .failed = "Unable to set auto boost permissions"},
    {"-mig", set_mig_mode, NULL, SWITCH, "MIG Mode"},
    {"--gom", set_operation_mode, "nvmlDeviceSetGpuOperationMode", "ALL_ON|COMPUTE|LOW_DP",
     "GOM mode", .failed = "Unable to set GOM"},
    {"-gtt", set_target_temperature, .failed = "Unable to set GPU Target Temperature"},
};

/* By its number or its name. */
static bool find_word(const char *words, const char *value, unsigned *place) {
    unsigned number;
    bool is_number = to_number(value, &number);
    for (*place = 0; words; ++*place, words = strchr(words, '|') ? strchr(words, '|') + 1 : NULL) {
        size_t length = strcspn(words, "|");
        if (is_number ? number == *place
                      : length == strlen(value) && !strncmp(words, value, length))
            return true;
    }
    return false;
}

/* A unit may follow, as it does in what --query-gpu prints. */
static bool to_watts(const char *text, double *watts) {
    char *end;
    *watts = strtod(text, &end);
    return end != text && (!*end || !strcmp(end, "W") || !strcmp(end, " W"));
}

static void read_value(const struct option *option, struct request *request) {
    const struct setter *setter = request->setter;
    unsigned number;
    bool is_valid = true;
    if (setter->words)
        is_valid = find_word(setter->words, option->value, &request->number);
    else if (setter->apply == set_power_limit)
        is_valid = to_watts(option->value, &request->watts);
    else if (setter->apply == set_target_temperature)
        is_valid = to_number(option->value, &request->number);
    if (is_valid) return;
    if (setter->words && to_number(option->value, &number))
        refuse(EXIT_USAGE, "Invalid %s: %u\nTerminating early due to previous errors.",
               setter->invalid, number);
    refuse(EXIT_USAGE, INVALID_VALUE, option->value, option->as_given);
}

/* Whether a real driver would forget it once its last client has gone. */
static bool is_fleeting(const struct request *request) {
    const char *option = request->setter->option;
    return (has_name("-pl -ac -lgc -lmc -mig", option) ||
            (has_name("-am", option) && request->number)) &&
           !number_of("persistence_mode", request->gpu, true);
}

/* Returns what the GPU's turn amounts to: a warning counts only if `warnings_fail`. */
static nvmlReturn_t apply_to(nvmlDevice_t gpu, struct request *request, bool warnings_fail) {
    struct text address = cell("pci.bus_id", gpu, "");
    request->gpu = gpu;
    request->address = address.text;
    request->was_skipped = false;
    nvmlReturn_t result = request->setter->apply(request);
    if (!result && !request->is_pending && !request->was_skipped && is_fleeting(request)) {
        printf("\nWarning: persistence mode is disabled on device %s. See the Known Issues section"
               " of the nvidia-smi(1) man page for more information. Run with [--help | -h] switch"
               " to get more information on how to enable persistence mode.\n",
               address.text);
        if (warnings_fail) result = NVML_ERROR_UNKNOWN;
    }
    request->address = NULL;
    if (result != WARNING || warnings_fail) return result;
    puts("Treating as warning and moving on.");
    return NVML_SUCCESS;
}

void apply_setting(const struct option *option, const struct option *scope, const char *ids,
                   bool warnings_fail) {
    const struct setter *setter = SETTERS;
    while (!has_name(option->names, setter->option)) setter++;
    struct request request = {setter, option->value};
    if (scope->value && !to_number(scope->value, &request.scope))
        refuse(EXIT_USAGE, INVALID_VALUE, scope->value, scope->as_given);
    read_value(option, &request);
    start_nvml();
    struct gpus gpus = choose_gpus_to_change(ids);
    for EACH(gpu, gpus)
        if (note_failure(apply_to(gpu->handle, &request, warnings_fail))) break;
    free(gpus.each);
    if (exit_code())
        puts("Terminating early due to previous errors.");
    else
        puts(request.needs_reboot ? "All done.\nReboot required." : "All done.");
}
