/* Take the writers' lock, copy the state, and publish the copy. See statefile/statefile.py. */
#include "change.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOCK_TIMEOUT_NS 10000000000LL
#define LONGEST_PAUSE_NS 100000000

/* overrides.yaml.lock beside state.bin, and NAME.lock beside NAME.state. */
static int open_lock(const char *state) {
    char path[PATH_MAX + 32];
    int length = strlen(state);
    bool usual = length >= 9 && !strcmp(state + length - 9, "state.bin");
    snprintf(path, sizeof path, "%.*s%s.lock", length - (usual ? 9 : 6), state,
             usual ? "overrides.yaml" : "");
    return open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* Each holder touches the file, and the wait then starts again. See decaf_model/base/locks.py. */
static nvmlReturn_t wait_for(int lock) {
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + LOCK_TIMEOUT_NS;
    long pause = 1000000;
    for (struct stat before = {0}, now; flock(lock, LOCK_EX | LOCK_NB); before = now) {
        if (!fstat(lock, &now) && memcmp(&now.st_mtim, &before.st_mtim, sizeof now.st_mtim))
            deadline = clock_ns(CLOCK_MONOTONIC) + LOCK_TIMEOUT_NS;
        if (clock_ns(CLOCK_MONOTONIC) > deadline) {
            decaf_complain("another process has held the writers' lock for 10 s; see lslocks");
            return NVML_ERROR_TIMEOUT;
        }
        nanosleep(&(struct timespec){0, pause += pause < LONGEST_PAUSE_NS ? pause / 4 : 0}, NULL);
    }
    futimens(lock, NULL);
    return NVML_SUCCESS;
}

/* A child that was forked meanwhile has the descriptor too, so closing would not unlock. */
static void drop_lock(struct change *change) {
    if (change->lock >= 0) flock(change->lock, LOCK_UN), close(change->lock);
    change->lock = -1;
}

static nvmlReturn_t release(struct change *change, nvmlReturn_t result) {
    if (change->copy != MAP_FAILED) munmap(change->copy, DECAF_FILE_SIZE);
    if (change->file >= 0) close(change->file);
    drop_lock(change);
    return result;
}

/* A caller that may not write gets a copy too, so that it hears of a bad value first. */
nvmlReturn_t decaf_begin(struct change *change, struct view *view, bool valid) {
    struct stat file;
    nvmlReturn_t result = open_node(view, valid);
    if (result) return result;
    const char *path = decaf_state_path();
    *change = (struct change){MAP_FAILED, -1, -1};
    if (!faccessat(AT_FDCWD, path, W_OK, AT_EACCESS)) change->lock = open_lock(path);
    if (change->lock >= 0 && (result = wait_for(change->lock))) return release(change, result);
    if (change->lock >= 0) change->file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (change->file < 0) {
        drop_lock(change);
        change->file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    if (!fstat(change->file, &file) && file.st_size == DECAF_FILE_SIZE)
        change->copy =
            mmap(NULL, DECAF_FILE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, change->file, 0);
    if (change->copy == MAP_FAILED) return release(change, NVML_ERROR_DRIVER_NOT_LOADED);
    madvise(change->copy, DECAF_FILE_SIZE, MADV_RANDOM);
    do {
        look_at(view, (const struct decaf_header *)change->copy);
        result = decaf_judge(view);
    } while (!settled(view));
    return result ? release(change, result) : NVML_SUCCESS;
}

static bool publish(const struct change *change, const struct view *view) {
    struct decaf_snapshot *snapshot = (struct decaf_snapshot *)view->buffer;
    ((struct decaf_node *)view->node)->touched = 1;
    snapshot->checksum = decaf_adler32((const void *)view->node, snapshot->size);
    size_t size = sizeof *snapshot + snapshot->size + snapshot->json_size;
    off_t spare = DECAF_PAGE_SIZE + (view->generation + 1) % 2 * DECAF_BUFFER_SIZE;
    if (size > DECAF_BUFFER_SIZE || pwrite(change->file, snapshot, size, spare) != (ssize_t)size)
        return false;
    struct decaf_header *header =
        mmap(NULL, DECAF_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, change->file, 0);
    if (header == MAP_FAILED) return false;
    long woken = syscall(SYS_futex, &header->generation, FUTEX_WAKE_OP, INT_MAX, NULL,
                         &header->generation, FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0));
    munmap(header, DECAF_PAGE_SIZE);
    return woken >= 0;
}

nvmlReturn_t decaf_finish(struct change *change, const struct view *view, nvmlReturn_t result) {
    if (!result && change->lock < 0) result = NVML_ERROR_NO_PERMISSION;
    if (!result && !publish(change, view)) {
        decaf_complain("cannot write %s: %s", decaf_state_path(), strerror(errno));
        result = NVML_ERROR_UNKNOWN;
    }
    release(change, result);
    if (!result) decaf_wait_until_shown(); /* Only now, as the agent needs the lock. */
    return result;
}
