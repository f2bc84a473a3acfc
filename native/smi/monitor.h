/* What dmon and pmon share: their options, their columns' layout and their loop. */
#pragma once
#include "fields.h"

enum line { HEADINGS, UNITS, VALUES };

struct monitor {
    const char *name;
    const char *about;
    const char *known_groups; /* The letters that -s takes. */
    const char *default_groups;
    unsigned longest_delay; /* In seconds. */
    bool has_formats;
    /* It prints one kind of line for a GPU, and returns how many lines that took. */
    unsigned (*print)(enum line line, struct gpu gpu, const char *groups);
};

void run_monitor(const struct monitor *monitor, char **words);
void start_line(enum line line, unsigned index);
void print_column(int width, const char *text);
void print_number_column(int width, long long number);
