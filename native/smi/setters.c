/* The options that change a GPU, with NVIDIA's words for each outcome. */
#include "fields.h"

#define WARNING NVML_ERROR_NOT_SUPPORTED
#define ON_OR_OFF "DISABLED|ENABLED"

typedef nvmlReturn_t number_setter(nvmlDevice_t, unsigned);
typedef nvmlReturn_t pair_setter(nvmlDevice_t, unsigned, unsigned);
typedef nvmlReturn_t struct_setter(nvmlDevice_t, void *);
typedef nvmlReturn_t plain_setter(nvmlDevice_t);

struct request {
    const struct setter *setter;
    const char *value;
    const char *address;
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
    const char *what;            /* The setting's name within a sentence. */
    const char *title;           /* And at the start of one. */
    const char *failed;          /* The start of the message for a failure. */
};

#define SET(type, ...)                                                                             \
    ((type *)function_named(request->setter->function))(request->gpu, ##__VA_ARGS__)

/* Print that the setter has failed, and pass the result on. */
static nvmlReturn_t print_failure(const struct request *request, nvmlReturn_t result) {
    printf("%s for GPU %s: %s\n", request->setter->failed, request->address, ERROR_TEXT(result));
    return result;
}

static const char *mode_name(unsigned mode) { return mode ? "Enabled" : "Disabled"; }

static bool is_already(const struct request *request) {
    return number_of(request->setter->field, request->gpu, -1) == request->number;
}

/* Turn a mode on or off, unless it is so already. */
static nvmlReturn_t set_switch(struct request *request) {
    const struct setter *setter = request->setter;
    if (is_already(request)) {
        printf("%s is already %s for GPU %s.\n", setter->title, mode_name(request->number),
               request->address);
        return NVML_SUCCESS;
    }
    nvmlReturn_t result;
    if (has_name(setter->option, "-den")) {
        nvmlDramEncryptionInfo_v1_t state = {VERSION_OF(state, 1), request->number};
        result = SET(struct_setter, &state);
    } else {
        result = SET(number_setter, request->number);
    }
    if (result) return print_failure(request, result);
    printf("%s %s for GPU %s.\n", mode_name(request->number), setter->what, request->address);
    if (strstr(setter->field, "pending")) request->needs_reboot = true;
    return result;
}

static nvmlReturn_t set_compute_mode(struct request *request) {
    static const char *const names[] = {"DEFAULT", "", "PROHIBITED", "EXCLUSIVE_PROCESS"};
    if (request->number == NVML_COMPUTEMODE_EXCLUSIVE_THREAD) {
        puts("Exclusive_Thread was deprecated! Use value 3:Exclusive_Process instead.");
        return WARNING;
    }
    bool already = is_already(request);
    nvmlReturn_t result = already ? NVML_SUCCESS : SET(number_setter, request->number);
    if (result) return print_failure(request, result);
    printf("%s to %s for GPU %s.\n", already ? "Compute mode is already set" : "Set compute mode",
           names[request->number], request->address);
    return result;
}

static nvmlReturn_t clear_ecc(struct request *request) {
    nvmlReturn_t result = SET(number_setter, request->number);
    if (result) return print_failure(request, result);
    printf("Reset %s ECC errors to zero for GPU %s.\n", request->number ? "aggregate" : "volatile",
           request->address);
    return result;
}

static nvmlReturn_t clear_accounted(struct request *request) {
    nvmlReturn_t result = SET(plain_setter);
    if (result) return print_failure(request, result);
    printf("Cleared Accounted PIDs for GPU %s.\n", request->address);
    return result;
}

/* Set the limit of the GPU or its module, if it is within their range. */
static nvmlReturn_t set_power_limit(struct request *request) {
    unsigned scope = request->scope;
    double watts = request->watts;
    long long minimum, maximum, before;
    if (scope > 1) {
        puts("Failed to set power management limit. Invalid device type.");
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    nvmlReturn_t result =
        FIRST_ERROR(field_value(request->gpu, NVML_FI_DEV_POWER_MIN_LIMIT, scope, &minimum),
                    field_value(request->gpu, NVML_FI_DEV_POWER_MAX_LIMIT, scope, &maximum),
                    field_value(request->gpu, NVML_FI_DEV_POWER_CURRENT_LIMIT, scope, &before));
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
    if (!(watts * 1000 >= minimum && watts * 1000 <= maximum)) {
        printf("Provided power limit %.2f W is not a valid power limit which should be between"
               " %.2f W and %.2f W for GPU %s\n",
               watts, minimum / 1e3, maximum / 1e3, request->address);
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    nvmlPowerValue_v2_t limit = {VERSION_OF(limit, 2), scope, watts * 1000 + 0.5};
    result = CALL(nvmlDeviceSetPowerManagementLimit_v2, request->gpu, &limit);
    if (result) return print_failure(request, result);
    printf("Power limit for GPU %s was set to %.2f W from %.2f W.\n", request->address, watts,
           before / 1e3);
    return result;
}

/* Print why a change of clocks has failed, if it has, and pass the result on. */
static nvmlReturn_t print_clock_failure(const struct request *request, nvmlReturn_t result) {
    if (result == NVML_ERROR_NO_PERMISSION)
        printf("The current user does not have permission to change clocks for GPU %s.\n",
               request->address);
    else if (result == NVML_ERROR_NOT_SUPPORTED)
        printf("Setting %s is not supported for GPU %s.\n", request->setter->what,
               request->address);
    else if (result)
        printf("Unable to set %s for GPU %s: %s\n", request->setter->what, request->address,
               ERROR_TEXT(result));
    return result;
}

/* Parse a clock in MHz, and return whether it is one. Only -lgc has names for clocks. */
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

/* Set a pair of clocks. The setter's `title` names the two, `print_failure` the outcome, and
 * `invalid` says how to give them. */
static nvmlReturn_t set_clocks(struct request *request) {
    const struct setter *setter = request->setter;
    const char *comma = strchr(request->value, ',');
    const char *second = comma ? comma + 1 : request->value;
    bool needs_two = has_name(setter->option, "-ac");
    unsigned first_mhz, second_mhz;
    char pair[TEXT_SIZE];
    if (!to_clock(setter, before_comma(request->value).text, &first_mhz) ||
        !to_clock(setter, second, &second_mhz) || (needs_two && !comma)) {
        printf("Specified clocks \"%s\" are not valid. Please format input as %s\n", request->value,
               setter->invalid);
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    snprintf(pair, sizeof pair, setter->title, clock_name(first_mhz).text,
             clock_name(second_mhz).text);
    nvmlReturn_t result = SET(pair_setter, first_mhz, second_mhz);
    if (result == NVML_ERROR_INVALID_ARGUMENT) {
        printf("Specified clock combination \"(%s)\" is not supported for GPU %s. Run"
               " 'nvidia-smi -q -d SUPPORTED_CLOCKS' to see list of supported clock combinations\n",
               pair, request->address);
        return WARNING;
    }
    if (!result)
        printf("%s clocks set to \"(%s)\" for GPU %s\n", setter->failed, pair, request->address);
    return print_clock_failure(request, result);
}

static nvmlReturn_t reset_clocks(struct request *request) {
    return print_clock_failure(request, SET(plain_setter));
}

static nvmlReturn_t only_warn(__attribute__((unused)) struct request *request) {
    puts("Warning: This option is deprecated and will be removed in future releases");
    return WARNING;
}

/* Set auto boost's default, or who may change it. */
static nvmlReturn_t set_auto_boost(struct request *request) {
    nvmlReturn_t result;
    if (has_name(request->setter->option, "--auto-boost-default"))
        result =
            CALL(nvmlDeviceSetDefaultAutoBoostedClocksEnabled, request->gpu, request->number, 0);
    else
        result = CALL(nvmlDeviceSetAPIRestriction, request->gpu, 1, request->number);
    if (result == NVML_ERROR_NOT_SUPPORTED)
        printf("%s is not supported for GPU: %s.\n", request->setter->title, request->address);
    else if (result)
        print_failure(request, result);
    return result;
}

/* Turn MIG on or off. On a GPU that is in use the mode stays pending. */
static nvmlReturn_t set_mig_mode(struct request *request) {
    const char *verb = request->number ? "enable" : "disable";
    nvmlReturn_t activation = NVML_SUCCESS;
    nvmlReturn_t result = CALL(nvmlDeviceSetMigMode, request->gpu, request->number, &activation);
    if (result)
        printf("Unable to %s MIG Mode for GPU %s: %s\n", verb, request->address,
               ERROR_TEXT(result));
    else if (activation)
        printf("Warning: MIG mode is in pending %s state for GPU %s:%s\n", verb, request->address,
               ERROR_TEXT(activation));
    else
        printf("%s MIG Mode for GPU %s\n", mode_name(request->number), request->address);
    request->is_pending = activation;
    if (!result && activation == NVML_ERROR_IN_USE)
        printf(
            "%s is currently being used by one or more other processes (e.g. CUDA application or a"
            " monitoring application such as another instance of nvidia-smi). Please first kill all"
            " processes using the device and retry the command or reboot the system to make MIG"
            " mode effective.\n",
            request->address);
    return result;
}

static nvmlReturn_t set_operation_mode(struct request *request) {
    static const char *const names[] = {"All On", "Compute", "Low Double Precision"};
    nvmlReturn_t result = SET(number_setter, request->number);
    if (result == NVML_ERROR_NOT_SUPPORTED) {
        printf("GOM mode cannot be changed on GPU %s.\n", request->address);
        return result;
    }
    if (result) return print_failure(request, result);
    printf("GOM changed to \"%s\" for GPU %s.\n", names[request->number], request->address);
    request->needs_reboot = true;
    return result;
}

static nvmlReturn_t set_target_temperature(struct request *request) {
    int celsius = request->number;
    nvmlReturn_t result = CALL(nvmlDeviceSetTemperatureThreshold, request->gpu,
                               NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR, &celsius);
    if (result == NVML_ERROR_NOT_SUPPORTED) {
        printf("GPU Target Temperature Threshold not supported for GPU %s.\n", request->address);
        return result;
    }
    if (result) return print_failure(request, result);
    printf("GPU Target Temperature set to \"%d\" C for GPU %s.\n", celsius, request->address);
    return result;
}

/* clang-format off */
static const struct setter SETTERS[] = {
    {"-pm", set_switch, "nvmlDeviceSetPersistenceMode", ON_OR_OFF, "persistence mode",
     "persistence_mode", "persistence mode", "Persistence mode", "Unable to set persistence mode"},
    {"-e", set_switch, "nvmlDeviceSetEccMode", ON_OR_OFF, "ECC configuration code",
     "ecc.mode.pending", "ECC support", "ECC support", "Unable to set ECC config"},
    {"-am", set_switch, "nvmlDeviceSetAccountingMode", ON_OR_OFF, "accounting mode",
     "accounting.mode", "Accounting Mode", "Accounting Mode", "Unable to set Accounting Mode"},
    {"-den", set_switch, "nvmlDeviceSetDramEncryptionMode", ON_OR_OFF, "DRAM encryption mode",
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
     .title = "MEM %s, SM %s", .failed = "Applications"},
    {"-lgc", set_clocks, "nvmlDeviceSetGpuLockedClocks",
     .invalid = "'gpuClkMin,gpuClkMax' or 'gpuClkVal' e.g. '--lock-gpu-clocks=1500,1500',"
                " '--lock-gpu-clocks=1500', or '--lock-gpu-clocks=tdp,unlimited'",
     .what = "locked GPU clocks", .title = "gpuClkMin %s, gpuClkMax %s", .failed = "GPU"},
    {"-lmc", set_clocks, "nvmlDeviceSetMemoryLockedClocks",
     .invalid = "'memClkMin,memClkMax' or 'memClkVal' e.g. --lock-memory-clocks=5100,5100 or"
                " --lock-memory-clocks=5100",
     .what = "locked Memory clocks", .title = "memClkMin %s, memClkMax %s", .failed = "Memory"},
    {"-rac", reset_clocks, "nvmlDeviceResetApplicationsClocks", .what = "applications clocks"},
    {"-rgc", reset_clocks, "nvmlDeviceResetGpuLockedClocks", .what = "locked GPU clocks"},
    {"-rmc", reset_clocks, "nvmlDeviceResetMemoryLockedClocks", .what = "locked Memory clocks"},
    {"-acp", only_warn, NULL, "UNRESTRICTED|RESTRICTED", "applications clocks permission"},
    {"--auto-boost-default", set_auto_boost, NULL, ON_OR_OFF, "auto boost mode",
     .title = "Enabling/disabling default auto boosted clocks",
     .failed = "Unable to set default auto boost"},
    {"--auto-boost-permission", set_auto_boost, NULL, "UNRESTRICTED|RESTRICTED",
     "auto boost permission", .title = "Changing auto boosted clocks permissions",
     .failed = "Unable to set auto boost permissions"},
    {"-mig", set_mig_mode, NULL, ON_OR_OFF, "MIG Mode"},
    {"--gom", set_operation_mode, "nvmlDeviceSetGpuOperationMode", "ALL_ON|COMPUTE|LOW_DP",
     "GOM mode", .failed = "Unable to set GOM"},
    {"-gtt", set_target_temperature, .failed = "Unable to set GPU Target Temperature"},
};
/* clang-format on */

/* Store the position among `words` of a value, which is a word or its number. Return whether it has
 * one. */
static bool find_word(const char *words, const char *value, unsigned *position) {
    unsigned number;
    bool is_number = to_number(value, &number);
    for (unsigned n = 0; words; n++) {
        size_t length = strcspn(words, "|");
        bool matches =
            is_number ? number == n : length == strlen(value) && !strncmp(words, value, length);
        if (matches) {
            *position = n;
            return true;
        }
        words = after_bar(words);
    }
    return false;
}

/* Parse a power, and return whether it is one. A unit may follow, as it does in what --query-gpu
 * prints. */
static bool to_watts(const char *text, double *watts) {
    char *end;
    *watts = strtod(text, &end);
    return end != text && (!*end || !strcmp(end, "W") || !strcmp(end, " W"));
}

/* Parse the option's value into the request, or exit. */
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
        fail(EXIT_USAGE, "Invalid %s: %u\nTerminating early due to previous errors.",
             setter->invalid, number);
    fail(EXIT_USAGE, INVALID_VALUE, option->value, option->as_given);
}

/* Return whether a real driver would forget the setting once its last client has gone. */
static bool is_lost_without_persistence(const struct request *request) {
    const char *option = request->setter->option;
    bool needs_persistence =
        has_name("-pl -ac -lgc -lmc -mig", option) || (has_name("-am", option) && request->number);
    return needs_persistence && !number_of("persistence_mode", request->gpu, true);
}

/* Change one GPU. A warning counts as a failure only if `warnings_fail`. */
static nvmlReturn_t apply_to(nvmlDevice_t gpu, struct request *request, bool warnings_fail) {
    struct text address = cell("pci.bus_id", gpu, "");
    request->gpu = gpu;
    request->address = address.text;
    request->was_skipped = false;
    nvmlReturn_t result = request->setter->apply(request);
    if (!result && !request->is_pending && !request->was_skipped &&
        is_lost_without_persistence(request)) {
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

/* Make the change that an option asks for on each chosen GPU, up to the first failure. */
void apply_setting(const struct option *option, const struct option *scope, const char *ids,
                   bool warnings_fail) {
    const struct setter *setter = SETTERS;
    while (!has_name(option->names, setter->option)) setter++;
    struct request request = {setter, option->value};
    if (scope->value && !to_number(scope->value, &request.scope))
        fail(EXIT_USAGE, INVALID_VALUE, scope->value, scope->as_given);
    read_value(option, &request);
    start_nvml();
    struct gpus gpus = choose_gpus_to_change(ids);
    FOR_EACH_GPU(gpu, gpus)
        if (note_failure(apply_to(gpu->handle, &request, warnings_fail))) break;
    free(gpus.items);
    if (exit_code())
        puts("Terminating early due to previous errors.");
    else
        puts(request.needs_reboot ? "All done.\nReboot required." : "All done.");
}
