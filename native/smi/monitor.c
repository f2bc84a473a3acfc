/* nvidia-smi dmon and pmon, which print a line for each GPU or process, again and again. */
#include <time.h>

#include "fields.h"

#define LINES_A_HEADER 44
#define MOST_SAMPLES 256

enum { HELP, ID, DELAY, SAMPLES, SELECT, TIMES, FILENAME, FORMAT };

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static struct option options[] = {
    [HELP] = {"-h --help", MAYBE_VALUE, "Show this help"},
    [ID] = {"-i --id", VALUE, "Only these GPUs"},
    [DELAY] = {"-d --delay", VALUE, "Seconds between samples, by default 1"},
    [SAMPLES] = {"-c --count", VALUE, "Stop after so many"},
    [SELECT] =
        {"-s --select", VALUE,
         "Letters: p power, u utilization, c clocks, v violations, m memory, e errors, t PCIe."
         " pmon has u and m"},
    [TIMES] = {"-o --options", VALUE, "D for the date, T for the time"},
    [FILENAME] = {"-f --filename", VALUE, "Write to this file"},
    [FORMAT] = {"--format", VALUE, "For dmon: any of csv, nounit and noheader"},
    {"--gpm-metrics --gpm-options", LACKING},
    {NULL},
};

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

enum line { HEADINGS, UNITS, VALUES };
static const char *groups;

static bool has_format(const char *word) {
    for (const char *rest = options[FORMAT].value; rest; rest = after_comma(rest))
        if (!strcmp(before_comma(rest).text, word)) return true;
    return false;
}

/* Columns come in the order of their letters. A letter that is given again adds none. */
static bool is_repeat(const char *group) { return strchr(groups, *group) != group; }

static bool has_time(char letter) {
    return options[TIMES].value && strchr(options[TIMES].value, letter);
}

static void put(int width, const char *text) {
    if (has_format("csv"))
        printf(", %s", text);
    else
        printf("%*s ", width - 1, text);
}

static void put_number(int width, long long number) {
    char text[32] = "-";
    if (number >= 0) snprintf(text, sizeof text, "%lld", number);
    put(width, text);
}

/* The date and the time if they are asked for, and the GPU. */
static void start_line(enum line line, unsigned index) {
    static const char *const words[][3] = {{"Date", "Time", "gpu"},
                                           {"YYYYMMDD", "HH:MM:SS", "Idx"}};
    char own[3][32];
    time_t now = time(NULL);
    strftime(own[0], sizeof *own, "%Y%m%d", localtime(&now));
    strftime(own[1], sizeof *own, "%H:%M:%S", localtime(&now));
    snprintf(own[2], sizeof *own, "%u", index);
    putchar(line == VALUES ? ' ' : '#');
    for (unsigned n = 0; n < 3; n++) {
        const char *text = line == VALUES ? own[n] : words[line][n];
        if (n == 2)
            printf(has_format("csv") ? "%s" : "%4s ", text);
        else if (has_time("DT"[n]))
            printf(has_format("csv") ? "%s, " : "%-12s", text);
    }
}

static unsigned print_device(enum line line, struct gpu gpu) {
    start_line(line, gpu.index);
    for (const char *group = groups; *group; group++)
        for (const struct column *column = COLUMNS; column < COLUMNS + COUNT(COLUMNS); column++) {
            if (column->group != *group || is_repeat(group)) continue;
            long long number = line == VALUES ? number_of(column->field, gpu.handle, -1) : 0;
            if (line != VALUES)
                put(7, line == HEADINGS ? column->heading : column->unit);
            else
                put_number(7, number < 0 ? number
                                         : number * (column->times ?: 1) / (column->divisor ?: 1));
        }
    putchar('\n');
    return 1;
}

static void put_shares(const nvmlProcessUtilizationSample_t *sample) {
    const unsigned shares[] = {
        sample->smUtil, sample->memUtil, sample->encUtil, sample->decUtil, 0, 0};
    for (size_t n = 0; n < COUNT(shares); n++) put_number(7, shares[n] ? (long long)shares[n] : -1);
}

/* With no process, a line of dashes. */
static void print_process(struct gpu gpu, const struct subject *process) {
    static const char *const types[] = {"-", "C", "G", "C+G"};
    nvmlProcessUtilizationSample_t samples[MOST_SAMPLES], own = {0};
    unsigned count = MOST_SAMPLES;
    if (!process || CALL(nvmlDeviceGetProcessUtilization, gpu.handle, samples, &count, 0))
        count = 0;
    for (unsigned n = 0; n < count; n++)
        if (samples[n].pid == process->parts[PID]) own = samples[n];
    start_line(VALUES, gpu.index);
    put_number(11, process ? process->parts[PID] : -1);
    put(6, types[process ? process->parts[PROCESS_TYPE] : 0]);
    for (const char *group = groups; *group; group++) {
        if (is_repeat(group)) continue;
        if (*group == 'u') {
            put_shares(&own);
        } else {
            put_number(7, process ? (long long)whole_mib(process->parts[USED_MEMORY]) : -1);
            put_number(7, process ? 0 : -1);
        }
    }
    const char *name = process ? process->name : "-", *program = name;
    for (const char *letter = name; *letter && *letter != ' '; letter++)
        if (*letter == '/') program = letter + 1;
    printf("   %-15.*s\n", (int)strcspn(program, " ") < 15 ? (int)strcspn(program, " ") : 15,
           program);
}

static unsigned print_processes(enum line line, struct gpu gpu) {
    static const char *const shares[] = {"sm", "mem", "enc", "dec", "jpg", "ofa"};
    if (line != VALUES) {
        start_line(line, 0);
        put(12, line == HEADINGS ? "pid" : "#"), put(7, line == HEADINGS ? "type" : "C/G");
        for (const char *group = groups; *group; group++) {
            if (is_repeat(group)) continue;
            if (*group == 'u') {
                for (size_t n = 0; n < COUNT(shares); n++) put(7, line == HEADINGS ? shares[n] : "%");
            } else {
                put(7, line == HEADINGS ? "fb" : "MB");
                put(7, line == HEADINGS ? "ccpm" : "MB");
            }
        }
        puts(line == HEADINGS ? "   command " : "   name ");
        return 1;
    }
    struct subject *processes;
    unsigned count;
    list_processes(NULL, &(struct subject){.device = gpu.handle}, &processes, &count);
    for (unsigned n = 0; n < (count ?: 1); n++) print_process(gpu, count ? &processes[n] : NULL);
    free(processes);
    return count ?: 1;
}

static unsigned number_from(unsigned which, unsigned otherwise, unsigned most, const char *rule) {
    unsigned number = otherwise;
    const char *given = options[which].value;
    if (given && (!to_number(given, &number) || !number || number > most))
        refuse(EXIT_USAGE, "%s", rule);
    return number;
}

static bool is_made_of(const char *text, const char *letters) {
    return *text && !text[strspn(text, letters)];
}

static void check_layout(const char *known_groups) {
    const char *format = options[FORMAT].value, *failed = "Failed to process command line \n";
    if (!is_made_of(groups, known_groups))
        refuse(EXIT_OTHER, "Failed to find any metric to display\n%s", failed);
    if (options[TIMES].value && !is_made_of(options[TIMES].value, "DT"))
        refuse(EXIT_OTHER, "Error in parsing options\n%s", failed);
    if (format && !skip_commas(format))
        refuse(EXIT_OTHER, "Error parsing format options\n%s", failed);
    for (const char *rest = skip_commas(format); rest; rest = after_comma(rest))
        if (!has_name("csv nounit noheader", before_comma(rest).text))
            refuse(EXIT_OTHER, "%s is not a recognized format option\n"
                   "Error parsing format options\n%s", before_comma(rest).text, failed);
}

static void monitor(unsigned print(enum line, struct gpu), const char *known, const char *usual,
                    unsigned longest_delay) {
    char rule[TEXT_SIZE];
    snprintf(rule, sizeof rule,
             "Collection delay/interval should be between 1 second and %u seconds", longest_delay);
    unsigned left = number_from(SAMPLES, 0, ~0u, "The count of samples must be a number from 1");
    unsigned delay = number_from(DELAY, 1, longest_delay, rule);
    groups = options[SELECT].value ?: usual;
    check_layout(known);
    write_to(options[FILENAME].value);
    start_nvml();
    struct gpus gpus = choose_gpus(options[ID].value);
    for (unsigned lines = LINES_A_HEADER; gpus.count;) {
        if (lines >= LINES_A_HEADER && !has_format("noheader")) {
            print(HEADINGS, *gpus.each), lines = 0;
            if (!has_format("nounit")) print(UNITS, *gpus.each);
        }
        for EACH(gpu, gpus) lines += print(VALUES, *gpu);
        if ((left && !--left) || !pause_ms(1000 * delay)) break;
    }
    free(gpus.each);
}

void run_dmon(char **words) {
    read_command(words, options, "dmon", "Follow the GPUs' readings.");
    monitor(print_device, "pucvmet", "puc", 600);
}

void run_pmon(char **words) {
    read_command(words, options, "pmon", "Follow the GPUs' processes.");
    if (options[FORMAT].value) refuse(EXIT_USAGE, "Option \"--format\" is not recognized.");
    monitor(print_processes, "um", "u", 10);
}
