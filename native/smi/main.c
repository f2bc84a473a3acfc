/* The command line. Like NVIDIA's, it prints its errors on standard output. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "smi.h"

#define SUPPLY                                                                                     \
    "For more, supply NVIDIA's nvidia-smi: set nvml_mock_nvidia_smi to its path on the controller."

static const char HELP[] =
    "Decaf's nvidia-smi. With no options it shows a table of the GPUs.\n"
    "\n"
    "  -L, --list-gpus              List the GPUs\n"
    "  -i, --id=ID,...              Only these: an index, UUID, serial or PCI address each\n"
    "  -r, --gpu-reset              Reset the GPUs\n"
    "  --query-gpu=FIELD,...        Print fields as CSV; --help-query-gpu lists them\n"
    "  --query-compute-apps=FIELD,...  The same for processes; see --help-query-compute-apps\n"
    "  --format=csv[,noheader][,nounits]\n"
    "\n" SUPPLY;

struct options {
    const char *report;
    char *ids, *format;
    struct query *query;
};

__attribute__((format(printf, 1, 2), noreturn)) static void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    exit(EXIT_USAGE);
}

static bool is(const char *argument, const char *name) { return !strcmp(argument, name); }

/* The value of `--name=value` or `--name value`, if the current argument is that option. */
static char *value_of(char ***cursor, const char *name) {
    char *argument = **cursor;
    size_t length = strlen(name);
    if (strncmp(argument, name, length)) return NULL;
    if (argument[length]) return argument[length] == '=' ? argument + length + 1 : NULL;
    if (!*++*cursor) refuse("ERROR: Option %s is missing its value. See 'nvidia-smi -h'.", name);
    return **cursor;
}

static void choose_report(struct options *options, const char *report) {
    if (options->report) refuse("ERROR: Option %s cannot be combined with %s.", report, options->report);
    options->report = report;
}

static struct options parse(char **cursor) {
    struct options options = {0};
    for (char *value; *cursor; cursor++) {
        if (is(*cursor, "-h") || is(*cursor, "--help")) {
            puts(HELP);
            exit(EXIT_SUCCESS);
        } else if (is(*cursor, "--help-query-gpu") || is(*cursor, "--help-query-compute-apps")) {
            print_field_names(!is(*cursor, "--help-query-gpu"));
            exit(EXIT_SUCCESS);
        } else if (is(*cursor, "-L") || is(*cursor, "--list-gpus")) {
            choose_report(&options, "-L");
        } else if (is(*cursor, "-r") || is(*cursor, "--gpu-reset")) {
            choose_report(&options, "-r");
        } else if ((value = value_of(&cursor, "-i")) || (value = value_of(&cursor, "--id"))) {
            options.ids = value;
        } else if ((value = value_of(&cursor, "--format"))) {
            options.format = value;
        } else if ((value = value_of(&cursor, "--query-gpu"))) {
            choose_report(&options, "--query-gpu");
            options.query = parse_query(value, false);
        } else if ((value = value_of(&cursor, "--query-compute-apps"))) {
            choose_report(&options, "--query-compute-apps");
            options.query = parse_query(value, true);
        } else {
            refuse("ERROR: Decaf's nvidia-smi has no option %s. " SUPPLY, *cursor);
        }
    }
    if (options.format && !options.query)
        refuse("ERROR: Option --format needs --query-gpu or --query-compute-apps.");
    return options;
}

static struct csv_format parse_format(char *words) {
    struct csv_format format = {true, true};
    while (words) {
        const char *word = strsep(&words, ",");
        if (is(word, "noheader"))
            format.header = false;
        else if (is(word, "nounits"))
            format.units = false;
        else if (!is(word, "csv"))
            refuse("Format modifier is not recognized. Use csv, noheader and nounits.");
    }
    return format;
}

int main(int count, char **arguments) {
    struct options options = parse(arguments + (count > 0));
    struct csv_format format = parse_format(options.format);
    struct gpu *gpus;
    start_nvml();
    unsigned found = choose_gpus(options.ids, &gpus);
    if (options.query)
        print_query(options.query, format, gpus, found);
    else if (options.report && is(options.report, "-r"))
        reset_gpus(gpus, found);
    else if (options.report)
        print_list(gpus, found);
    else
        print_table(gpus, found);
    free(options.query);
    free(gpus);
    CALL(nvmlShutdown);
    return fflush(stdout) ? EXIT_OTHER : exit_code();
}
