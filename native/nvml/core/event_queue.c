/* Queue this process's own events, and wait for or wake on the state's generation. */
#include "event_queue.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "handles.h"
#include "mapping.h"

struct decaf_event decaf_local_events[MAX_LOCAL_EVENTS];
int64_t decaf_last_local_event;

/* Call futex on the generation, with a timeout of `ns`. */
long decaf_futex(const struct decaf_header *header, int operation, uint32_t value, int64_t ns) {
    struct timespec timeout = {ns / 1000000000, ns % 1000000000};
    return syscall(SYS_futex, &header->generation, operation, value, &timeout, NULL, 0);
}

/* Wake every thread that waits for an event. The caller holds the lock. */
void decaf_wake_waiters(void) {
    if (decaf_mapping) decaf_futex(decaf_mapping, FUTEX_WAKE, INT_MAX, 0);
}

/* Queue an event that only this process gets. The caller holds the lock. */
void decaf_raise_locally(nvmlDevice_t device, uint64_t type, uint64_t data) {
    decaf_last_local_event++;
    decaf_local_events[decaf_last_local_event % MAX_LOCAL_EVENTS] =
        (struct decaf_event){decaf_last_local_event, device - decaf_handles, type, data};
}
