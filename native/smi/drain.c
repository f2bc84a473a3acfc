/* nvidia-smi drain */
#include "smi.h"

#define ADDRESS_SIZE 16

enum { HELP, ADDRESS, MODIFY, QUERY, REMOVE, DISCOVER };

static struct option options[] = {
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [ADDRESS] = {"-p --pciid", VALUE, "The GPU's PCI address, such as 0000:53:00.0"},
    [MODIFY] = {"-m --modify", NUMBER, "1 hides it from new clients, and 0 shows it again"},
    [QUERY] = {"-q --query", FLAG, "Say whether it is draining"},
    [REMOVE] = {"-r --remove", FLAG, "Take a draining GPU that nothing holds off the bus"},
    [DISCOVER] = {"-d --discover", FLAG, "Find the GPUs that were removed"},
    {NULL},
};

/* Exit if a call has failed. */
static void exit_on_failure(nvmlReturn_t result, const char *what) {
    if (result) fail(EXIT_OTHER, "Failed to %s.", what);
}

static const char *state_name(unsigned is_draining) {
    return is_draining ? "draining" : "not draining";
}

/* Parse a PCI address. NVIDIA's has no room for a domain of eight digits, though its own reports
 * print one. */
static bool read_address(const char *text, nvmlPciInfo_t *pci) {
    unsigned function;
    int length = 0;
    sscanf(text, "%x:%x:%x.%x%n", &pci->domain, &pci->bus, &pci->device, &function, &length);
    return length && !text[length] && length < ADDRESS_SIZE && !function;
}

void run_drain(char **words) {
    nvmlPciInfo_t pci = {0};
    unsigned state = 0;
    char name[32];
    read_command(words, options, "drain", "Hide a GPU, remove it, and find it again.");
    const char *address = options[ADDRESS].value;
    const char *new_state = options[MODIFY].value;
    if (new_state) state = number_in(&options[MODIFY], 1);
    if (new_state || options[REMOVE].value || options[DISCOVER].value) refuse_two_values(options);
    if (address && !read_address(address, &pci))
        fail(EXIT_USAGE, "Failed to parse device specified at the command-line");
    if (!address && (new_state || options[QUERY].value || options[REMOVE].value))
        fail(EXIT_USAGE, "Must specify -p with this option.");
    if (new_state && options[REMOVE].value) fail(EXIT_USAGE, "Cannot specify both -m and -r.");
    snprintf(name, sizeof name, "%08X:%02X:%02X.0", pci.domain, pci.bus, pci.device);
    start_nvml();
    if (new_state) {
        exit_on_failure(CALL(nvmlDeviceModifyDrainState, &pci, state),
                        "modify the GPU drain state");
        printf("Successfully set GPU %s drain state to: %s.\n", name, state_name(state));
    }
    if (options[QUERY].value) {
        exit_on_failure(CALL(nvmlDeviceQueryDrainState, &pci, &state), "query the GPU drain state");
        printf("The current drain state of GPU %s is: %s.\n", name, state_name(state));
    }
    if (options[REMOVE].value) {
        exit_on_failure(CALL(nvmlDeviceRemoveGpu_v2, &pci, 1, 0), "remove the specified GPU");
        printf("GPU %s successfully removed.\n", name);
    }
    if (options[DISCOVER].value) {
        exit_on_failure(CALL(nvmlDeviceDiscoverGpus, &pci), "perform a PCI discover for GPUs");
        puts("Discovery completed successfully.  Any discovered GPUs will now appear in the"
             " enumeration list and device count.");
    }
}
