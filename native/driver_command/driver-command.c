/* One program for lsmod, modinfo, modprobe, rmmod, the two daemons and nvidia-imex-ctl.
 *
 * It sends its command line to the agent, and does what that says. Modules that are not NVIDIA's go
 * to the host's own kmod, whether or not the agent runs.
 */
#include <driver_socket.h>
#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define USUAL_CONFIG "/var/lib/nvml-mock/driver/config/config.yaml"
#define AGENT_SECONDS 30
#define NO_ANSWER (-1)

static char folder[PATH_MAX], message[MESSAGE_SIZE + 1];
static const char *name;
static int held[512], held_count, worst, listener = -1;
static bool is_daemon;
static volatile sig_atomic_t is_stopping;

static void stop(int number) { is_stopping = number; }

/* The words of the message, after its first letter. */
static char **words_of(ssize_t size) {
    static char *words[MESSAGE_SIZE];
    int count = 0;
    for (char *word = message + 1; word < message + size; word += strlen(word) + 1)
        words[count++] = word;
    words[count] = NULL;
    return words;
}

static int run_the_host_s(char **words) {
    static const char *const folders[] = {"/usr/sbin", "/sbin", "/usr/bin", "/bin", NULL};
    char path[PATH_MAX];
    int status = 0;
    pid_t child = fork();
    if (child < 0) return perror(name), 1;
    if (child) return waitpid(child, &status, 0), WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    for (const char *const *each = folders; *each; each++) {
        snprintf(path, sizeof path, "%s/%s", *each, name);
        execv(path, words);
    }
    fprintf(stderr, "%s: this host has none of its own; install kmod\n", name);
    _exit(127);
}

static void hold(char **paths) {
    while (held_count) close(held[--held_count]);
    for (; *paths && held_count < 512; paths++)
        if ((held[held_count] = open(*paths, O_RDWR | O_CLOEXEC)) >= 0) held_count++;
}

/* Tools take an open port as the sign of a running fabric manager. No request is served on it. */
static void listen_on(int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    if (listener >= 0) return;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && !setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
        !bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, SOMAXCONN))
        return;
    fprintf(stderr, "%s: cannot listen on 127.0.0.1:%d: %s\n", name, port, strerror(errno));
    exit(1);
}

/* The parent stays until the child has been let in, as a forking service must. */
static int fork_daemon(void) {
    int ends[2];
    unsigned char code = 1;
    pid_t child = pipe(ends) ? -1 : fork();
    if (child < 0) perror(name), exit(1);
    close(ends[!!child]);
    if (child) exit(read(ends[0], &code, 1) == 1 ? code : 1);
    setsid();
    return ends[1];
}

/* So that a shell which has started it by hand does not wait for its output. */
static void release_parent(int *parent) {
    int nothing = open("/dev/null", O_RDWR);
    for (int n = 0; !getenv("JOURNAL_STREAM") && n <= STDERR_FILENO; n++) dup2(nothing, n);
    close(nothing);
    if (*parent >= 0 && write(*parent, "", 1) == 1) close(*parent);
    *parent = -1;
}

static bool wait_for(int agent) {
    sigset_t none;
    struct timespec pause = {0, 200000000};
    sigemptyset(&none);
    struct pollfd sources[] = {{agent, POLLIN, 0}, {listener, POLLIN, 0}};
    while (ppoll(sources, 2, agent < 0 ? &pause : NULL, &none) > 0 && !sources[0].revents) {
        close(accept(listener, NULL, NULL));
        if (agent < 0) break;
    }
    return !is_stopping;
}

/* Returns the exit code that the agent gives. */
static int ask(const char *first, char **rest, int *parent) {
    size_t length = sprintf(message, "%s", first) + 1;
    for (; *rest; length += strlen(*rest++) + 1) {
        if (length + strlen(*rest) >= MESSAGE_SIZE) return fputs("too many arguments\n", stderr), 1;
        strcpy(message + length, *rest);
    }
    int agent = connect_to_agent(folder, DRIVER_SOCKET, AGENT_SECONDS), code = NO_ANSWER;
    bool is_open = agent >= 0 && send(agent, message, length, MSG_NOSIGNAL) > 0;
    while (is_open && code == NO_ANSWER && (!is_daemon || wait_for(agent))) {
        ssize_t size = recv(agent, message, MESSAGE_SIZE, 0);
        if (!(is_open = size > 0)) break;
        message[size] = 0;
        if (*message == 'x') code = atoi(message + 1);
        if (*message == 'o') fputs(message + 1, stdout), fflush(stdout);
        if (*message == 'e') fputs(message + 1, stderr);
        if (*message == 'k') worst = run_the_host_s(words_of(size)) ?: worst;
        if (*message == 'h') hold(words_of(size));
        if (*message == 'l') listen_on(atoi(message + 1));
        if (*message == 'd' && !is_daemon) release_parent(parent), is_daemon = true;
    }
    if (agent >= 0) close(agent);
    return code;
}

static bool stays_in_foreground(char **words) {
    for (; *words; words++)
        if (!strcmp(*words, "-f") || !strcmp(*words, "--foreground")) return true;
    return false;
}

static int serve(char **words) {
    sigset_t stops;
    int parent = stays_in_foreground(words) ? -1 : fork_daemon(), code;
    sigemptyset(&stops), sigaddset(&stops, SIGINT), sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal(SIGINT, stop), signal(SIGTERM, stop), signal(SIGPIPE, SIG_IGN);
    /* It outlives a crash of the agent. */
    while ((code = ask(name, words, &parent)) == NO_ANSWER && is_daemon && wait_for(-1)) continue;
    if (is_stopping) {
        hold((char *[]){NULL});
        is_daemon = false;
        ask("stop", (char *[]){NULL}, &parent);
        return 0;
    }
    if (parent >= 0 && !code && write(parent, "", 1) != 1) return 1;
    return code;
}

static bool names_nvidia(char **words) {
    for (; *words; words++)
        if (!strncmp(*words, "nvidia", 6)) return true;
    return false;
}

static int as_kmod(char **words) {
    int none = -1;
    bool is_list = !strcmp(name, "lsmod"), changes = !is_list && strcmp(name, "modinfo");
    if (is_list || names_nvidia(words + 1)) {
        int code = ask(name, words + 1, &none);
        if (code != NO_ANSWER || !is_list) return code ?: worst;
    }
    worst = run_the_host_s(words);
    /* /sys/module is a copy, which must follow before the caller looks. */
    if (changes) ask("refresh", (char *[]){NULL}, &none);
    return worst;
}

int main(int count, char **words) {
    const char *config = getenv("MOCK_NVML_CONFIG") ?: USUAL_CONFIG;
    if (count < 1) return 1;
    name = basename(*words);
    snprintf(folder, sizeof folder, "%.*s.", (int)(strlen(config) - strlen(basename(config))), config);
    int code = strncmp(name, "nv", 2) ? as_kmod(words)
               : strstr(name, "-ctl") ? ask(name, words + 1, &(int){-1})
                                      : serve(words + 1);
    if (code == NO_ANSWER)
        fprintf(stderr, "%s: ERROR: Decaf's node-agent does not answer; start it\n", name);
    return code == NO_ANSWER ? 1 : code;
}
