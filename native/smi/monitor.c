/* The options, the layout and the loop of dmon and pmon. */
#include "monitor.h"

#include <time.h>

#define LINES_A_HEADER 44

enum { HELP, ID, DELAY, SAMPLES, SELECT, TIMES, FILENAME, FORMAT };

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
    {"--gpm-metrics --gpm-options", UNSUPPORTED},
    {NULL},
};

static bool has_format(const char *word) {
    for (const char *rest = options[FORMAT].value; rest; rest = after_comma(rest))
        if (!strcmp(before_comma(rest).text, word)) return true;
    return false;
}

static bool has_time(char letter) {
    return options[TIMES].value && strchr(options[TIMES].value, letter);
}

void print_column(int width, const char *text) {
    if (has_format("csv"))
        printf(", %s", text);
    else
        printf("%*s ", width - 1, text);
}

/* Print a number, or a dash for a negative one. */
void print_number_column(int width, long long number) {
    char text[32] = "-";
    if (number >= 0) snprintf(text, sizeof text, "%lld", number);
    print_column(width, text);
}

/* Print the date or the time, in a strftime format, or on a line of the header its heading or unit.
 */
static void print_time(enum line line, const char *heading, const char *unit, const char *format,
                       time_t now) {
    char text[32];
    if (line == VALUES)
        strftime(text, sizeof text, format, localtime(&now));
    else
        strcpy(text, line == HEADINGS ? heading : unit);
    printf(has_format("csv") ? "%s, " : "%-12s", text);
}

/* Print the date and the time if they are asked for, and the GPU's index. */
void start_line(enum line line, unsigned index) {
    time_t now = time(NULL);
    char gpu[16];
    putchar(line == VALUES ? ' ' : '#');
    if (has_time('D')) print_time(line, "Date", "YYYYMMDD", "%Y%m%d", now);
    if (has_time('T')) print_time(line, "Time", "HH:MM:SS", "%H:%M:%S", now);
    if (line == VALUES)
        snprintf(gpu, sizeof gpu, "%u", index);
    else
        strcpy(gpu, line == HEADINGS ? "gpu" : "Idx");
    printf(has_format("csv") ? "%s" : "%4s ", gpu);
}

/* Return an option's number from 1 to `maximum`, or `otherwise` without it. Exit with `rule` for
 * any other value. */
static unsigned number_from(unsigned option, unsigned otherwise, unsigned maximum,
                            const char *rule) {
    unsigned number = otherwise;
    const char *text = options[option].value;
    if (text && (!to_number(text, &number) || !number || number > maximum))
        fail(EXIT_USAGE, "%s", rule);
    return number;
}

static bool is_made_of(const char *text, const char *letters) {
    return *text && !text[strspn(text, letters)];
}

/* Exit if -s, -o or --format has a value that is not known. */
static void check_layout(const char *groups, const char *known_groups) {
    const char *format = options[FORMAT].value;
    const char *failed = "Failed to process command line \n";
    if (!is_made_of(groups, known_groups))
        fail(EXIT_OTHER, "Failed to find any metric to display\n%s", failed);
    if (options[TIMES].value && !is_made_of(options[TIMES].value, "DT"))
        fail(EXIT_OTHER, "Error in parsing options\n%s", failed);
    if (format && !skip_commas(format))
        fail(EXIT_OTHER, "Error parsing format options\n%s", failed);
    for (const char *rest = skip_commas(format); rest; rest = after_comma(rest))
        if (!has_name("csv nounit noheader", before_comma(rest).text))
            fail(EXIT_OTHER,
                 "%s is not a recognized format option\n"
                 "Error parsing format options\n%s",
                 before_comma(rest).text, failed);
}

/* Return each letter once, in the order in which they first come, as the columns do. */
static struct text without_repeats(const char *letters) {
    struct text unique = {""};
    size_t count = 0;
    for (; *letters; letters++)
        if (!strchr(unique.text, *letters)) unique.text[count++] = *letters;
    return unique;
}

/* Print a round of lines every `delay` seconds: `rounds` of them, or for 0 until interrupted. */
static void follow(const struct monitor *monitor, struct gpus gpus, const char *groups,
                   unsigned rounds, unsigned delay) {
    unsigned lines = LINES_A_HEADER;
    unsigned done = 0;
    do {
        if (lines >= LINES_A_HEADER && !has_format("noheader")) {
            monitor->print(HEADINGS, gpus.items[0], groups);
            if (!has_format("nounit")) monitor->print(UNITS, gpus.items[0], groups);
            lines = 0;
        }
        FOR_EACH_GPU(gpu, gpus) lines += monitor->print(VALUES, *gpu, groups);
        done++;
    } while (done != rounds && pause_ms(1000 * delay));
}

/* Read the command line of dmon or pmon, and run it. */
void run_monitor(const struct monitor *monitor, char **words) {
    char rule[TEXT_SIZE];
    read_command(words, options, monitor->name, monitor->about);
    if (options[FORMAT].value && !monitor->has_formats)
        fail(EXIT_USAGE, "Option \"--format\" is not recognized.");
    snprintf(rule, sizeof rule,
             "Collection delay/interval should be between 1 second and %u seconds",
             monitor->longest_delay);
    unsigned rounds = number_from(SAMPLES, 0, ~0u, "The count of samples must be a number from 1");
    unsigned delay = number_from(DELAY, 1, monitor->longest_delay, rule);
    const char *groups = options[SELECT].value ? options[SELECT].value : monitor->default_groups;
    check_layout(groups, monitor->known_groups);
    write_to(options[FILENAME].value);
    start_nvml();
    struct gpus gpus = choose_gpus(options[ID].value);
    if (gpus.count) follow(monitor, gpus, without_repeats(groups).text, rounds, delay);
    free(gpus.items);
}
