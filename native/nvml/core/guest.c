/* A lock and an error line, made with nothing that the host program would notice. */
#include "guest.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static pid_t holder;
__attribute__((weak)) const char *decaf_library_name = "libnvidia-ml";

/* Take the lock that guards all that this process changes. A forked child takes it over from its
 * parent. */
void decaf_lock(void) {
    pid_t self = getpid();
    for (unsigned tries = 0;; tries++) {
        /* Another pid means a thread of the parent, which the fork left behind. */
        pid_t seen = LOAD(holder);
        if (seen != self && __atomic_compare_exchange_n(&holder, &seen, self, false,
                                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return;
        if (tries < 100)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, 50000}, NULL);
    }
}

void decaf_unlock(void) { STORE(holder, 0); }

/* Write one line to standard error, with control characters replaced. */
void decaf_print_error(const char *format, ...) {
    char line[1024];
    int start = sprintf(line, "%s (Decaf): ", decaf_library_name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + start, sizeof line - start - 1, format, arguments);
    va_end(arguments);
    int end = start;
    for (; line[end]; end++)
        if ((unsigned char)line[end] < ' ') line[end] = '?';
    line[end++] = '\n';
    while (write(STDERR_FILENO, line, end) < 0 && errno == EINTR) continue;
}
