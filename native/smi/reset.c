/* -r: reset all of the chosen GPUs, or none. */
#include "fields.h"

typedef nvmlReturn_t resetter(unsigned count, const nvmlDevice_t *devices, unsigned *done);

static nvmlReturn_t reset(struct gpus gpus) {
    void *call;
    nvmlReturn_t result = private_call(PRIVATE_RESET, &call);
    if (result) return result;
    nvmlDevice_t *handles = allocate(gpus.count, sizeof *handles);
    unsigned *done = allocate(gpus.count, sizeof *done);
    for (unsigned n = 0; n < gpus.count; n++) handles[n] = gpus.each[n].handle;
    result = ((resetter *)call)(gpus.count, handles, done);
    free(handles);
    free(done);
    return result;
}

void reset_gpus(struct gpus gpus) {
    nvmlReturn_t result = note_failure(reset(gpus));
    if (result) {
        printf("GPU reset unavailable: %s\n", CAUSE(result));
        return;
    }
    for EACH(gpu, gpus)
        printf("GPU %s was successfully reset.\n", cell("pci.bus_id", gpu->handle, "").text);
    puts("All done.");
}
