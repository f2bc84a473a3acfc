/* -r: reset the chosen GPUs that nothing holds. */
#include "fields.h"

typedef nvmlReturn_t resetter(unsigned count, const nvmlDevice_t *devices, unsigned *done);

static nvmlReturn_t reset(struct gpus gpus, unsigned *done) {
    void *call;
    nvmlReturn_t result = private_call(PRIVATE_RESET, &call);
    if (result) return result;
    nvmlDevice_t *handles = allocate(gpus.count, sizeof *handles);
    for (unsigned n = 0; n < gpus.count; n++) handles[n] = gpus.each[n].handle;
    result = ((resetter *)call)(gpus.count, handles, done);
    free(handles);
    return result;
}

static void report_held(struct gpus gpus, const unsigned *done) {
    unsigned count = 0;
    puts("The following GPUs could not be reset:");
    for (unsigned n = 0; n < gpus.count; n++)
        if (!done[n] && ++count)
            printf("  GPU %s: %s\n", cell("pci.bus_id", gpus.each[n].handle, "").text,
                   CAUSE(NVML_ERROR_IN_USE));
    printf("\n%u %s currently being used by one or more other processes (e.g., Fabric Manager, CUDA"
           " application, graphics application such as an X server, or a monitoring application"
           " such as another instance of nvidia-smi). Please first kill all processes using %s and"
           " all compute applications running in the system.\n",
           count, count > 1 ? "devices are" : "device is",
           count > 1 ? "these devices" : "this device");
}

void reset_gpus(struct gpus gpus) {
    unsigned *done = allocate(gpus.count, sizeof *done);
    nvmlReturn_t result = reset(gpus, done);
    note_failure(result == NVML_ERROR_IN_USE ? EXIT_OTHER : result);
    for (unsigned n = 0; n < gpus.count; n++)
        if (done[n])
            printf("GPU %s was successfully reset.\n",
                   cell("pci.bus_id", gpus.each[n].handle, "").text);
    if (result == NVML_ERROR_IN_USE)
        report_held(gpus, done);
    else if (result)
        printf("GPU reset unavailable: %s\n", CAUSE(result));
    else
        puts("All done.");
    free(done);
}
