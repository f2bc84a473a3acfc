/* Take the writers' lock, copy the state, and publish the copy. See statefile/file.py. */
#include "change.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"
#include "locate.h"

#define LOCK_TIMEOUT_NS 10000000000LL
#define LONGEST_PAUSE_NS 100000000

/* Open overrides.yaml.lock beside state.bin, or NAME.lock beside NAME.state. */
static int open_lock(const char *state) {
    char path[PATH_MAX + 32];
    int length = strlen(state);
    int usual_stem = length - (int)strlen("state.bin");
    if (usual_stem >= 0 && !strcmp(state + usual_stem, "state.bin"))
        snprintf(path, sizeof path, "%.*soverrides.yaml.lock", usual_stem, state);
    else
        snprintf(path, sizeof path, "%.*s.lock", length - (int)strlen(".state"), state);
    return open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* Take the writers' lock. Each holder touches the file, and the timeout then starts again. See
 * decaf_model/base/locks.py. */
static nvmlReturn_t take_lock(int lock) {
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + LOCK_TIMEOUT_NS;
    struct timespec pause = {0, 1000000};
    struct timespec last_touched = {0};
    while (flock(lock, LOCK_EX | LOCK_NB)) {
        struct stat file;
        if (!fstat(lock, &file) && memcmp(&file.st_mtim, &last_touched, sizeof last_touched)) {
            last_touched = file.st_mtim;
            deadline = clock_ns(CLOCK_MONOTONIC) + LOCK_TIMEOUT_NS;
        }
        if (clock_ns(CLOCK_MONOTONIC) > deadline) {
            decaf_print_error("another process has held the writers' lock for 10 s; see lslocks");
            return NVML_ERROR_TIMEOUT;
        }
        if (pause.tv_nsec < LONGEST_PAUSE_NS) pause.tv_nsec += pause.tv_nsec / 4;
        nanosleep(&pause, NULL);
    }
    futimens(lock, NULL);
    return NVML_SUCCESS;
}

/* Unlock and close. A child that was forked meanwhile has the descriptor too, so closing alone
 * would not unlock. */
static void drop_lock(struct change *change) {
    if (change->lock >= 0) {
        flock(change->lock, LOCK_UN);
        close(change->lock);
    }
    change->lock = -1;
}

/* Free all that a change holds, and pass `result` on. */
static nvmlReturn_t release(struct change *change, nvmlReturn_t result) {
    if (change->copy != MAP_FAILED) munmap(change->copy, DECAF_FILE_SIZE);
    if (change->file >= 0) close(change->file);
    drop_lock(change);
    return result;
}

/* Take the lock, and open a view of a private copy of the state. A caller that may not write gets a
 * copy too, so that a bad value is reported first. */
nvmlReturn_t decaf_begin_change(struct change *change, struct view *view, bool valid) {
    struct stat file;
    nvmlReturn_t result = open_node(view, valid);
    if (result) return result;
    const char *path = decaf_state_path();
    *change = (struct change){MAP_FAILED, -1, -1};
    if (!faccessat(AT_FDCWD, path, W_OK, AT_EACCESS)) change->lock = open_lock(path);
    if (change->lock >= 0) {
        result = take_lock(change->lock);
        if (result) return release(change, result);
        change->file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    }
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
        load_view(view, (const struct decaf_header *)change->copy);
        result = decaf_validate(view);
    } while (!is_consistent(view));
    return result ? release(change, result) : NVML_SUCCESS;
}

/* Write the edited copy to the idle buffer. One futex call then advances the generation and wakes
 * the waiters. */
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

/* Publish the copy if `result` is a success, release the lock, and wait for the agent to show the
 * change. */
nvmlReturn_t decaf_finish_change(struct change *change, const struct view *view,
                                 nvmlReturn_t result) {
    if (!result && change->lock < 0) result = NVML_ERROR_NO_PERMISSION;
    if (!result && !publish(change, view)) {
        decaf_print_error("cannot write %s: %s", decaf_state_path(), strerror(errno));
        result = NVML_ERROR_UNKNOWN;
    }
    release(change, result);
    if (!result) decaf_wait_until_shown(); /* Only now, as the agent needs the lock. */
    return result;
}

/* Block while a GPU hangs. A setter does so before it takes the writers' lock, which the healing
 * needs. */
void decaf_wait_until_answering(nvmlDevice_t device) {
    struct view view;
    do {
        decaf_open_gpu(&view, device, FACT, true);
    } while (!is_consistent(&view));
}

#define SET_IF_STORED(slot, value)                                                                 \
    if (HAS_SLOT(slot)) gpu->slot = (value)

/* Record which process makes this change, for the journal. */
void decaf_record_caller(const struct view *view) {
    int64_t name[2] = {0};
    struct decaf_gpu *gpu = edit_gpu(view, SETTINGS);
    prctl(PR_GET_NAME, name);
    SET_IF_STORED(setter_pid, getpid());
    SET_IF_STORED(setter_uid, geteuid());
    SET_IF_STORED(setter_name, name[0]);
    SET_IF_STORED(setter_name_end, name[1]);
}
