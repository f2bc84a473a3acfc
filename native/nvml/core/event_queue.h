/* The events of the failures that this process trips, and the futex on which waiters sleep. */
#pragma once
#include "state.h"

#define MAX_LOCAL_EVENTS 256

#pragma GCC visibility push(hidden)
/* The lock guards both. An event is at its sequence number modulo the ring's size. */
extern struct decaf_event decaf_local_events[MAX_LOCAL_EVENTS];
extern int64_t decaf_last_local_event;
long decaf_futex(const struct decaf_header *header, int operation, uint32_t value, int64_t ns);
void decaf_wake_waiters(void);
void decaf_raise_locally(nvmlDevice_t device, uint64_t type, uint64_t data);
#pragma GCC visibility pop
