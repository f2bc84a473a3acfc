/* The default table, and -L. */
#include <time.h>

#include "fields.h"

#define WIDTH 89
#define NAME_WIDTH 27
#define PROCESS_NAME_WIDTH 37
#define MIG_RULE                                                                                   \
    "+------------------+----------------------------------+-----------+-----------------------+"

/* The table has shorter words for some values. */
static struct text brief(const char *name, nvmlDevice_t gpu) {
    static const char *const words[][2] = {
        {"Enabled", "On"},
        {"Disabled", "Off"},
        {"Exclusive_Thread", "E. Thread"},
        {"Exclusive_Process", "E. Process"},
    };
    struct text found = cell(name, gpu, "");
    for (size_t n = 0; n < COUNT(words); n++)
        if (!strcmp(found.text, words[n][0])) strcpy(found.text, words[n][1]);
    return found;
}

/* A line across the table, with `joint` between the three columns. */
static void rule(char edge, char fill, char joint) {
    putchar(edge);
    for (int n = 0; n < WIDTH; n++) putchar(n == 41 || n == 66 ? joint : fill);
    printf("%c\n", edge);
}

static void columns(const char *left, const char *middle, const char *right) {
    printf("| %-39s | %22s | %20s |\n", left, middle, right);
}

static void print_gpu(unsigned index, nvmlDevice_t gpu) {
    struct text name = cell("name", gpu, ""), ecc = brief("ecc.mode.current", gpu);
    if (strlen(name.text) > NAME_WIDTH) strcpy(name.text + NAME_WIDTH - 3, "...");
    if (!strcmp(ecc.text, "On") && !has_mig_on(gpu))
        ecc = cell("ecc.errors.uncorrected.volatile.total", gpu, "");
    printf("| %3u  %-31s%-4s|   %16s %3s | %20s |\n", index, name.text,
           brief("persistence_mode", gpu).text, cell("pci.bus_id", gpu, "").text,
           brief("display_active", gpu).text, ecc.text);
    printf("|%4s%6s%6s%16s / %5s |%11s / %9s |%8s%13s |\n", cell("fan.speed", gpu, "%").text,
           cell("temperature.gpu", gpu, "C").text, cell("pstate", gpu, "").text,
           cell("power.draw", gpu, "W").text, cell("enforced.power.limit", gpu, "W").text,
           cell("memory.used", gpu, "MiB").text, cell("memory.total", gpu, "MiB").text,
           cell("utilization.gpu", gpu, "%").text, brief("compute_mode", gpu).text);
    columns("", "", cell("mig.mode.current", gpu, "").text);
    rule('+', '-', '+');
}

static struct text of_mig(const char *name, const struct subject *device) {
    const struct field *list = GPU_FIELDS;
    while (list->list != list_mig_devices) list++;
    struct value value;
    struct text found = {"N/A"};
    if (!read_field(field_in(list + 1, name), device, &value)) strcpy(found.text, value.text);
    return found;
}

static void print_mig_device(unsigned index, const struct subject *of) {
#define OF(name) of_mig(name, of).text
    printf("| %2u %4s %3s %3s  |%19s / %8s    |%3s %6s |%3s %3s %4s %4s %4s |\n", index, OF("gi"),
           OF("ci"), OF("index"), cell("memory.used", of->device, "MiB").text,
           cell("memory.total", of->device, "MiB").text, OF("sm"),
           OF("ecc.errors.uncorrected.volatile.sram"), OF("ce"), OF("enc"), OF("dec"), OF("ofa"),
           OF("jpg"));
    printf("|%18s|%19s / %8s    |%11s|%23s|\n" MIG_RULE "\n", "",
           cell("bar1.used", of->device, "MiB").text, cell("bar1.total", of->device, "MiB").text,
           "", "");
}

static void print_mig_devices(struct gpus gpus) {
    bool is_on = false, any = false;
    for EACH(gpu, gpus) is_on |= has_mig_on(gpu->handle);
    if (!is_on) return;
    rule('+', '-', '-');
    printf("| %-88s|\n" MIG_RULE "\n", "MIG devices:");
    puts(
        "| GPU  GI  CI  MIG |              Shared Memory-Usage |        Vol|        Shared         |\n"
        "|      ID  ID  Dev |                Shared BAR1-Usage | SM     Unc| CE ENC  DEC  OFA  JPG |\n"
        "|                  |                                  |        ECC|                       |\n"
        "|==================+==================================+===========+=======================|");
    for EACH(gpu, gpus) {
        struct subject *devices;
        unsigned count;
        list_mig_devices(NULL, &(struct subject){.device = gpu->handle}, &devices, &count);
        for (unsigned n = 0; n < count; n++, any = true) print_mig_device(gpu->index, &devices[n]);
        free(devices);
    }
    if (!any) printf("|  %-87s|\n", "No MIG devices found"), rule('+', '-', '-');
    putchar('\n');
}

static struct text instance(long long id) {
    struct text found = {"N/A"};
    if (id >= 0) snprintf(found.text, sizeof found.text, "%lld", id);
    return found;
}

static void print_process(unsigned index, struct subject *process) {
    static const char *const types[] = {"", "C", "G", "C+G"};
    const long long *parts = process->parts;
    char *name = process->name;
    if (strlen(name) > PROCESS_NAME_WIDTH)
        name = memcpy(name + strlen(name) - PROCESS_NAME_WIDTH, "...", 3);
    printf(parts[GPU_INSTANCE] < 0 ? "| %4u %5s %4s %15lld" : "| %4u %4s %4s %16lld", index,
           instance(parts[GPU_INSTANCE]).text, instance(parts[COMPUTE_INSTANCE]).text, parts[PID]);
    printf(" %6s   %-37s%6lluMiB |\n", types[parts[PROCESS_TYPE]], name,
           whole_mib(parts[USED_MEMORY]));
}

static void print_processes(struct gpus gpus) {
    bool any = false;
    rule('+', '-', '-');
    printf("| %-88s|\n", "Processes:");
    printf("|  GPU   GI   CI %16s   Type   %-36sGPU Memory |\n", "PID", "Process name");
    printf("| %-77sUsage      |\n", "       ID   ID");
    rule('|', '=', '=');
    for EACH(gpu, gpus) {
        struct subject *processes;
        unsigned count;
        list_processes(NULL, &(struct subject){.device = gpu->handle}, &processes, &count);
        for (unsigned n = 0; n < count; n++, any = true) print_process(gpu->index, &processes[n]);
        free(processes);
    }
    if (!any) printf("|  %-87s|\n", "No running processes found");
    rule('+', '-', '-');
}

void print_table(struct gpus gpus) {
    char date[64];
    time_t now = time(NULL);
    if (!gpus.count) return;
    struct text driver = cell("driver_version", gpus.each->handle, "");
    strftime(date, sizeof date, DATE_FORMAT, localtime(&now));

    printf("%-31s\n", date);
    rule('+', '-', '-');
    printf("| NVIDIA-SMI %-22s Driver Version: %-14s CUDA Version: %-8s |\n", driver.text,
           driver.text, cell("cuda_version", gpus.each->handle, "").text);
    rule('+', '-', '+');
    columns("GPU  Name                 Persistence-M", "Bus-Id          Disp.A",
            "Volatile Uncorr. ECC");
    columns("Fan  Temp   Perf          Pwr:Usage/Cap", "Memory-Usage", "GPU-Util  Compute M.");
    columns("", "", "MIG M.");
    rule('|', '=', '+');
    for EACH(gpu, gpus) print_gpu(gpu->index, gpu->handle);
    putchar('\n');
    print_mig_devices(gpus);
    print_processes(gpus);
    for EACH(gpu, gpus) {
        if (number_of("inforom.checksum_validation", gpu->handle, true)) continue;
        printf("WARNING: infoROM is corrupted at gpu %s\n",
               cell("pci.bus_id", gpu->handle, "").text + 4);
        note_failure(NVML_ERROR_CORRUPTED_INFOROM);
    }
}

void print_listed(struct gpu gpu) {
    struct subject *devices;
    unsigned count;
    print_gpu_line(gpu);
    list_mig_devices(NULL, &(struct subject){.device = gpu.handle}, &devices, &count);
    for (const struct subject *of = devices; of < devices + count; of++) {
        struct text name = cell("name", of->device, "");
        printf("  %-15s Device %2lld: (UUID: %s)\n", strstr(name.text, "MIG ") ?: name.text,
               of->parts[MIG_INDEX], cell("uuid", of->device, "").text);
    }
    free(devices);
}
