/* What every command line shares. As with NVIDIA's program, a mistake is told on standard output.
 */
#include <signal.h>
#include <stdarg.h>
#include <time.h>

#include "smi.h"

void refuse(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    exit(code);
}

static bool has_name_of(const char *names, const char *name, size_t size) {
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' '))
        if (length == size && !strncmp(names, name, length)) return true;
    return false;
}

bool has_name(const char *names, const char *name) {
    return has_name_of(names, name, strlen(name));
}

/* Standard output stays empty, so that no pipeline takes this for an answer. */
__attribute__((noreturn)) static void lack(const char *command, const char *word) {
    fprintf(stderr,
            "nvidia-smi: Decaf's has no `%s%s%s`. To use NVIDIA's own program, set"
            " nvml_mock_nvidia_smi to its path on the controller.\n",
            command, *command ? " " : "", word);
    exit(NVML_ERROR_NOT_SUPPORTED);
}

/* Fills in the options' values. Returns the first word that is no option, if there is one. */
const char *read_options(char **words, struct option *options, const char *command) {
    for (; *words; words++) {
        size_t length = strcspn(*words, "=");
        struct option *option = options;
        while (option->names && !has_name_of(option->names, *words, length)) option++;
        if (!option->names || (option->takes == FLAG && (*words)[length])) return *words;
        if (option->takes == LACKING) lack(command, *words);
        option->as_given = *words, option->value = "";
        if ((*words)[length])
            option->value = *words + length + 1;
        else if (option->takes == VALUE && !words[1])
            refuse(EXIT_OTHER,
                   "ERROR: Option %s is missing its value. Please run 'nvidia-smi -h' for help.\n",
                   *words);
        else if (option->takes == VALUE ||
                 (option->takes == MAYBE_VALUE && words[1] && *words[1] != '-'))
            option->value = *++words;
    }
    return NULL;
}

void print_options(const struct option *options) {
    for (; options->names; options++) {
        const char *value = options->takes == VALUE ? " VALUE" : options->takes ? " [VALUE]" : "";
        if (options->help) printf("  %s%s\n        %s\n", options->names, value, options->help);
    }
}

/* For a sub-command, whose first option is -h. It prints its help then, and when given nothing. */
void read_command(char **words, struct option *options, const char *command, const char *about) {
    const char *unknown = read_options(words, options, command);
    if (unknown) refuse(EXIT_USAGE, "Option \"%s\" is not recognized.", unknown);
    if (!options->value && (*words || options->takes == MAYBE_VALUE)) return;
    printf("nvidia-smi %s: %s\n\n", command, about);
    print_options(options);
    exit(EXIT_SUCCESS);
}

bool to_number(const char *text, unsigned *number) {
    char *end;
    unsigned long long found = strtoull(text, &end, 10);
    *number = found;
    return *text >= '0' && *text <= '9' && !*end && found == *number;
}

struct text before_comma(const char *list) {
    struct text word;
    snprintf(word.text, TEXT_SIZE, "%.*s", (int)strcspn(list, ","), list);
    return word;
}

/* Null after the last word. */
const char *after_comma(const char *list) {
    return strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
}

/* In numbers between commas. With no list, every number is. */
bool is_listed(const char *list, unsigned number) {
    for (char *end; list; list = end + 1) {
        if (strtoul(list, &end, 10) == number && end > list) return true;
        if (*end != ',') return false;
    }
    return true;
}

void write_to(const char *path) {
    if (!path) return;
    FILE *trial = fopen(path, "a");
    if (!trial || fclose(trial) || !freopen(path, "w", stdout))
        refuse(EXIT_OTHER, "Failed to create the log file %s\n", path);
}

/* False once the user, or whoever reads the output, has had enough. */
bool pause_ms(unsigned milliseconds) {
    sigset_t stops;
    sigemptyset(&stops), sigaddset(&stops, SIGINT), sigaddset(&stops, SIGTERM);
    if (fflush(stdout)) return false;
    /* Only for the pause, so that a call which hangs can still be interrupted. */
    sigprocmask(SIG_BLOCK, &stops, NULL);
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    bool stopped = sigtimedwait(&stops, NULL, &time) > 0;
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    return !stopped;
}
