/* nvidia-smi topo */
#include "fields.h"

#define MASK_WORDS 64
#define UNDERLINED "\033[4m"
#define PLAIN "\033[0m"

enum { HELP, ID, MATRIX, PCI_MATRIX, PEERS, CPU, NEAREST, PATH, NEAR_CPU, NEAR_MEMORY, OWN_NODE };

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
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
    {"-nvme --matrix_nvme", LACKING},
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

static unsigned distance(nvmlDevice_t one, nvmlDevice_t other) {
    unsigned level = NVML_TOPOLOGY_SYSTEM;
    note_failure(CALL(nvmlDeviceGetTopologyCommonAncestor, one, other, &level));
    return level / 10 % COUNT(LEVELS);
}

/* Its active links to the GPU at an address, or with none to switches. */
static unsigned links_to(nvmlDevice_t gpu, const char *address) {
    unsigned count = 0, active, type;
    nvmlPciInfo_t far;
    for (unsigned link = 0; link < MOST_LINKS; link++) {
        if (CALL(nvmlDeviceGetNvLinkState, gpu, link, &active) || !active) continue;
        if (address)
            count += !CALL(nvmlDeviceGetNvLinkRemotePciInfo_v2, gpu, link, &far) &&
                     !strcmp(far.busId, address);
        else
            count += !CALL(nvmlDeviceGetNvLinkRemoteDeviceType, gpu, link, &type) &&
                     type == NVML_NVLINK_DEVICE_TYPE_SWITCH;
    }
    return count;
}

static bool has_bit(const unsigned long *mask, unsigned bit) {
    return bit < 64 * MASK_WORDS && mask[bit / 64] >> bit % 64 & 1;
}

static void print_ranges(nvmlReturn_t result, const unsigned long *mask) {
    const char *comma = "";
    for (unsigned first = 0, last; !result && first < 64 * MASK_WORDS; first = last + 1) {
        for (last = first; has_bit(mask, first) && has_bit(mask, last + 1);) last++;
        if (has_bit(mask, first))
            printf(last > first ? "%s%u-%u" : "%s%u", comma, first, last), comma = ",";
    }
    if (!*comma) fputs("N/A", stdout);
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

static void print_matrix(struct gpus gpus, bool with_nvlink) {
    unsigned *switched = allocate(gpus.count, sizeof *switched);
    fputs("\t" UNDERLINED, stdout);
    for EACH(gpu, gpus) {
        printf("GPU%u\t", gpu->index);
        switched[gpu - gpus.each] =
            with_nvlink && !has_mig_on(gpu->handle) ? links_to(gpu->handle, NULL) : 0;
    }
    puts("CPU Affinity\tNUMA Affinity\tGPU NUMA ID" PLAIN);
    for EACH(gpu, gpus) {
        printf("GPU%u\t", gpu->index);
        for EACH(other, gpus) {
            unsigned links = switched[other - gpus.each] ? switched[gpu - gpus.each] : 0;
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
    free(switched);
}

/* Only the first letter counts. */
static void print_peers(struct gpus gpus, const char *letters) {
    static const char *const statuses[] = {"OK", "CNS", "GNS", "TNS", "DR", "NS", "U"};
    const char *known = "rwnap", *found = *letters ? strchr(known, *letters) : NULL;
    if (!found) refuse(EXIT_USAGE, "Invalid p2p capability index specified at the command-line");
    fputs(" \t" UNDERLINED, stdout);
    for EACH(gpu, gpus) printf("GPU%u\t", gpu->index);
    puts(PLAIN);
    for EACH(gpu, gpus) {
        printf(" GPU%u\t", gpu->index);
        for EACH(other, gpus) {
            unsigned status = COUNT(statuses) - 1;
            if (other != gpu)
                CALL(nvmlDeviceGetP2PStatus, gpu->handle, other->handle, found - known, &status);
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
    bool any = false;
    for EACH(gpu, gpus) {
        if (CALL(nvmlDeviceGetCpuAffinity, gpu->handle, MASK_WORDS, mask) || !has_bit(mask, cpu))
            continue;
        if (!any) printf("The GPUs that have an affinity with CPU %u are:\n", cpu);
        printf(any ? ", %u" : "%u", gpu->index);
        any = true;
    }
    if (!any) printf("No GPUs were found to have an affinity with CPU %u.", cpu);
    puts("\n");
}

static void print_nearest(struct gpus gpus, struct gpu from, unsigned most) {
    bool any = false;
    for EACH(gpu, gpus) {
        if (gpu->handle == from.handle || distance(from.handle, gpu->handle) > most) continue;
        if (!any && most == NVML_TOPOLOGY_HOSTBRIDGE / 10)
            printf("Device %u is connected by the same PCIe host bridge to device(s): ",
                   from.index);
        else if (!any)
            printf("Device %u is connected by way of %s to device(s): ", from.index, WAYS[most]);
        printf(any ? ", %u" : "%u", gpu->index), any = true;
    }
    if (!any)
        printf("Device %u is not connected to other devices by way of %s.", from.index, WAYS[most]);
    puts("\n");
}

/* `what` starts the message for a line whose -i does not name one GPU. */
static struct gpu the_one_gpu(const char *what) {
    struct gpus chosen = options[ID].value ? choose_gpus(options[ID].value) : (struct gpus){0};
    if (chosen.count != 1)
        refuse(EXIT_USAGE, "%s must be used in conjunction with the -i argument which must be a"
                           " single identifier.\n", what);
    struct gpu gpu = *chosen.each;
    free(chosen.each);
    return gpu;
}

static void print_path(void) {
    const char *ids = options[ID].value;
    struct gpus ends = ids && reaches_gpus(ids) ? choose_gpus(ids) : (struct gpus){0};
    if (ends.count != 2)
        refuse(EXIT_USAGE, "Path command line flag must be used in conjection with the -i argument"
                           " which must be two GPU identifiers.\n");
    struct gpu from = ends.each[0], to = ends.each[1];
    printf("Device %u is connected to device %u by way of %s.\n\n", from.index, to.index,
           WAYS[distance(from.handle, to.handle)]);
    free(ends.each);
}

static void print_near_node(struct gpu gpu, const char *kind) {
    printf("NUMA IDs of closest %s: ", kind);
    print_near_memory(gpu.handle);
    putchar('\n');
}

static void print_nearest_to_chosen(struct gpus gpus) {
    struct gpu from = the_one_gpu("Nearest GPUs argument");
    unsigned most = number_in(&options[NEAREST], ~0u);
    if (most >= COUNT(WAYS)) refuse(EXIT_OTHER, "Failed to display the nearest GPUs\n");
    print_nearest(gpus, from, most);
}

static void check_id_is_used(void) {
    for (unsigned n = NEAREST; n <= OWN_NODE; n++)
        if (options[n].value) return;
    if (options[ID].value)
        refuse(EXIT_OTHER, "The -i command line argument must be used in conjunction with -n or -p.\n");
}

/* Every option that is given is answered, in NVIDIA's order. */
void run_topo(char **words) {
    read_command(words, options, "topo", "Show how the GPUs are connected.");
    start_nvml();
    bool is_matrix = options[MATRIX].value || options[PCI_MATRIX].value;
    if (is_matrix && !reaches_gpus(NULL)) refuse(EXIT_OTHER, "Failed to run topology matrix\n");
    if (options[PEERS].value && !reaches_gpus(NULL))
        refuse(EXIT_OTHER, "Failed to display p2p capability matrix for the specified p2p Index\n");
    struct gpus gpus = choose_gpus(NULL);
    if (exit_code()) exit(exit_code());
    if (options[NEAREST].value) print_nearest_to_chosen(gpus);
    if (options[PATH].value) print_path();
    if (options[CPU].value) print_near_cpu(gpus, number_in(&options[CPU], ~0u));
    if (options[PEERS].value) print_peers(gpus, options[PEERS].value);
    check_id_is_used();
    if (options[NEAR_CPU].value) print_near_node(the_one_gpu("NUMA ID of nearest CPU"), "CPU");
    if (options[NEAR_MEMORY].value)
        print_near_node(the_one_gpu("NUMA ID of nearest memory"), "memory");
    if (options[OWN_NODE].value) print_own_node(the_one_gpu("GPU NUMA ID command").handle);
    if (options[MATRIX].value) print_matrix(gpus, true);
    if (options[PCI_MATRIX].value) print_matrix(gpus, false);
    free(gpus.each);
}
