/* The default table, and -L. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fields.h"

#define WIDTH 89
#define NAME_WIDTH 27
#define PROCESS_NAME_WIDTH 37

struct cell {
    char text[TEXT_SIZE + 8];
};

static struct cell cell(const char *name, struct gpu gpu, const char *suffix) {
    const struct field *field = field_named(name);
    struct value value;
    struct cell cell;
    nvmlReturn_t result = read_field(field, gpu.handle, &value);
    if (result)
        strcpy(cell.text, result == NVML_ERROR_NOT_SUPPORTED ? "N/A" : "ERR!");
    else if (field->style && field->style->divisor)
        snprintf(cell.text, sizeof cell.text, "%lld%s",
                 (long long)(value.number / field->style->divisor), suffix);
    else
        snprintf(cell.text, sizeof cell.text, "%s%s", value.text, suffix);
    return cell;
}

/* The table has shorter words for some values. */
static struct cell brief(const char *name, struct gpu gpu) {
    static const char *const words[][2] = {
        {"Enabled", "On"},
        {"Disabled", "Off"},
        {"Exclusive_Thread", "E. Thread"},
        {"Exclusive_Process", "E. Process"},
    };
    struct cell found = cell(name, gpu, "");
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

static void print_gpu(struct gpu gpu) {
    struct cell name = cell("name", gpu, ""), ecc = brief("ecc.mode.current", gpu);
    if (strlen(name.text) > NAME_WIDTH) strcpy(name.text + NAME_WIDTH - 3, "...");
    if (!strcmp(ecc.text, "On")) ecc = cell("ecc.errors.uncorrected.volatile.total", gpu, "");
    printf("| %3u  %-31s%-4s|   %16s %3s | %20s |\n", gpu.index, name.text,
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

static void print_processes(const struct gpu *gpus, unsigned count) {
    bool any = false;
    rule('+', '-', '-');
    printf("| %-88s|\n", "Processes:");
    printf("|  GPU   GI   CI %16s   Type   %-36sGPU Memory |\n", "PID", "Process name");
    printf("| %-77sUsage      |\n", "       ID   ID");
    rule('|', '=', '=');
    for (const struct gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        struct process *processes;
        unsigned running = list_processes(*gpu, true, &processes);
        for (struct process *process = processes; process < processes + running; process++) {
            char *name = process->name;
            if (strlen(name) > PROCESS_NAME_WIDTH)
                name = memcpy(name + strlen(name) - PROCESS_NAME_WIDTH, "...", 3);
            printf("| %4u   N/A  N/A %15u %6s   %-37s%6lluMiB |\n", gpu->index, process->pid,
                   process->type, name, process->mib);
            any = true;
        }
        free(processes);
    }
    if (!any) printf("|  %-87s|\n", "No running processes found");
    rule('+', '-', '-');
}

void print_table(const struct gpu *gpus, unsigned count) {
    char date[64], cuda[32];
    time_t now = time(NULL);
    int version = 0;
    if (!count) return;
    struct cell driver = cell("driver_version", gpus[0], "");
    CALL(nvmlSystemGetCudaDriverVersion, &version);
    snprintf(cuda, sizeof cuda, "%d.%d", version / 1000, version % 1000 / 10);
    strftime(date, sizeof date, "%a %b %e %H:%M:%S %Y", localtime(&now));

    printf("%-31s\n", date);
    rule('+', '-', '-');
    printf("| NVIDIA-SMI %-22s Driver Version: %-14s CUDA Version: %-8s |\n", driver.text,
           driver.text, cuda);
    rule('+', '-', '+');
    columns("GPU  Name                 Persistence-M", "Bus-Id          Disp.A",
            "Volatile Uncorr. ECC");
    columns("Fan  Temp   Perf          Pwr:Usage/Cap", "Memory-Usage", "GPU-Util  Compute M.");
    columns("", "", "MIG M.");
    rule('|', '=', '+');
    for (unsigned n = 0; n < count; n++) print_gpu(gpus[n]);
    putchar('\n');
    print_processes(gpus, count);
}

static void print_mig_devices(nvmlDevice_t gpu) {
    char name[TEXT_SIZE], uuid[TEXT_SIZE];
    nvmlDevice_t device;
    for (unsigned n = 0; !CALL(nvmlDeviceGetMigDeviceHandleByIndex, gpu, n, &device); n++)
        if (!CALL(nvmlDeviceGetName, device, name, sizeof name) &&
            !CALL(nvmlDeviceGetUUID, device, uuid, sizeof uuid))
            printf("  %-15s Device %2u: (UUID: %s)\n", strstr(name, "MIG ") ?: name, n, uuid);
}

void print_list(const struct gpu *gpus, unsigned count) {
    for (const struct gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        printf("GPU %u: %s (UUID: %s)\n", gpu->index, cell("name", *gpu, "").text,
               cell("uuid", *gpu, "").text);
        print_mig_devices(gpu->handle);
    }
}
