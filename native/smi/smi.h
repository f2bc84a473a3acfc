/* Decaf's nvidia-smi: an ordinary NVML client, for hosts and containers that lack NVIDIA's. */
#pragma once
#include <nvml_calls.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TEXT_SIZE 512

/* NVIDIA's documented exit codes. Most are NVML's own numbers. */
enum { EXIT_USAGE = 2, EXIT_OTHER = 255 };

struct gpu {
    nvmlDevice_t handle;
    unsigned index;
};

struct process {
    unsigned pid;
    unsigned long long mib;
    const char *type;
    char name[TEXT_SIZE];
};

struct csv_format {
    bool header, units;
};

/* library.c */
#define CALL(name, ...) ((__typeof__(name) *)function_named(#name))(__VA_ARGS__)
void start_nvml(void);
void *function_named(const char *name);
void *allocate(size_t count, size_t size);
void note_failure(nvmlReturn_t result);
int exit_code(void);

/* gpus.c */
unsigned choose_gpus(char *ids, struct gpu **gpus);
unsigned list_processes(struct gpu gpu, bool with_graphics, struct process **processes);

/* reset.c */
void reset_gpus(const struct gpu *gpus, unsigned count);

/* table.c and query.c */
void print_list(const struct gpu *gpus, unsigned count);
void print_table(const struct gpu *gpus, unsigned count);
struct query *parse_query(char *names, bool of_processes);
void print_query(const struct query *query, struct csv_format format, const struct gpu *gpus,
                 unsigned count);
void print_field_names(bool of_processes);

static inline unsigned long long whole_mib(unsigned long long bytes) {
    return (bytes >> 20) + (bytes % (1 << 20) != 0);
}
