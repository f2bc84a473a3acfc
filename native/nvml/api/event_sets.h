/* What Shutdown needs of the two kinds of event set. Its caller holds the lock. */
#pragma once
#include <stdbool.h>

#pragma GCC visibility push(hidden)
bool decaf_free_event_sets(void);
bool decaf_free_system_event_sets(void);
#pragma GCC visibility pop
