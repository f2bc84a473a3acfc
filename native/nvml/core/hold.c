/* A client holds the driver and its GPUs from Init to Shutdown, or until it dies.
 *
 * It keeps their device files open, so that fuser and lsof show it. Not every client has such
 * files, so it also locks bytes of the state file: byte 0 for the driver, and 1 + N for GPU N. With
 * NVML_INIT_FLAG_NO_ATTACH it holds the driver alone, until it asks for a GPU.
 */
#include "hold.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "locate.h"
#include "visibility.h"

#define MEMORY_DEVICES 1 /* The major number of /dev/null, which stands in for NVIDIA's. */

static int held_files[2 + DECAF_MAX_GPUS]; /* The state file is the first. */
static unsigned held_count;
bool decaf_is_detached;

static void keep_open(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0) held_files[held_count++] = descriptor;
}

/* Take a shared lock on the state file's bytes from `start` up to `end`. */
static void lock_bytes(unsigned start, unsigned end) {
    struct flock range = {.l_type = F_RDLCK, .l_start = start, .l_len = end - start};
    if (end > start) fcntl(held_files[0], F_OFD_SETLK, &range);
}

void decaf_release_driver(void) {
    while (held_count) close(held_files[--held_count]);
}

/* Hold the driver and the visible GPUs, in place of what was held before. */
void decaf_hold_driver(const struct view *view) {
    struct list gpus = gpus_of(view);
    struct stat control;
    char file[32];
    unsigned start = 0;
    if (decaf_is_detached) gpus.count = 0;
    decaf_release_driver();
    keep_open(decaf_state_path());
    if (!held_count) return;
    /* To open a number that no driver has makes the kernel run modprobe. */
    bool opens_device_files = view->node->follow_dev && !stat("/dev/nvidiactl", &control) &&
                              major(control.st_rdev) == MEMORY_DEVICES;
    if (opens_device_files) keep_open("/dev/nvidiactl");
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        if (!decaf_is_visible(gpu)) {
            lock_bytes(start, 1 + n);
            start = 2 + n;
        } else if (opens_device_files) {
            snprintf(file, sizeof file, "/dev/nvidia%u", (uint8_t)gpu->minor_number);
            keep_open(file);
        }
    }
    lock_bytes(start, 1 + gpus.count);
}

/* Return whether another client has locked the byte of GPU `index`. */
bool decaf_is_held_by_others(unsigned index) {
    struct flock range = {.l_type = F_WRLCK, .l_start = 1 + index, .l_len = 1};
    return held_count && !fcntl(held_files[0], F_OFD_GETLK, &range) && range.l_type != F_UNLCK;
}
