/* --query-gpu and --query-compute-apps, as CSV. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fields.h"

enum { PID = 1, PROCESS_NAME, USED_MEMORY };

/* A column is a field of the GPU, or a part of the process. */
struct column {
    const char *names, *unit, *of_gpu;
    int part;
};

static const struct column PROCESS_COLUMNS[] = {
    {"timestamp", .of_gpu = "timestamp"},
    {"gpu_name", .of_gpu = "name"},
    {"gpu_bus_id", .of_gpu = "pci.bus_id"},
    {"gpu_serial", .of_gpu = "serial"},
    {"gpu_uuid", .of_gpu = "uuid"},
    {"pid", .part = PID},
    {"process_name name", .part = PROCESS_NAME},
    {"used_gpu_memory used_memory", .unit = "MiB", .part = USED_MEMORY},
};

struct query {
    bool of_processes;
    size_t count;
    struct column columns[];
};

static struct column column_named(const char *name, bool of_processes) {
    const struct field *field = of_processes ? NULL : field_named(name);
    if (field) return (struct column){field->names, field->style ? field->style->unit : NULL, name, 0};
    for (size_t n = 0; of_processes && n < COUNT(PROCESS_COLUMNS); n++)
        if (has_name(PROCESS_COLUMNS[n].names, name)) return PROCESS_COLUMNS[n];
    printf("Field \"%s\" is not a valid field to query.\n\n", name);
    exit(EXIT_USAGE);
}

struct query *parse_query(char *names, bool of_processes) {
    struct query *query = allocate(1, sizeof *query + (strlen(names) + 1) * sizeof(struct column));
    query->of_processes = of_processes;
    while (names) query->columns[query->count++] = column_named(strsep(&names, ","), of_processes);
    return query;
}

static void print_cell(struct column column, bool units, struct gpu gpu, const struct process *process) {
    struct value value;
    nvmlReturn_t result = NVML_SUCCESS;
    if (column.of_gpu)
        result = read_field(field_named(column.of_gpu), gpu.handle, &value);
    else if (column.part == PROCESS_NAME)
        strcpy(value.text, process->name);
    else
        snprintf(value.text, TEXT_SIZE, "%llu", column.part == PID ? process->pid : process->mib);

    if (result == NVML_ERROR_NOT_SUPPORTED)
        fputs(strncmp(column.names, "fabric.", strlen("fabric.")) ? "[N/A]" : "N/A", stdout);
    else if (result)
        printf("[%s]", CALL(nvmlErrorString, result));
    else if (column.unit && units)
        printf("%s %s", value.text, column.unit);
    else
        fputs(value.text, stdout);
}

static void print_row(const struct query *query, bool units, struct gpu gpu,
                      const struct process *process) {
    for (size_t n = 0; n < query->count; n++) {
        print_cell(query->columns[n], units, gpu, process);
        fputs(n + 1 < query->count ? ", " : "\n", stdout);
    }
}

void print_query(const struct query *query, struct csv_format format, const struct gpu *gpus,
                 unsigned count) {
    for (size_t n = 0; format.header && n < query->count; n++) {
        struct column column = query->columns[n];
        printf("%.*s", (int)strcspn(column.names, " "), column.names);
        if (column.unit) printf(" [%s]", column.unit);
        fputs(n + 1 < query->count ? ", " : "\n", stdout);
    }
    for (const struct gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        if (!query->of_processes) {
            print_row(query, format.units, *gpu, NULL);
            continue;
        }
        struct process *processes;
        unsigned running = list_processes(*gpu, false, &processes);
        for (unsigned n = 0; n < running; n++) print_row(query, format.units, *gpu, &processes[n]);
        free(processes);
    }
}

void print_field_names(bool of_processes) {
    for (size_t n = 0; of_processes && n < COUNT(PROCESS_COLUMNS); n++) puts(PROCESS_COLUMNS[n].names);
    for (const struct field *field = GPU_FIELDS; !of_processes && field->names; field++)
        puts(field->names);
}
