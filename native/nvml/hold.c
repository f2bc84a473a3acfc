/* A client holds the driver and its GPUs from Init to Shutdown, or until it dies.
 *
 * It keeps their device files open, so that fuser and lsof show it. Not every client has such files,
 * so it also locks bytes of the state file: byte 0 for the driver, and 1 + N for GPU N.
 * With NVML_INIT_FLAG_NO_ATTACH it holds the driver alone, until it asks for a GPU.
 */
#include "hold.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MEMORY_DEVICES 1

static int held[2 + DECAF_MAX_GPUS]; /* The state file is the first. */
static unsigned count;
bool decaf_is_detached;

static void keep_open(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0) held[count++] = descriptor;
}

static void lock(unsigned start, unsigned end) {
    struct flock range = {.l_type = F_RDLCK, .l_start = start, .l_len = end - start};
    if (end > start) fcntl(held[0], F_OFD_SETLK, &range);
}

void decaf_let_go(void) {
    while (count) close(held[--count]);
}

void decaf_hold(const struct view *view) {
    struct list gpus = gpus_of(view);
    struct stat control;
    char file[32];
    unsigned start = 0;
    if (decaf_is_detached) gpus.count = 0;
    decaf_let_go();
    keep_open(decaf_state_path());
    if (!count) return;
    /* To open a number that no driver has makes the kernel run modprobe. */
    bool opens = view->node->follow_dev && !stat("/dev/nvidiactl", &control) &&
                 major(control.st_rdev) == MEMORY_DEVICES;
    if (opens) keep_open("/dev/nvidiactl");
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = entry(gpus, n);
        if (!decaf_is_visible(gpu)) {
            lock(start, 1 + n);
            start = 2 + n;
        } else if (opens) {
            snprintf(file, sizeof file, "/dev/nvidia%u", (uint8_t)gpu->minor_number);
            keep_open(file);
        }
    }
    lock(start, 1 + gpus.count);
}

void decaf_hold_gpus(void) {
    struct view view;
    decaf_lock();
    if (decaf_is_detached && decaf_mapping) {
        STORE(decaf_is_detached, false);
        do look_at(&view, decaf_mapping), decaf_hold(&view);
        while (!settled(&view));
    }
    decaf_unlock();
}

bool decaf_is_held_by_others(unsigned index) {
    struct flock range = {.l_type = F_WRLCK, .l_start = 1 + index, .l_len = 1};
    return count && !fcntl(held[0], F_OFD_GETLK, &range) && range.l_type != F_UNLCK;
}
