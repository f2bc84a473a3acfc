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

static struct option *find_option(struct option *options, const char *word) {
    for (; options->names; options++)
        if (has_name_of(options->names, word, strcspn(word, "="))) return options;
    return NULL;
}

/* Whether a word is the value of the option before it. */
static bool is_value(const char *word, const struct option *option, struct option *options) {
    if (!word) return false;
    if (*word != '-') return true;
    return option->takes != MAYBE_VALUE && !find_option(options, word);
}

static void record(struct option *option, const char *word, unsigned position, const char *value) {
    if (option->times++) {
        option->has_two_names |= !!strncmp(word, option->as_given, strcspn(word, "="));
        option->has_two_values |= !!strcmp(value, option->value);
    } else {
        option->as_given = word;
        option->position = position;
    }
    option->value = value;
}

/* Fills in the options, and reads on past a mistake, as its message depends on the whole line. */
struct mistakes read_options(char **words, struct option *options, const char *command) {
    struct mistakes mistakes = {0};
    for (unsigned position = 0; words[position]; position++) {
        /* What follows a flag's = is a word of its own. */
        for (const char *word = words[position]; word;) {
            struct option *option = find_option(options, word);
            const char *attached = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
            if (!option) {
                if (!mistakes.stray) mistakes.stray_position = position;
                mistakes.stray = mistakes.stray ?: word;
                break;
            }
            if (option->takes == LACKING) lack(command, word);
            if (option->takes == FLAG) {
                record(option, word, position, "");
                word = attached;
                continue;
            }
            bool takes_next = !attached && is_value(words[position + 1], option, options);
            if (!attached && !takes_next && option->takes != MAYBE_VALUE)
                mistakes.without_value = mistakes.without_value ?: word;
            record(option, word, position, takes_next ? words[position + 1] : attached ?: "");
            if (option->takes == NUMBER && (attached || takes_next)) number_in(option, ~0u);
            position += takes_next;
            break;
        }
    }
    return mistakes;
}

void print_options(const struct option *options) {
    for (; options->names; options++) {
        const char *value = options->takes == MAYBE_VALUE ? " [VALUE]" : options->takes ? " VALUE" : "";
        if (options->help) printf("  %s%s\n        %s\n", options->names, value, options->help);
    }
}

void show_help(const struct option *options, const char *command, const char *about) {
    printf("nvidia-smi %s: %s\n\n", command, about);
    print_options(options);
    exit(EXIT_SUCCESS);
}

/* For a sub-command, whose first option is -h. It prints its help then, and when given nothing. */
void read_command(char **words, struct option *options, const char *command, const char *about) {
    struct mistakes mistakes = read_options(words, options, command);
    if (mistakes.without_value)
        refuse(EXIT_USAGE, "Option \"%s\" is missing its value.", mistakes.without_value);
    if (mistakes.stray) refuse(EXIT_USAGE, "Option \"%s\" is not recognized.", mistakes.stray);
    if (options->value || (!*words && options->takes != MAYBE_VALUE))
        show_help(options, command, about);
}

/* For a line that changes something. NVIDIA's would act on the last value alone. */
void refuse_two_values(const struct option *options) {
    for (; options->names; options++)
        if (options->has_two_values)
            refuse(EXIT_USAGE, "Option \"%s\" has more than one value.", options->as_given);
}

/* For a line that changes something. NVIDIA's would ignore one of the two. */
void refuse_together(const struct option *one, const struct option *other) {
    if (one != other && one->value && other->value)
        refuse(EXIT_USAGE, "Option \"%s\" cannot be used with \"%s\".", other->as_given,
               one->as_given);
}

/* As NVIDIA's reads one: after any blanks, and in decimal, octal or hexadecimal. */
bool to_number(const char *text, unsigned *number) {
    char *end;
    unsigned long long parsed = strtoull(text, &end, 0);
    *number = parsed;
    return end != text && !*end && !strchr(text, '-') && parsed == *number;
}

/* Returns the value of a sub-command's option, which must be a number. */
unsigned number_in(const struct option *option, unsigned most) {
    unsigned number;
    if (!to_number(option->value, &number) || number > most)
        refuse(EXIT_USAGE, "Option \"%s\" is invalid for \"%s\".", option->value, option->as_given);
    return number;
}

/* Returns the list from its next word on, or null if it has only commas left. */
const char *skip_commas(const char *list) {
    if (list) list += strspn(list, ",");
    return list && *list ? list : NULL;
}

struct text before_comma(const char *list) {
    struct text word;
    snprintf(word.text, TEXT_SIZE, "%.*s", (int)strcspn(list, ","), list);
    return word;
}

/* Null after the last word. Empty words are passed over. */
const char *after_comma(const char *list) { return skip_commas(strchr(list, ',')); }

/* In numbers between commas. With no list, every number is. */
bool is_listed(const char *list, unsigned number) {
    unsigned listed;
    for (const char *rest = skip_commas(list); rest; rest = after_comma(rest))
        if (to_number(before_comma(rest).text, &listed) && listed == number) return true;
    return !list;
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
