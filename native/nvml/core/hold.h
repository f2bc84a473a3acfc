/* This process as one that holds the driver and its GPUs. */
#pragma once
#include "state.h"

#pragma GCC visibility push(hidden)
extern bool decaf_is_detached; /* It holds the driver alone, and no GPU yet. */
void decaf_hold_driver(const struct view *view);
void decaf_release_driver(void);
bool decaf_is_held_by_others(unsigned index);
#pragma GCC visibility pop
