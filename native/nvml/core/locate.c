/* Find the state file. decaf_model/store.py names it by the same rule. */
#include "locate.h"

#include <limits.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATE_NAME "state.bin"
#define DEFAULT_PATH "/var/lib/nvml-mock/driver/config/" STATE_NAME

static char state_path[PATH_MAX];

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Write the path of `name` in the folder of `file`. Return whether it fits. */
static bool sibling_path(const char *file, const char *name, char *path, size_t size) {
    return (size_t)snprintf(path, size, "%.*s%s", (int)(file_name(file) - file), file, name) < size;
}

/* Stop dl_iterate_phdr at this library, and write its real path. */
static int find_library(struct dl_phdr_info *object, size_t size, void *real_path) {
    (void)size;
    for (int n = 0; n < object->dlpi_phnum; n++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[n];
        uintptr_t offset = (uintptr_t)find_library - object->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return realpath(object->dlpi_name, real_path) ? 1 : -1;
    }
    return 0;
}

/* Write the path that the environment or the library's own place gives. Return whether it fits. */
bool decaf_locate(char *path, size_t size) {
    const char *overrides = secure_getenv("MOCK_NVML_OVERRIDES");
    const char *config = secure_getenv("MOCK_NVML_CONFIG");
    char library[PATH_MAX];
    if (overrides && *overrides) {
        if (!strcmp(file_name(overrides), "overrides.yaml"))
            return sibling_path(overrides, STATE_NAME, path, size);
        return (size_t)snprintf(path, size, "%s.state", overrides) < size;
    }
    if (config && *config) return sibling_path(config, STATE_NAME, path, size);
    if (dl_iterate_phdr(find_library, library) > 0 &&
        sibling_path(library, "../../config/" STATE_NAME, path, size)) {
        /* In a driver tree that is the only place. A container has the library in its own /usr. */
        if (strstr(library, "/driver/usr/lib64/") || !access(path, F_OK)) return true;
    }
    return (size_t)snprintf(path, size, "%s", DEFAULT_PATH) < size;
}

/* Fix the path for this Init. It is absolute, as the program may change its folder before the file
 * is replaced. Return false if it is too long. */
bool decaf_choose_state_path(void) {
    char located[PATH_MAX];
    if (!decaf_locate(located, sizeof located)) return false;
    size_t length = 0;
    if (located[0] != '/' && getcwd(state_path, sizeof state_path - 1)) {
        length = strlen(state_path);
        state_path[length++] = '/';
    }
    size_t capacity = sizeof state_path - length;
    if ((size_t)snprintf(state_path + length, capacity, "%s", located) >= capacity)
        strcpy(state_path, located);
    return true;
}

/* Return the path that the last Init chose. It is empty before the first. */
const char *decaf_state_path(void) { return state_path; }
