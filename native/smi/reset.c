/* -r: reset all of the chosen GPUs, or none. */
#include <stdio.h>
#include <stdlib.h>

#include "fields.h"

typedef nvmlReturn_t resetter(unsigned count, const nvmlDevice_t *devices, unsigned *done);

static nvmlReturn_t reset(const struct gpu *gpus, unsigned count) {
    static const unsigned char id[16] = PRIVATE_TABLE_ID;
    const void *table;
    nvmlReturn_t result = CALL(nvmlInternalGetExportTable, &table, id);
    if (result) return result;
    nvmlDevice_t *handles = allocate(count, sizeof *handles);
    unsigned *done = allocate(count, sizeof *done);
    for (unsigned n = 0; n < count; n++) handles[n] = gpus[n].handle;
    result = ((resetter *const *)table)[PRIVATE_RESET](count, handles, done);
    free(handles);
    free(done);
    return result;
}

void reset_gpus(const struct gpu *gpus, unsigned count) {
    if (exit_code()) return; /* One of them could not be reached. */
    nvmlReturn_t result = reset(gpus, count);
    note_failure(result);
    if (result) {
        printf("Error occurred during reset: %s\n", CALL(nvmlErrorString, result));
        return;
    }
    for (unsigned n = 0; n < count; n++) {
        struct value address = {0};
        read_field(field_named("pci.bus_id"), gpus[n].handle, &address);
        printf("GPU %s was successfully reset.\n", address.text);
    }
    puts("All done.");
}
