/* What every command line shares. As with NVIDIA's program, a mistake is told on standard output.
 */
#include <signal.h>
#include <stdarg.h>
#include <time.h>

#include "smi.h"

/* Print a line and exit. */
void fail(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    exit(code);
}

/* Return whether the first `size` characters of `name` are one of the `names`, which are between
 * spaces. */
static bool has_name_of(const char *names, const char *name, size_t size) {
    while (*names) {
        size_t length = strcspn(names, " ");
        if (length == size && !strncmp(names, name, length)) return true;
        names += length;
        names += strspn(names, " ");
    }
    return false;
}

bool has_name(const char *names, const char *name) {
    return has_name_of(names, name, strlen(name));
}

/* Refuse an option that only NVIDIA's program has. Standard output stays empty, so that no pipeline
 * takes this for an answer. */
__attribute__((noreturn)) static void refuse_unsupported(const char *command, const char *word) {
    fprintf(stderr,
            "nvidia-smi: Decaf's has no `%s%s%s`. To use NVIDIA's own program, set"
            " nvml_mock_nvidia_smi to its path on the controller.\n",
            command, *command ? " " : "", word);
    exit(NVML_ERROR_NOT_SUPPORTED);
}

static struct option *find_option(struct option *options, const char *word) {
    for (; options->names; options++)
        if (has_name_of(options->names, word, strcspn(word, "="))) return options;
    return NULL;
}

/* Return whether a word is the value of the option before it. */
static bool is_value(const char *word, const struct option *option, struct option *options) {
    if (!word) return false;
    if (*word != '-') return true;
    return option->takes != MAYBE_VALUE && !find_option(options, word);
}

/* Note that an option was given, and whether an earlier use had another name or value. */
static void record_use(struct option *option, const char *word, unsigned position,
                       const char *value) {
    option->times++;
    if (option->times > 1) {
        if (strncmp(word, option->as_given, strcspn(word, "="))) option->has_two_names = true;
        if (strcmp(value, option->value)) option->has_two_values = true;
    } else {
        option->as_given = word;
        option->position = position;
    }
    option->value = value;
}

/* Fills in the options, and reads on past a mistake, as its message depends on the whole line. */
static const char *after_equals(const char *word) {
    const char *equals = strchr(word, '=');
    return equals ? equals + 1 : NULL;
}

/* Read the word at `position`, and return whether it took the next one as its value. */
static bool read_word(char **words, unsigned position, struct option *options, const char *command,
                      struct errors *errors) {
    const char *word = words[position];
    struct option *option = find_option(options, word);
    /* What follows a flag's = is a word of its own. */
    while (option && option->takes == FLAG) {
        record_use(option, word, position, "");
        word = after_equals(word);
        if (!word) return false;
        option = find_option(options, word);
    }
    if (!option) {
        if (!errors->unknown_word) {
            errors->unknown_word = word;
            errors->unknown_position = position;
        }
        return false;
    }
    if (option->takes == UNSUPPORTED) refuse_unsupported(command, word);
    const char *value = after_equals(word);
    bool takes_next = !value && is_value(words[position + 1], option, options);
    if (takes_next) value = words[position + 1];
    if (!value && option->takes != MAYBE_VALUE && !errors->without_value)
        errors->without_value = word;
    record_use(option, word, position, value ? value : "");
    if (value && option->takes == NUMBER) number_in(option, ~0u);
    return takes_next;
}

/* Fill in the options. Read on past a mistake, as its message depends on the whole line. */
struct errors read_options(char **words, struct option *options, const char *command) {
    struct errors errors = {0};
    for (unsigned position = 0; words[position]; position++)
        if (read_word(words, position, options, command, &errors)) position++;
    return errors;
}

void print_options(const struct option *options) {
    for (; options->names; options++) {
        const char *value = options->takes == FLAG ? "" : " VALUE";
        if (options->takes == MAYBE_VALUE) value = " [VALUE]";
        if (options->help) printf("  %s%s\n        %s\n", options->names, value, options->help);
    }
}

void show_help(const struct option *options, const char *command, const char *about) {
    printf("nvidia-smi %s: %s\n\n", command, about);
    print_options(options);
    exit(EXIT_SUCCESS);
}

/* Read a sub-command's options, of which the first is -h. Exit with its help then, or when given
 * nothing, and on a mistake. */
void read_command(char **words, struct option *options, const char *command, const char *about) {
    struct errors errors = read_options(words, options, command);
    if (errors.without_value)
        fail(EXIT_USAGE, "Option \"%s\" is missing its value.", errors.without_value);
    if (errors.unknown_word)
        fail(EXIT_USAGE, "Option \"%s\" is not recognized.", errors.unknown_word);
    if (options->value || (!*words && options->takes != MAYBE_VALUE))
        show_help(options, command, about);
}

/* Refuse an option with two values, in a line that changes something. NVIDIA's would act on the
 * last alone. */
void refuse_two_values(const struct option *options) {
    for (; options->names; options++)
        if (options->has_two_values)
            fail(EXIT_USAGE, "Option \"%s\" has more than one value.", options->as_given);
}

/* Refuse two options together, in a line that changes something. NVIDIA's would ignore one of them.
 */
void refuse_together(const struct option *one, const struct option *other) {
    if (one != other && one->value && other->value)
        fail(EXIT_USAGE, "Option \"%s\" cannot be used with \"%s\".", other->as_given,
             one->as_given);
}

/* Parse a number as NVIDIA's does: after any blanks, and in decimal, octal or hexadecimal. Return
 * whether it is one. */
bool to_number(const char *text, unsigned *number) {
    char *end;
    unsigned long long parsed = strtoull(text, &end, 0);
    *number = parsed;
    return end != text && !*end && !strchr(text, '-') && parsed == *number;
}

/* Return the value of a sub-command's option, which must be a number. */
unsigned number_in(const struct option *option, unsigned maximum) {
    unsigned number;
    if (!to_number(option->value, &number) || number > maximum)
        fail(EXIT_USAGE, "Option \"%s\" is invalid for \"%s\".", option->value, option->as_given);
    return number;
}

/* Return the list from its next word on, or null if it has only commas left. */
const char *skip_commas(const char *list) {
    if (list) list += strspn(list, ",");
    return list && *list ? list : NULL;
}

/* Return a list's first word. */
struct text before_comma(const char *list) {
    struct text word;
    snprintf(word.text, TEXT_SIZE, "%.*s", (int)strcspn(list, ","), list);
    return word;
}

/* Return a list from its second word on, or null after the last. Empty words are passed over. */
const char *after_comma(const char *list) { return skip_commas(strchr(list, ',')); }

/* Return a list of words between bars from its second word on, or null after the last. */
const char *after_bar(const char *words) {
    const char *bar = strchr(words, '|');
    return bar ? bar + 1 : NULL;
}

/* Return whether a number is in a list between commas. With no list, every number is. */
bool is_listed(const char *list, unsigned number) {
    unsigned listed;
    for (const char *rest = skip_commas(list); rest; rest = after_comma(rest))
        if (to_number(before_comma(rest).text, &listed) && listed == number) return true;
    return !list;
}

/* Send standard output to a file, if there is a path. It is tried first, as a failed freopen closes
 * the stream. */
void write_to(const char *path) {
    if (!path) return;
    FILE *trial = fopen(path, "a");
    if (!trial || fclose(trial) || !freopen(path, "w", stdout))
        fail(EXIT_OTHER, "Failed to create the log file %s\n", path);
}

/* Flush and sleep. Return false once the user, or whoever reads the output, has had enough. */
bool pause_ms(unsigned milliseconds) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    if (fflush(stdout)) return false;
    /* Only for the pause, so that a call which hangs can still be interrupted. */
    sigprocmask(SIG_BLOCK, &stops, NULL);
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    bool stopped = sigtimedwait(&stops, NULL, &time) > 0;
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    return !stopped;
}
