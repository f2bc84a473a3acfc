/* Find the state file. decaf_model/store.py names it by the same rule. */
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "view.h"

#define STATE_NAME "state.bin"
#define DEFAULT_PATH "/var/lib/nvml-mock/driver/config/" STATE_NAME

static const char *name_in(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool beside(const char *file, const char *name, char *path, size_t size) {
    return (size_t)snprintf(path, size, "%.*s%s", (int)(name_in(file) - file), file, name) < size;
}

static int find_self(struct dl_phdr_info *object, size_t size, void *real) {
    (void)size;
    for (int n = 0; n < object->dlpi_phnum; n++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[n];
        uintptr_t offset = (uintptr_t)find_self - object->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return realpath(object->dlpi_name, real) ? 1 : -1;
    }
    return 0;
}

bool decaf_locate(char *path, size_t size) {
    const char *overrides = secure_getenv("MOCK_NVML_OVERRIDES");
    const char *config = secure_getenv("MOCK_NVML_CONFIG");
    char self[PATH_MAX];
    if (overrides && *overrides) {
        if (!strcmp(name_in(overrides), "overrides.yaml"))
            return beside(overrides, STATE_NAME, path, size);
        return (size_t)snprintf(path, size, "%s.state", overrides) < size;
    }
    if (config && *config) return beside(config, STATE_NAME, path, size);
    if (dl_iterate_phdr(find_self, self) > 0 && beside(self, "../../config/" STATE_NAME, path, size)) {
        /* In a driver tree that is the only place. A container has the library in its own /usr. */
        if (strstr(self, "/driver/usr/lib64/") || !access(path, F_OK)) return true;
    }
    return (size_t)snprintf(path, size, "%s", DEFAULT_PATH) < size;
}
