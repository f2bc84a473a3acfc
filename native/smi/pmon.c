/* nvidia-smi pmon, which prints a line for each process, again and again. */
#include "monitor.h"

#define WIDTH 7
#define NAME_WIDTH 15
#define MAX_SAMPLES 256

/* Return a process's sample, which is all zeros if it has none. */
static nvmlProcessUtilizationSample_t sample_of(nvmlDevice_t gpu, long long pid) {
    nvmlProcessUtilizationSample_t samples[MAX_SAMPLES];
    nvmlProcessUtilizationSample_t sample = {0};
    unsigned count = MAX_SAMPLES;
    if (CALL(nvmlDeviceGetProcessUtilization, gpu, samples, &count, 0)) return sample;
    for (unsigned n = 0; n < count; n++)
        if (samples[n].pid == pid) sample = samples[n];
    return sample;
}

/* Print the load on each engine, with a dash for none. */
static void print_utilization(const nvmlProcessUtilizationSample_t *sample) {
    const unsigned loads[] = {
        sample->smUtil, sample->memUtil, sample->encUtil, sample->decUtil, 0, 0};
    for (size_t n = 0; n < COUNT(loads); n++)
        print_number_column(WIDTH, loads[n] ? (long long)loads[n] : -1);
}

/* Print the file name of a command line's program, and end the line. */
static void print_program(const char *command_line) {
    const char *program = command_line;
    for (const char *letter = command_line; *letter && *letter != ' '; letter++)
        if (*letter == '/') program = letter + 1;
    int length = strcspn(program, " ");
    printf("   %-*.*s\n", NAME_WIDTH, length < NAME_WIDTH ? length : NAME_WIDTH, program);
}

/* Print a process's line or, for null, a line of dashes. */
static void print_process(struct gpu gpu, const struct subject *process, const char *groups) {
    static const char *const types[] = {"-", "C", "G", "C+G"};
    nvmlProcessUtilizationSample_t sample = {0};
    if (process) sample = sample_of(gpu.handle, process->parts[PID]);
    start_line(VALUES, gpu.index);
    print_number_column(11, process ? process->parts[PID] : -1);
    print_column(6, types[process ? process->parts[PROCESS_TYPE] : 0]);
    for (const char *group = groups; *group; group++) {
        if (*group == 'u') {
            print_utilization(&sample);
        } else {
            print_number_column(WIDTH,
                                process ? (long long)ceil_mib(process->parts[USED_MEMORY]) : -1);
            print_number_column(WIDTH, process ? 0 : -1);
        }
    }
    print_program(process ? process->name : "-");
}

/* Print the line of headings, or that of units. */
static void print_header(enum line line, const char *groups) {
    static const char *const engines[] = {"sm", "mem", "enc", "dec", "jpg", "ofa"};
    bool is_heading = line == HEADINGS;
    start_line(line, 0);
    print_column(12, is_heading ? "pid" : "#");
    print_column(WIDTH, is_heading ? "type" : "C/G");
    for (const char *group = groups; *group; group++) {
        if (*group == 'u') {
            for (size_t n = 0; n < COUNT(engines); n++)
                print_column(WIDTH, is_heading ? engines[n] : "%");
        } else {
            print_column(WIDTH, is_heading ? "fb" : "MB");
            print_column(WIDTH, is_heading ? "ccpm" : "MB");
        }
    }
    puts(is_heading ? "   command " : "   name ");
}

static unsigned print_processes(enum line line, struct gpu gpu, const char *groups) {
    if (line != VALUES) {
        print_header(line, groups);
        return 1;
    }
    struct subject *processes;
    unsigned count;
    list_processes(NULL, &(struct subject){.device = gpu.handle}, &processes, &count);
    for (unsigned n = 0; n < count; n++) print_process(gpu, &processes[n], groups);
    if (!count) print_process(gpu, NULL, groups);
    free(processes);
    return count ? count : 1;
}

void run_pmon(char **words) {
    static const struct monitor pmon = {
        .name = "pmon",
        .about = "Follow the GPUs' processes.",
        .known_groups = "um",
        .default_groups = "u",
        .longest_delay = 10,
        .print = print_processes,
    };
    run_monitor(&pmon, words);
}
