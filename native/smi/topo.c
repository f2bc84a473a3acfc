/* nvidia-smi topo */
#include "fields.h"

#define MASK_WORDS 64
#define UNDERLINED "\033[4m"
#define PLAIN "\033[0m"

enum { HELP, ID, MATRIX, PCI_MATRIX, PEERS, CPU, NEAREST, PATH, NEAR_CPU, NEAR_MEMORY, OWN_NODE };

static struct option options[] = {
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [ID] = {"-i --id", VALUE, "The GPU for -n, -C, -M and -gnid, or the two for -p"},
    [MATRIX] = {"-m --matrix", FLAG, "How each GPU reaches each other one, and its CPUs"},
    [PCI_MATRIX] = {"-mp --matrix_pci", FLAG, "The same without NVLink"},
    [PEERS] = {"-p2p --p2pstatus", VALUE,
               "Whether GPUs can r read, w write, n NVLink, a atomics, p PCIe"},
    [CPU] = {"-c --cpu", NUMBER, "The GPUs near this CPU"},
    [NEAREST] = {"-n --nearest_gpus", NUMBER, "The GPUs within a distance from 0, one board, to 5"},
    [PATH] = {"-p --gpu_path", FLAG, "The PCIe path between two GPUs"},
    [NEAR_CPU] = {"-C --get-numa-id-of-nearby-cpu", FLAG, "The NUMA node of the nearest CPUs"},
    [NEAR_MEMORY] = {"-M --get-numa-id-of-nearby-mem", FLAG, "The NUMA node of the nearest memory"},
    [OWN_NODE] = {"-gnid --gpu-numa-id", FLAG, "The NUMA node of the GPU's own memory"},
    {"-nvme --matrix_nvme", UNSUPPORTED},
    {NULL},
};

/* By NVML's level over ten. */
static const char *const LEVELS[] = {"PIX", "PIX", "PXB", "PHB", "NODE", "SYS"};
static const char *const WAYS[] = {"a single PCIe switch on a dual GPU board",
                                   "a single PCIe switch",
                                   "multiple PCIe switches",
                                   "a PCIe host bridge",
                                   "an on-CPU interconnect between PCIe host bridges",
                                   "an SMP interconnect link between NUMA nodes"};
static const char LEGEND[] =
    "\nLegend:\n\n  X    = Self\n"
    "  SYS  = Connection traversing PCIe as well as the SMP interconnect between NUMA nodes (e.g., QPI/UPI)\n"
    "  NODE = Connection traversing PCIe as well as the interconnect between PCIe Host Bridges within a NUMA node\n"
    "  PHB  = Connection traversing PCIe as well as a PCIe Host Bridge (typically the CPU)\n"
    "  PXB  = Connection traversing multiple PCIe bridges (without traversing the PCIe Host Bridge)\n"
    "  PIX  = Connection traversing at most a single PCIe bridge\n";

/* Return how far apart two GPUs are, as an index of LEVELS and WAYS. */
static unsigned distance(nvmlDevice_t one, nvmlDevice_t other) {
    unsigned level = NVML_TOPOLOGY_SYSTEM;
    note_failure(CALL(nvmlDeviceGetTopologyCommonAncestor, one, other, &level));
    return level / 10 % COUNT(LEVELS);
}

/* Return whether a link ends at the GPU with an address or, with none, at a switch. */
static bool link_ends_at(nvmlDevice_t gpu, unsigned link, const char *address) {
    if (address) {
        nvmlPciInfo_t remote;
        if (CALL(nvmlDeviceGetNvLinkRemotePciInfo_v2, gpu, link, &remote)) return false;
        return !strcmp(remote.busId, address);
    }
    unsigned type;
    if (CALL(nvmlDeviceGetNvLinkRemoteDeviceType, gpu, link, &type)) return false;
    return type == NVML_NVLINK_DEVICE_TYPE_SWITCH;
}

/* Count a GPU's active links to the GPU at an address or, with none, to switches. */
static unsigned links_to(nvmlDevice_t gpu, const char *address) {
    unsigned count = 0;
    for (unsigned link = 0; link < MAX_LINKS; link++) {
        unsigned is_active;
        if (CALL(nvmlDeviceGetNvLinkState, gpu, link, &is_active) || !is_active) continue;
        if (link_ends_at(gpu, link, address)) count++;
    }
    return count;
}

static bool has_bit(const unsigned long *mask, unsigned bit) {
    return bit < 64 * MASK_WORDS && mask[bit / 64] >> bit % 64 & 1;
}

/* Print a mask as ranges such as 0-3,8, or N/A if it is empty or its call has failed. */
static void print_ranges(nvmlReturn_t result, const unsigned long *mask) {
    const char *separator = "";
    for (unsigned bit = 0; !result && bit < 64 * MASK_WORDS; bit++) {
        if (!has_bit(mask, bit)) continue;
        unsigned first = bit;
        while (has_bit(mask, bit + 1)) bit++;
        printf("%s%u", separator, first);
        if (bit > first) printf("-%u", bit);
        separator = ",";
    }
    if (!*separator) fputs("N/A", stdout);
}

static void print_near_memory(nvmlDevice_t gpu) {
    unsigned long mask[MASK_WORDS];
    print_ranges(CALL(nvmlDeviceGetMemoryAffinity, gpu, MASK_WORDS, mask, NVML_AFFINITY_SCOPE_NODE),
                 mask);
}

static void print_own_node(nvmlDevice_t gpu) {
    unsigned node;
    if (CALL(nvmlDeviceGetNumaNodeId, gpu, &node))
        puts("N/A");
    else
        printf("%u\n", node);
}

static void print_affinities(nvmlDevice_t gpu) {
    unsigned long mask[MASK_WORDS];
    print_ranges(CALL(nvmlDeviceGetCpuAffinity, gpu, MASK_WORDS, mask), mask);
    putchar('\t');
    print_near_memory(gpu);
    fputs("\t\t", stdout);
    print_own_node(gpu);
}

/* Print how each GPU reaches each other one: by NVLink through switches or directly, or else by
 * PCIe. */
static void print_matrix(struct gpus gpus, bool with_nvlink) {
    unsigned *switch_links = allocate(gpus.count, sizeof *switch_links);
    fputs("\t" UNDERLINED, stdout);
    FOR_EACH_GPU(gpu, gpus) {
        printf("GPU%u\t", gpu->index);
        switch_links[gpu - gpus.items] =
            with_nvlink && !has_mig_on(gpu->handle) ? links_to(gpu->handle, NULL) : 0;
    }
    puts("CPU Affinity\tNUMA Affinity\tGPU NUMA ID" PLAIN);
    FOR_EACH_GPU(gpu, gpus) {
        printf("GPU%u\t", gpu->index);
        FOR_EACH_GPU(other, gpus) {
            unsigned links = switch_links[other - gpus.items] ? switch_links[gpu - gpus.items] : 0;
            if (!links && with_nvlink && other != gpu && !has_mig_on(gpu->handle) &&
                !has_mig_on(other->handle))
                links = links_to(gpu->handle, cell("pci.bus_id", other->handle, "").text);
            if (other == gpu)
                fputs(" X \t", stdout);
            else if (links)
                printf("NV%u\t", links);
            else
                printf("%s\t", LEVELS[distance(gpu->handle, other->handle)]);
        }
        print_affinities(gpu->handle);
    }
    fputs(LEGEND, stdout);
    if (with_nvlink) puts("  NV#  = Connection traversing a bonded set of # NVLinks");
    free(switch_links);
}

/* Print the matrix of one peer-to-peer capability. Only the first letter counts. */
static void print_peers(struct gpus gpus, const char *letters) {
    static const char *const statuses[] = {"OK", "CNS", "GNS", "TNS", "DR", "NS", "U"};
    const char *known = "rwnap";
    const char *capability = *letters ? strchr(known, *letters) : NULL;
    if (!capability) fail(EXIT_USAGE, "Invalid p2p capability index specified at the command-line");
    fputs(" \t" UNDERLINED, stdout);
    FOR_EACH_GPU(gpu, gpus) printf("GPU%u\t", gpu->index);
    puts(PLAIN);
    FOR_EACH_GPU(gpu, gpus) {
        printf(" GPU%u\t", gpu->index);
        FOR_EACH_GPU(other, gpus) {
            unsigned status = COUNT(statuses) - 1;
            if (other != gpu)
                CALL(nvmlDeviceGetP2PStatus, gpu->handle, other->handle, capability - known,
                     &status);
            printf("%s\t", other == gpu ? "X" : statuses[status % COUNT(statuses)]);
        }
        putchar('\n');
    }
    puts("\nLegend:\n\n  X    = Self\n  OK   = Status Ok\n  CNS  = Chipset not supported\n"
         "  GNS  = GPU not supported\n  TNS  = Topology not supported\n  NS   = Not supported\n"
         "  U    = Unknown");
}

static void print_near_cpu(struct gpus gpus, unsigned cpu) {
    unsigned long mask[MASK_WORDS];
    bool printed_any = false;
    FOR_EACH_GPU(gpu, gpus) {
        if (CALL(nvmlDeviceGetCpuAffinity, gpu->handle, MASK_WORDS, mask) || !has_bit(mask, cpu))
            continue;
        if (!printed_any) printf("The GPUs that have an affinity with CPU %u are:\n", cpu);
        printf(printed_any ? ", %u" : "%u", gpu->index);
        printed_any = true;
    }
    if (!printed_any) printf("No GPUs were found to have an affinity with CPU %u.", cpu);
    puts("\n");
}

/* Print the GPUs that are no further than `maximum` from one. */
static void print_nearest(struct gpus gpus, struct gpu from, unsigned maximum) {
    bool printed_any = false;
    FOR_EACH_GPU(gpu, gpus) {
        if (gpu->handle == from.handle || distance(from.handle, gpu->handle) > maximum) continue;
        if (!printed_any && maximum == NVML_TOPOLOGY_HOSTBRIDGE / 10)
            printf("Device %u is connected by the same PCIe host bridge to device(s): ",
                   from.index);
        else if (!printed_any)
            printf("Device %u is connected by way of %s to device(s): ", from.index, WAYS[maximum]);
        printf(printed_any ? ", %u" : "%u", gpu->index);
        printed_any = true;
    }
    if (!printed_any)
        printf("Device %u is not connected to other devices by way of %s.", from.index,
               WAYS[maximum]);
    puts("\n");
}

/* Return the one GPU that -i names, or exit with a message that starts with `what`. */
static struct gpu choose_one_gpu(const char *what) {
    struct gpus chosen = options[ID].value ? choose_gpus(options[ID].value) : (struct gpus){0};
    if (chosen.count != 1)
        fail(EXIT_USAGE,
             "%s must be used in conjunction with the -i argument which must be a"
             " single identifier.\n",
             what);
    struct gpu gpu = *chosen.items;
    free(chosen.items);
    return gpu;
}

static void print_path(void) {
    const char *ids = options[ID].value;
    struct gpus ends = ids && reaches_gpus(ids) ? choose_gpus(ids) : (struct gpus){0};
    if (ends.count != 2)
        fail(EXIT_USAGE, "Path command line flag must be used in conjection with the -i argument"
                         " which must be two GPU identifiers.\n");
    struct gpu from = ends.items[0];
    struct gpu to = ends.items[1];
    printf("Device %u is connected to device %u by way of %s.\n\n", from.index, to.index,
           WAYS[distance(from.handle, to.handle)]);
    free(ends.items);
}

static void print_near_node(struct gpu gpu, const char *kind) {
    printf("NUMA IDs of closest %s: ", kind);
    print_near_memory(gpu.handle);
    putchar('\n');
}

static void print_nearest_to_chosen(struct gpus gpus) {
    struct gpu from = choose_one_gpu("Nearest GPUs argument");
    unsigned maximum = number_in(&options[NEAREST], ~0u);
    if (maximum >= COUNT(WAYS)) fail(EXIT_OTHER, "Failed to display the nearest GPUs\n");
    print_nearest(gpus, from, maximum);
}

static void check_id_is_used(void) {
    for (unsigned n = NEAREST; n <= OWN_NODE; n++)
        if (options[n].value) return;
    if (options[ID].value)
        fail(EXIT_OTHER,
             "The -i command line argument must be used in conjunction with -n or -p.\n");
}

/* Answer every option that is given, in NVIDIA's order. */
void run_topo(char **words) {
    read_command(words, options, "topo", "Show how the GPUs are connected.");
    start_nvml();
    bool is_matrix = options[MATRIX].value || options[PCI_MATRIX].value;
    if (is_matrix && !reaches_gpus(NULL)) fail(EXIT_OTHER, "Failed to run topology matrix\n");
    if (options[PEERS].value && !reaches_gpus(NULL))
        fail(EXIT_OTHER, "Failed to display p2p capability matrix for the specified p2p Index\n");
    struct gpus gpus = choose_gpus(NULL);
    if (exit_code()) exit(exit_code());
    if (options[NEAREST].value) print_nearest_to_chosen(gpus);
    if (options[PATH].value) print_path();
    if (options[CPU].value) print_near_cpu(gpus, number_in(&options[CPU], ~0u));
    if (options[PEERS].value) print_peers(gpus, options[PEERS].value);
    check_id_is_used();
    if (options[NEAR_CPU].value) print_near_node(choose_one_gpu("NUMA ID of nearest CPU"), "CPU");
    if (options[NEAR_MEMORY].value)
        print_near_node(choose_one_gpu("NUMA ID of nearest memory"), "memory");
    if (options[OWN_NODE].value) print_own_node(choose_one_gpu("GPU NUMA ID command").handle);
    if (options[MATRIX].value) print_matrix(gpus, true);
    if (options[PCI_MATRIX].value) print_matrix(gpus, false);
    free(gpus.items);
}
