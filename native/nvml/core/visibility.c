/* Decide at Init which GPUs this process can see. */
#include "visibility.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool hidden_minors[256];
static bool drained_minors[256];

/* Note the GPUs to hide. A container that has /dev/nvidiactl sees only those whose device files it
 * was given. No client sees one that was draining when it started. */
void decaf_choose_visible(const struct view *view) {
    struct list gpus = gpus_of(view);
    char file[32];
    memset(hidden_minors, 0, sizeof hidden_minors);
    memset(drained_minors, 0, sizeof drained_minors);
    bool follows_dev = view->node->follow_dev && !access("/dev/nvidiactl", F_OK);
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        uint8_t minor = gpu->minor_number;
        drained_minors[minor] = gpu->draining == 1;
        if (!follows_dev) continue;
        snprintf(file, sizeof file, "/dev/nvidia%u", minor);
        hidden_minors[minor] = access(file, F_OK);
    }
}

/* Return whether a GPU is on the bus and this process has its device file. It may be draining. */
bool decaf_is_reachable(gpu_t *gpu) {
    return !hidden_minors[(uint8_t)gpu->minor_number] && !HAS(gpu, MISSING);
}

/* Return whether this process counts and lists a GPU. */
bool decaf_is_visible(gpu_t *gpu) {
    return decaf_is_reachable(gpu) && !drained_minors[(uint8_t)gpu->minor_number];
}
