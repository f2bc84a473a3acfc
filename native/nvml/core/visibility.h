/* Which GPUs this process can see. */
#pragma once
#include "state.h"

#pragma GCC visibility push(hidden)
void decaf_choose_visible(const struct view *view);
bool decaf_is_reachable(gpu_t *gpu);
bool decaf_is_visible(gpu_t *gpu);
#pragma GCC visibility pop
