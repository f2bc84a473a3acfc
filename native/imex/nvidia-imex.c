/* Run the real IMEX daemon, which is beside this program, with --nogpu added. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SUFFIX ".real"

int main(int count, char **words) {
    char real_path[PATH_MAX + sizeof SUFFIX] = "";
    char *arguments[count + 2];
    if (count < 1 || readlink("/proc/self/exe", real_path, PATH_MAX) < 0) {
        perror("nvidia-imex: /proc/self/exe");
        return 126;
    }
    strcat(real_path, SUFFIX);
    arguments[count] = "--nogpu";
    arguments[count + 1] = NULL;
    for (int n = 0; n < count; n++) {
        arguments[n] = words[n];
        if (!strcmp(words[n], "--nogpu")) arguments[count] = NULL;
    }
    execv(real_path, arguments);
    int cause = errno;
    fprintf(stderr, "nvidia-imex: %s: %s\n", real_path, strerror(cause));
    return cause == ENOENT ? 127 : 126;
}
