/* nvidia-smi dmon, which prints a line of readings for each GPU, again and again. */
#include "monitor.h"

#define WIDTH 7

/* A column of dmon shows a field over `divisor`. A reason that is active shows as `times`. */
static const struct column {
    char group;
    const char *heading, *unit, *field;
    unsigned divisor, times;
} COLUMNS[] = {
    {'p', "pwr", "W", "power.draw", 1000},
    {'p', "gtemp", "C", "temperature.gpu"},
    {'p', "mtemp", "C", "temperature.memory"},
    {'u', "sm", "%", "utilization.gpu"},
    {'u', "mem", "%", "utilization.memory"},
    {'u', "enc", "%", "utilization.encoder"},
    {'u', "dec", "%", "utilization.decoder"},
    {'u', "jpg", "%", "utilization.jpeg"},
    {'u', "ofa", "%", "utilization.ofa"},
    {'c', "mclk", "MHz", "clocks.mem"},
    {'c', "pclk", "MHz", "clocks.gr"},
    {'v', "pviol", "%", "clocks_event_reasons.sw_power_cap", .times = 100},
    {'v', "tviol", "bool", "clocks_event_reasons.sw_thermal_slowdown", .times = 1},
    {'m', "fb", "MB", "memory.used"},
    {'m', "bar1", "MB", "bar1.used"},
    {'m', "ccpm", "MB", "protected_memory.used"},
    {'e', "sbecc", "errs", "ecc.errors.corrected.volatile.total"},
    {'e', "dbecc", "errs", "ecc.errors.uncorrected.volatile.total"},
    {'e', "pci", "errs", "pcie.replays"},
    {'t', "rxpci", "MB/s", "pcie.rx", 1024},
    {'t', "txpci", "MB/s", "pcie.tx", 1024},
};

static void print_reading(const struct column *column, nvmlDevice_t gpu) {
    long long number = number_of(column->field, gpu, -1);
    if (number >= 0 && column->times) number *= column->times;
    if (number >= 0 && column->divisor) number /= column->divisor;
    print_number_column(WIDTH, number);
}

static unsigned print_device(enum line line, struct gpu gpu, const char *groups) {
    start_line(line, gpu.index);
    for (const char *group = groups; *group; group++) {
        for (const struct column *column = COLUMNS; column < COLUMNS + COUNT(COLUMNS); column++) {
            if (column->group != *group) continue;
            if (line == VALUES)
                print_reading(column, gpu.handle);
            else
                print_column(WIDTH, line == HEADINGS ? column->heading : column->unit);
        }
    }
    putchar('\n');
    return 1;
}

void run_dmon(char **words) {
    static const struct monitor dmon = {
        .name = "dmon",
        .about = "Follow the GPUs' readings.",
        .known_groups = "pucvmet",
        .default_groups = "puc",
        .longest_delay = 600,
        .has_formats = true,
        .print = print_device,
    };
    run_monitor(&dmon, words);
}
