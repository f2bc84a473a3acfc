/* Map the state file, and move to its successor when a writer retires it.
 *
 * The mapping keeps one address for the life of the process, as other threads may be reading it.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hold.h"

#define REBUILD "; restart node-agent, or run any nvml-mock-ctl change, to rebuild it"

const struct decaf_header *decaf_mapping;
static void *address;
static char path[PATH_MAX];
static bool must_tell; /* The agent logs this Init, or loads the driver for it. */
char decaf_installed_version[80];

struct verdict {
    nvmlReturn_t code;
    const char *cause;
};

static const struct verdict DAMAGED = {NVML_ERROR_DRIVER_NOT_LOADED, "it is damaged" REBUILD};
static const struct verdict FOREIGN = {NVML_ERROR_DRIVER_NOT_LOADED, "it is no state file" REBUILD};
static const struct verdict MISMATCH = {
    NVML_ERROR_LIB_RM_VERSION_MISMATCH,
    "another release of Decaf wrote it; restart node-agent, and then this program",
};

const char *decaf_state_path(void) { return path; }

uint32_t decaf_adler32(const unsigned char *data, size_t size) {
    uint64_t low = 1, high = 0; /* Neither can overflow within a buffer. */
    size_t n = 0;
    /* Eight bytes a step, in lanes of 16 bits. A product's top lane is the lanes' weighted sum. */
    for (uint64_t word, lanes = 0x00FF00FF00FF00FF; n + sizeof word <= size; n += sizeof word) {
        memcpy(&word, data + n, sizeof word);
        uint64_t even = word & lanes, odd = word >> 8 & lanes;
        high += 8 * low + ((even * 0x0008000600040002 + odd * 0x0007000500030001) >> 48);
        low += (even + odd) * 0x0001000100010001 >> 48;
    }
    for (; n < size; n++) high += low += data[n];
    return high % 65521 << 16 | low % 65521;
}

static void note_life_cycle(const struct view *view, bool has_one) {
    struct list version = list_at(view, has_one ? view->node->installed_nvml_version : 0, 1);
    size_t length = version.count < sizeof decaf_installed_version ? version.count : 0;
    bool is_refused = view->node->init_result == NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    memcpy(decaf_installed_version, version.data, length);
    decaf_installed_version[is_refused ? length : 0] = 0;
    must_tell = has_one && view->node->tell_of_init == 1;
}

static struct verdict judge_buffer(const struct view *view, bool starting) {
    const volatile struct decaf_snapshot *snapshot = (const void *)view->buffer;
    size_t size = snapshot->size;
    if (size > DECAF_BUFFER_SIZE - sizeof *snapshot) return DAMAGED;
    if (decaf_adler32((const void *)view->node, size) != snapshot->checksum) return DAMAGED;
    if (!gpus_of(view).count || LOAD(view->header->retired)) return DAMAGED;
    if (starting && !view->node->loaded)
        return (struct verdict){NVML_ERROR_DRIVER_NOT_LOADED, "node-agent has stopped; start it"};
    if (starting) note_life_cycle(view, snapshot->revision >= 3);
    /* A fault says nothing more than the driver would. */
    if (starting && view->node->init_result > 0) return (struct verdict){view->node->init_result, NULL};
    if (starting) decaf_choose_visible(view);
    return (struct verdict){NVML_SUCCESS, NULL};
}

nvmlReturn_t decaf_judge(const struct view *view) {
    if (memcmp(view->header->magic, DECAF_MAGIC, sizeof view->header->magic)) return FOREIGN.code;
    return view->header->format != DECAF_FORMAT ? MISMATCH.code : judge_buffer(view, false).code;
}

static struct verdict from_errno(void) {
    if (errno == ENOENT)
        return (struct verdict){NVML_ERROR_DRIVER_NOT_LOADED,
                                "it is missing; start node-agent, or use `nvml-mock-ctl exec`"};
    nvmlReturn_t code = errno == EACCES ? NVML_ERROR_NO_PERMISSION : NVML_ERROR_DRIVER_NOT_LOADED;
    return (struct verdict){code, strerror(errno)};
}

static struct verdict map_descriptor(int descriptor, bool starting) {
    struct decaf_header header;
    struct stat file;
    struct verdict verdict;
    struct view view;
    if (pread(descriptor, &header, sizeof header, 0) != sizeof header) return FOREIGN;
    if (memcmp(header.magic, DECAF_MAGIC, sizeof header.magic)) return FOREIGN;
    if (header.format != DECAF_FORMAT) return MISMATCH;
    if (fstat(descriptor, &file) || file.st_size != DECAF_FILE_SIZE) return DAMAGED;

    void *trial = mmap(NULL, DECAF_FILE_SIZE, PROT_READ, MAP_SHARED, descriptor, 0);
    if (trial == MAP_FAILED) return from_errno();
    madvise(trial, DECAF_FILE_SIZE, MADV_RANDOM); /* Most of the file is a hole. */
    do {
        look_at(&view, trial);
        verdict = judge_buffer(&view, starting);
    } while (!settled(&view));
    if (!verdict.code && !address) {
        /* The checksum has mapped every page. The client keeps only those that it goes on to read. */
        madvise(trial, DECAF_FILE_SIZE, MADV_DONTNEED);
        address = trial;
        return verdict;
    }
    munmap(trial, DECAF_FILE_SIZE);
    if (!verdict.code && mmap(address, DECAF_FILE_SIZE, PROT_READ, MAP_SHARED | MAP_FIXED,
                              descriptor, 0) == MAP_FAILED)
        return from_errno();
    return verdict;
}

static nvmlReturn_t map(bool starting) {
    static const char *last_cause;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct verdict verdict = descriptor < 0 ? from_errno() : map_descriptor(descriptor, starting);
    if (descriptor >= 0) close(descriptor);
    if (!verdict.code && (starting || LOAD(decaf_mapping))) {
        struct view view;
        do look_at(&view, address), decaf_hold(&view);
        while (!settled(&view));
    }
    /* A client that retries in a loop hears each cause once. */
    if (verdict.cause && verdict.cause != last_cause)
        decaf_complain("cannot use %s: %s", path, verdict.cause);
    last_cause = verdict.cause;
    return verdict.code;
}

/* For the first Init. The caller holds the lock. */
nvmlReturn_t decaf_attach(void) {
    char found[PATH_MAX];
    if (!decaf_locate(found, sizeof found)) {
        decaf_complain("MOCK_NVML_CONFIG or MOCK_NVML_OVERRIDES is longer than a path can be");
        return NVML_ERROR_DRIVER_NOT_LOADED;
    }
    /* Absolute, as the program may change its folder before the file is replaced. */
    size_t length = found[0] != '/' && getcwd(path, sizeof path - 1) ? strlen(path) : 0;
    if (length) path[length++] = '/';
    if ((size_t)snprintf(path + length, sizeof path - length, "%s", found) >= sizeof path - length)
        strcpy(path, found);
    must_tell = false;
    nvmlReturn_t result = map(true);
    if (must_tell && !decaf_ask(result ? "init" : "open", 0) && result) result = map(true);
    if (!result) STORE(decaf_mapping, address);
    return result;
}

nvmlReturn_t decaf_follow(void) {
    decaf_lock();
    nvmlReturn_t result = is_stale(address) ? map(false) : NVML_SUCCESS;
    decaf_unlock();
    return result;
}
