/* The default table, and -L. */
#include <time.h>

#include "fields.h"

#define WIDTH 89
#define NAME_WIDTH 27
#define PROCESS_NAME_WIDTH 37
#define MIG_RULE                                                                                   \
    "+------------------+----------------------------------+-----------+-----------------------+"

/* Return a field with the shorter word that the table has for some values. */
static struct text short_cell(const char *name, nvmlDevice_t gpu) {
    static const char *const words[][2] = {
        {"Enabled", "On"},
        {"Disabled", "Off"},
        {"Exclusive_Thread", "E. Thread"},
        {"Exclusive_Process", "E. Process"},
    };
    struct text shown = cell(name, gpu, "");
    for (size_t n = 0; n < COUNT(words); n++)
        if (!strcmp(shown.text, words[n][0])) strcpy(shown.text, words[n][1]);
    return shown;
}

/* Print a line across the table, with `joint` between the three columns. */
static void print_rule(char edge, char fill, char joint) {
    putchar(edge);
    for (int n = 0; n < WIDTH; n++) putchar(n == 41 || n == 66 ? joint : fill);
    printf("%c\n", edge);
}

static void print_columns(const char *left, const char *middle, const char *right) {
    printf("| %-39s | %22s | %20s |\n", left, middle, right);
}

static void print_gpu(unsigned index, nvmlDevice_t gpu) {
    struct text name = cell("name", gpu, "");
    struct text ecc = short_cell("ecc.mode.current", gpu);
    if (strlen(name.text) > NAME_WIDTH) strcpy(name.text + NAME_WIDTH - 3, "...");
    if (!strcmp(ecc.text, "On") && !has_mig_on(gpu))
        ecc = cell("ecc.errors.uncorrected.volatile.total", gpu, "");
    printf("| %3u  %-31s%-4s|   %16s %3s | %20s |\n", index, name.text,
           short_cell("persistence_mode", gpu).text, cell("pci.bus_id", gpu, "").text,
           short_cell("display_active", gpu).text, ecc.text);
    printf("|%4s%6s%6s%16s / %5s |%11s / %9s |%8s%13s |\n", cell("fan.speed", gpu, "%").text,
           cell("temperature.gpu", gpu, "C").text, cell("pstate", gpu, "").text,
           cell("power.draw", gpu, "W").text, cell("enforced.power.limit", gpu, "W").text,
           cell("memory.used", gpu, "MiB").text, cell("memory.total", gpu, "MiB").text,
           cell("utilization.gpu", gpu, "%").text, short_cell("compute_mode", gpu).text);
    print_columns("", "", cell("mig.mode.current", gpu, "").text);
    print_rule('+', '-', '+');
}

/* Return a field from the list of MIG devices, or N/A. */
static struct text mig_cell(const char *name, const struct subject *device) {
    const struct field *list = GPU_FIELDS;
    while (list->list != list_mig_devices) list++;
    struct value value;
    struct text shown = {"N/A"};
    if (!read_field(field_in(list + 1, name), device, &value)) strcpy(shown.text, value.text);
    return shown;
}

static void print_mig_device(unsigned index, const struct subject *subject) {
#define MIG_CELL(name) mig_cell(name, subject).text
    printf("| %2u %4s %3s %3s  |%19s / %8s    |%3s %6s |%3s %3s %4s %4s %4s |\n", index,
           MIG_CELL("gi"), MIG_CELL("ci"), MIG_CELL("index"),
           cell("memory.used", subject->device, "MiB").text,
           cell("memory.total", subject->device, "MiB").text, MIG_CELL("sm"),
           MIG_CELL("ecc.errors.uncorrected.volatile.sram"), MIG_CELL("ce"), MIG_CELL("enc"),
           MIG_CELL("dec"), MIG_CELL("ofa"), MIG_CELL("jpg"));
    printf("|%18s|%19s / %8s    |%11s|%23s|\n" MIG_RULE "\n", "",
           cell("bar1.used", subject->device, "MiB").text,
           cell("bar1.total", subject->device, "MiB").text, "", "");
}

static void print_mig_devices(struct gpus gpus) {
    bool is_on = false, printed_any = false;
    FOR_EACH_GPU(gpu, gpus) is_on |= has_mig_on(gpu->handle);
    if (!is_on) return;
    print_rule('+', '-', '-');
    printf("| %-88s|\n" MIG_RULE "\n", "MIG devices:");
    puts(
        "| GPU  GI  CI  MIG |              Shared Memory-Usage |        Vol|        Shared         |\n"
        "|      ID  ID  Dev |                Shared BAR1-Usage | SM     Unc| CE ENC  DEC  OFA  JPG |\n"
        "|                  |                                  |        ECC|                       |\n"
        "|==================+==================================+===========+=======================|");
    FOR_EACH_GPU(gpu, gpus) {
        struct subject *devices;
        unsigned count;
        list_mig_devices(NULL, &(struct subject){.device = gpu->handle}, &devices, &count);
        for (unsigned n = 0; n < count; n++) print_mig_device(gpu->index, &devices[n]);
        if (count) printed_any = true;
        free(devices);
    }
    if (!printed_any) {
        printf("|  %-87s|\n", "No MIG devices found");
        print_rule('+', '-', '-');
    }
    putchar('\n');
}

static struct text instance_cell(long long id) {
    struct text shown = {"N/A"};
    if (id >= 0) snprintf(shown.text, sizeof shown.text, "%lld", id);
    return shown;
}

static void print_process(unsigned index, struct subject *process) {
    static const char *const types[] = {"", "C", "G", "C+G"};
    const long long *parts = process->parts;
    char *name = process->name;
    if (strlen(name) > PROCESS_NAME_WIDTH) {
        name += strlen(name) - PROCESS_NAME_WIDTH;
        memcpy(name, "...", 3);
    }
    printf(parts[GPU_INSTANCE] < 0 ? "| %4u %5s %4s %15lld" : "| %4u %4s %4s %16lld", index,
           instance_cell(parts[GPU_INSTANCE]).text, instance_cell(parts[COMPUTE_INSTANCE]).text,
           parts[PID]);
    printf(" %6s   %-37s%6lluMiB |\n", types[parts[PROCESS_TYPE]], name,
           ceil_mib(parts[USED_MEMORY]));
}

static void print_processes(struct gpus gpus) {
    bool printed_any = false;
    print_rule('+', '-', '-');
    printf("| %-88s|\n", "Processes:");
    printf("|  GPU   GI   CI %16s   Type   %-36sGPU Memory |\n", "PID", "Process name");
    printf("| %-77sUsage      |\n", "       ID   ID");
    print_rule('|', '=', '=');
    FOR_EACH_GPU(gpu, gpus) {
        struct subject *processes;
        unsigned count;
        list_processes(NULL, &(struct subject){.device = gpu->handle}, &processes, &count);
        for (unsigned n = 0; n < count; n++) print_process(gpu->index, &processes[n]);
        if (count) printed_any = true;
        free(processes);
    }
    if (!printed_any) printf("|  %-87s|\n", "No running processes found");
    print_rule('+', '-', '-');
}

void print_table(struct gpus gpus) {
    char date[64];
    time_t now = time(NULL);
    if (!gpus.count) return;
    struct text driver = cell("driver_version", gpus.items->handle, "");
    strftime(date, sizeof date, DATE_FORMAT, localtime(&now));

    printf("%-31s\n", date);
    print_rule('+', '-', '-');
    printf("| NVIDIA-SMI %-22s Driver Version: %-14s CUDA Version: %-8s |\n", driver.text,
           driver.text, cell("cuda_version", gpus.items->handle, "").text);
    print_rule('+', '-', '+');
    print_columns("GPU  Name                 Persistence-M", "Bus-Id          Disp.A",
                  "Volatile Uncorr. ECC");
    print_columns("Fan  Temp   Perf          Pwr:Usage/Cap", "Memory-Usage",
                  "GPU-Util  Compute M.");
    print_columns("", "", "MIG M.");
    print_rule('|', '=', '+');
    FOR_EACH_GPU(gpu, gpus) print_gpu(gpu->index, gpu->handle);
    putchar('\n');
    print_mig_devices(gpus);
    print_processes(gpus);
    FOR_EACH_GPU(gpu, gpus) {
        if (number_of("inforom.checksum_validation", gpu->handle, true)) continue;
        printf("WARNING: infoROM is corrupted at gpu %s\n",
               cell("pci.bus_id", gpu->handle, "").text + 4);
        note_failure(NVML_ERROR_CORRUPTED_INFOROM);
    }
}

/* Print a GPU and its MIG devices, for -L. */
void print_listed(struct gpu gpu) {
    struct subject *devices;
    unsigned count;
    print_gpu_line(gpu);
    list_mig_devices(NULL, &(struct subject){.device = gpu.handle}, &devices, &count);
    for (const struct subject *subject = devices; subject < devices + count; subject++) {
        struct text name = cell("name", subject->device, "");
        printf("  %-15s Device %2lld: (UUID: %s)\n", strstr(name.text, "MIG ") ?: name.text,
               subject->parts[MIG_INDEX], cell("uuid", subject->device, "").text);
    }
    free(devices);
}
