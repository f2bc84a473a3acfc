/* The main command line, and the choice of a sub-command. */
#include "smi.h"

#define SEE_HELP "Please run 'nvidia-smi -h' for help.\n"
#define LOOP_SECONDS 5

static const struct {
    const char *name;
    command *run;
} COMMANDS[] = {
    {"c2c", run_c2c},       {"conf-compute", run_conf_compute},
    {"dmon", run_dmon},     {"mig", run_mig},
    {"nvlink", run_nvlink}, {"pmon", run_pmon},
    {"topo", run_topo},     {"drain", run_drain},
};

enum {
    ID, FILENAME, LOOP, LOOP_MS, XML, DISPLAY, FORMAT, SCOPE, MODE, WARNINGS_FAIL,
    /* What to do: only one of these. */
    HELP, HELP_QUERY, VERSION, LIST, LIST_EXCLUDED, REPORT, QUERY, RESET, FIRST_SETTING,
};

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static struct option options[] = {
    [ID] = {"-i --id -g --gpu", VALUE, "Only these GPUs: indexes, UUIDs, serials or PCI addresses"},
    [FILENAME] = {"-f --filename", VALUE, "Write to this file"},
    [LOOP] = {"-l --loop", MAYBE_VALUE, "Repeat every so many seconds, by default 5"},
    [LOOP_MS] = {"-lms --loop-ms", VALUE, "Repeat every so many milliseconds"},
    [XML] = {"-x --xml-format", FLAG, "With -q, print XML"},
    [DISPLAY] = {"-d --display", VALUE, "With -q, only these sections, such as ECC,POWER"},
    [FORMAT] = {"--format", VALUE, "With a --query option: csv, and noheader or nounits"},
    [SCOPE] = {"-sc --scope", VALUE, "With -pl: 0 for the GPU, 1 for its module"},
    [MODE] = {"-m --mode", VALUE, "With -lgc: 0 or 1, which lock the same clocks here"},
    [WARNINGS_FAIL] = {"-eow --error-on-warning", FLAG, "Fail where a change would only warn"},
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [HELP_QUERY] = {"--help-query-gpu --help-query-compute-apps --help-query-accounted-apps"
                    " --help-query-retired-pages --help-query-remapped-rows"
                    " --help-query-supported-clocks",
                    FLAG, "List the fields of that query"},
    [VERSION] = {"--version", FLAG, "Show the versions"},
    [LIST] = {"-L --list-gpus", FLAG, "List the GPUs and their MIG devices"},
    [LIST_EXCLUDED] = {"-B --list-excluded-gpus", FLAG, "List the GPUs that the driver excludes"},
    [REPORT] = {"-q --query -a", FLAG, "Show everything about the GPUs"},
    [QUERY] = {"--query-gpu --query-compute-apps --query-accounted-apps --query-retired-pages"
               " --query-remapped-rows --query-supported-clocks",
               VALUE, "Print these fields as CSV"},
    [RESET] = {"-r --gpu-reset", MAYBE_VALUE, "Reset the GPUs"},
    {"-pm --persistence-mode", VALUE, "0 or 1"},
    {"-c --compute-mode", VALUE, "0 DEFAULT, 2 PROHIBITED or 3 EXCLUSIVE_PROCESS"},
    {"-e --ecc-config", VALUE, "0 or 1, from the next reset on"},
    {"-p --reset-ecc-errors", VALUE, "0 VOLATILE or 1 AGGREGATE"},
    {"-pl --power-limit", VALUE, "In watts"},
    {"-ac --applications-clocks", VALUE, "Memory and graphics, in MHz, such as 2619,1980"},
    {"-rac --reset-applications-clocks", FLAG, "Go back to the default ones"},
    {"-acp --applications-clocks-permission", VALUE, "Deprecated: it only warns"},
    {"-lgc --lock-gpu-clocks", VALUE, "The lowest and the highest, in MHz"},
    {"-rgc --reset-gpu-clocks", FLAG, "Unlock them"},
    {"-lmc --lock-memory-clocks", VALUE, "The lowest and the highest, in MHz"},
    {"-rmc --reset-memory-clocks", FLAG, "Unlock them"},
    {"--auto-boost-default", VALUE, "0 or 1"},
    {"--auto-boost-permission", VALUE, "0 UNRESTRICTED or 1 RESTRICTED"},
    {"-am --accounting-mode", VALUE, "0 or 1"},
    {"-caa --clear-accounted-apps", FLAG, "Forget the processes that have ended"},
    {"-mig --multi-instance-gpu", VALUE, "0 or 1"},
    {"--gom", VALUE, "0 ALL_ON, 1 COMPUTE or 2 LOW_DP"},
    {"-gtt --gpu-target-temp", VALUE, "In degrees Celsius"},
    {"-den --dram-encryption", VALUE, "0 or 1, from the next reset on"},
    {"-u --unit --dtd --debug -t --toggle-led -vm --virt-mode -cc --cuda-clocks -dm --driver-model"
     " -fdm --force-driver-model -lmcd --lock-memory-clocks-deferred -rmcd"
     " --reset-memory-clocks-deferred -col --columns --get-hostname --set-hostname"
     " boost-slider clocks compute-policy daemon encodersessions fbcsessions gpm pci"
     " power-hint power-profiles power-smoothing prm replay rusd stats vgpu",
     LACKING},
    {NULL},
};

static void print_help(void) {
    puts("Decaf's nvidia-smi. With no options it shows a table of the GPUs.\n");
    print_options(options);
    fputs("\nThese have a -h of their own:", stdout);
    for (size_t n = 0; n < COUNT(COMMANDS); n++) printf(" %s", COMMANDS[n].name);
    putchar('\n');
}

static void print_versions(void) {
    char driver[TEXT_SIZE] = "";
    int cuda = 0;
    CALL(nvmlSystemGetDriverVersion, driver, sizeof driver);
    CALL(nvmlSystemGetCudaDriverVersion, &cuda);
    printf("NVIDIA-SMI version  : %s\nNVML version        : %s\n", driver, nvml_version().text);
    printf("DRIVER version      : %s\nCUDA Version        : %d.%d\n", driver, cuda / 1000,
           cuda % 1000 / 10);
}

static void print_excluded(void) {
    unsigned count = 0;
    if (!note_failure(CALL(nvmlGetExcludedDeviceCount, &count)) && !count)
        puts("No excluded devices found.");
}

/* The one option that says what to do, or null for the table. */
static const struct option *chosen_action(void) {
    const struct option *chosen = NULL;
    for (const struct option *option = &options[HELP]; option->names; option++) {
        if (option->value && chosen && chosen >= &options[RESET])
            refuse(EXIT_USAGE, "Invalid combination of input arguments."
                               " Only one device modification may be done at a time.\n");
        if (option->value && chosen)
            refuse(EXIT_USAGE, "ERROR: Option %s is not valid for this command. " SEE_HELP,
                   option->as_given);
        if (option->value) chosen = option;
    }
    return chosen;
}

static void check_company(const struct option *action) {
    const char *needs_query = "Invalid combination of input arguments. Specify -q/--query and";
    if (options[XML].value && action != &options[REPORT])
        refuse(EXIT_USAGE, "%s -x/--xml-format to run an XML query.  " SEE_HELP, needs_query);
    if (options[DISPLAY].value && action != &options[REPORT])
        refuse(EXIT_USAGE, "%s -d/--display to run a filtered query.  " SEE_HELP, needs_query);
    if (options[XML].value && options[DISPLAY].value)
        refuse(EXIT_USAGE, "Invalid combination of input arguments: --display/-d flags can not be"
                           " combined with -x/--xml-format flags.");
    if (options[FORMAT].value && action != &options[QUERY])
        refuse(EXIT_OTHER, "ERROR: Option %s is not recognized. Please run 'nvidia-smi -h'.\n",
               options[FORMAT].as_given);
    const char *loop = options[LOOP].as_given ?: options[LOOP_MS].as_given;
    if (loop && action && action != &options[REPORT] && action != &options[QUERY])
        refuse(EXIT_USAGE, "ERROR: Option %s is not valid for this command. " SEE_HELP, loop);
}

/* 0 for no loop. */
static unsigned loop_ms(void) {
    const char *seconds = options[LOOP].value, *given = seconds ?: options[LOOP_MS].value;
    unsigned number = LOOP_SECONDS;
    if (!given) return 0;
    if ((*given || !seconds) && (!to_number(given, &number) || !number || number > 4000000))
        refuse(EXIT_USAGE, "Provided [-l(ms) | --loop(-ms)=] value is incorrect."
                           " Loop frequency must be greater than 0.\n");
    return seconds ? 1000 * number : number;
}

static void act_on_gpus(const struct option *action) {
    const char *ids = options[ID].value;
    unsigned pause = loop_ms();
    char *displays = parse_displays(options[DISPLAY].value);
    struct query *query = NULL;
    if (action == &options[QUERY])
        query = parse_query(action->as_given, action->value, options[FORMAT].value);
    write_to(options[FILENAME].value);
    start_nvml();
    do {
        /* Each time, so that a loop sees a GPU go and come back. */
        struct gpus gpus = list_gpus(ids, action == &options[LIST] ? print_listed : NULL);
        if (!action)
            print_table(gpus);
        else if (query)
            print_query(query, gpus);
        else if (action == &options[REPORT])
            print_report(gpus, options[XML].value, displays);
        else if (action == &options[RESET] && !exit_code())
            reset_gpus(gpus);
        else if (action != &options[LIST] && !exit_code())
            apply_setting(action->names, action->value, options[SCOPE].value, gpus,
                          options[WARNINGS_FAIL].value);
        free(gpus.each);
    } while (pause && pause_ms(pause));
    free(query), free(displays);
}

static void run_main(char **words) {
    const char *unknown = read_options(words, options, "");
    if (unknown)
        refuse(EXIT_OTHER, "ERROR: Option %s is not recognized. Please run 'nvidia-smi -h'.\n", unknown);
    const struct option *action = chosen_action();
    check_company(action);
    if (action == &options[HELP])
        print_help();
    else if (action == &options[HELP_QUERY])
        print_field_names(action->as_given + strlen("--help"));
    else if (action == &options[VERSION])
        start_nvml(), print_versions();
    else if (action == &options[LIST_EXCLUDED])
        start_nvml(), print_excluded();
    else
        act_on_gpus(action);
}

int main(int count, char **words) {
    command *run = run_main;
    for (size_t n = 0; count > 1 && n < COUNT(COMMANDS); n++)
        if (!strcmp(words[1], COMMANDS[n].name)) run = COMMANDS[n].run;
    run(words + (count > 0) + (run != run_main));
    return fflush(stdout) ? EXIT_OTHER : exit_code();
}
