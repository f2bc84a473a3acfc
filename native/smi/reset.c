/* -r: reset all of the chosen GPUs, or none. */
#include "fields.h"

#define FIRST_WITH_BUS_RESET 580

typedef nvmlReturn_t resetter(unsigned count, const nvmlDevice_t *devices, unsigned *refusals);
typedef void journal_writer(const char *id, const char *cause);

/* Have the library tell the journal of a reset that fails before it gets there. */
static void report_failure(const char *id, nvmlReturn_t cause) {
    void *call;
    if (!private_call(PRIVATE_RESET_FAILED, &call)) ((journal_writer *)call)(id, ERROR_TEXT(cause));
}

/* Start NVML, or report each id's reset as failed and exit. */
static void start_or_report(const char *ids) {
    nvmlReturn_t result = try_nvml();
    if (!result) return;
    if (!ids) report_failure("", result);
    for (const char *rest = skip_commas(ids); rest; rest = after_comma(rest))
        report_failure(before_comma(rest).text, result);
    exit(exit_code());
}

static nvmlReturn_t reset(struct gpus gpus, unsigned *refusals) {
    void *call;
    nvmlReturn_t result = private_call(PRIVATE_RESET, &call);
    if (result) return result;
    nvmlDevice_t *handles = allocate(gpus.count, sizeof *handles);
    for (unsigned n = 0; n < gpus.count; n++) handles[n] = gpus.items[n].handle;
    result = ((resetter *)call)(gpus.count, handles, refusals);
    free(handles);
    return result;
}

static void report_held(struct gpus gpus, const unsigned *refusals) {
    unsigned count = 0;
    puts("The following GPUs could not be reset:");
    for (unsigned n = 0; n < gpus.count; n++) {
        if (!refusals[n]) continue;
        count++;
        printf("  GPU %s: %s\n", cell("pci.bus_id", gpus.items[n].handle, "").text,
               ERROR_TEXT(refusals[n]));
    }
    printf("\n%u %s currently being used by one or more other processes (e.g., Fabric Manager, CUDA"
           " application, graphics application such as an X server, or a monitoring application"
           " such as another instance of nvidia-smi). Please first kill all processes using %s and"
           " all compute applications running in the system.\n",
           count, count > 1 ? "devices are" : "device is",
           count > 1 ? "these devices" : "this device");
}

static void reset_and_print(struct gpus gpus) {
    unsigned *refusals = allocate(gpus.count, sizeof *refusals);
    nvmlReturn_t result = note_failure(reset(gpus, refusals));
    bool is_held = false;
    for (unsigned n = 0; result == NVML_ERROR_UNKNOWN && n < gpus.count; n++)
        is_held |= refusals[n];
    if (is_held)
        report_held(gpus, refusals);
    else if (result)
        printf("GPU reset unavailable: %s\n", ERROR_TEXT(result));
    free(refusals);
    if (result) return;
    FOR_EACH_GPU(gpu, gpus)
        printf("GPU %s was successfully reset.\n", cell("pci.bus_id", gpu->handle, "").text);
    puts("All done.");
}

/* Reset the GPUs that the ids name. A reset of the bus does the same here as the usual one. */
void reset_gpus(const char *ids, bool is_bus_reset) {
    start_or_report(ids);
    if (is_bus_reset && driver_branch() < FIRST_WITH_BUS_RESET)
        fail(EXIT_OTHER, NOT_RECOGNIZED, "bus");
    struct gpus gpus = choose_gpus_to_reset(ids, report_failure);
    reset_and_print(gpus);
    free(gpus.items);
}
