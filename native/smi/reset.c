/* -r: reset all of the chosen GPUs, or none. */
#include "fields.h"

typedef nvmlReturn_t resetter(unsigned count, const nvmlDevice_t *devices, unsigned *refusals);

static nvmlReturn_t reset(struct gpus gpus, unsigned *refusals) {
    void *call;
    nvmlReturn_t result = private_call(PRIVATE_RESET, &call);
    if (result) return result;
    nvmlDevice_t *handles = allocate(gpus.count, sizeof *handles);
    for (unsigned n = 0; n < gpus.count; n++) handles[n] = gpus.each[n].handle;
    result = ((resetter *)call)(gpus.count, handles, refusals);
    free(handles);
    return result;
}

static void report_held(struct gpus gpus, const unsigned *refusals) {
    unsigned count = 0;
    puts("The following GPUs could not be reset:");
    for (unsigned n = 0; n < gpus.count; n++)
        if (refusals[n] && ++count)
            printf("  GPU %s: %s\n", cell("pci.bus_id", gpus.each[n].handle, "").text,
                   CAUSE(refusals[n]));
    printf("\n%u %s currently being used by one or more other processes (e.g., Fabric Manager, CUDA"
           " application, graphics application such as an X server, or a monitoring application"
           " such as another instance of nvidia-smi). Please first kill all processes using %s and"
           " all compute applications running in the system.\n",
           count, count > 1 ? "devices are" : "device is",
           count > 1 ? "these devices" : "this device");
}

void reset_gpus(struct gpus gpus) {
    unsigned *refusals = allocate(gpus.count, sizeof *refusals);
    nvmlReturn_t result = note_failure(reset(gpus, refusals));
    bool is_held = false;
    for (unsigned n = 0; result == NVML_ERROR_UNKNOWN && n < gpus.count; n++) is_held |= refusals[n];
    if (is_held)
        report_held(gpus, refusals);
    else if (result)
        printf("GPU reset unavailable: %s\n", CAUSE(result));
    free(refusals);
    if (result) return;
    for EACH(gpu, gpus)
        printf("GPU %s was successfully reset.\n", cell("pci.bus_id", gpu->handle, "").text);
    puts("All done.");
}
